//! The front end for Python wheels: `scan → engine → assemble → write → publish`.

mod assemble;
mod convention;
mod metadata;
mod output;
mod record;
mod report;
mod scan;
mod schemes;
mod source;
mod split;
mod write;

pub(crate) use convention::Convention;
pub(crate) use metadata::name_token;
pub(crate) use split::split;
