//! The one packing engine. Each step reads only the results of earlier ones:
//!
//! `classify → plan → write archives → write host binaries → account`
//!
//! A front end supplies the files, a [`Scheme`] that names the archives, and a tree writer, which it
//! then has publish everything.

mod account;
mod already_split;
mod appender;
mod archives;
mod classify;
mod databases;
mod item;
mod job;
mod loading;
mod naming;
mod notes;
mod packages;
mod plan;
mod prefixes;
mod run;
mod scheme;
mod superseded;
mod units;

pub(crate) use classify::exclusions;
pub(crate) use databases::audiences;
pub(crate) use job::{Delivery, Job, MisspeltTargets, OnProgress};
pub(crate) use prefixes::ArchiveDirs;
pub(crate) use prefixes::real_archive_dir;
pub(crate) use run::run;
pub(crate) use scheme::Scheme;
pub(crate) use scheme::{Shared, parse_name};
