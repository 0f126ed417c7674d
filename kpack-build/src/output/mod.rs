//! Writes a tree safely: the record of what we wrote, refusals, publishing and removal.
//!
//! Every command that leaves files for the user does so through a [`TreeWriter`].

mod folders;
mod journal;
mod layout;
mod links;
mod lists;
mod planned;
mod publish;
mod record;
mod refusals;
mod removal;
mod stage;
mod writer;

pub(crate) use layout::Layout;
pub(crate) use links::finish_hard_links;
pub(crate) use lists::FileLists;
pub(crate) use planned::{Action, Part, PlannedFile};
pub(crate) use record::Generated;
pub(crate) use writer::TreeWriter;
