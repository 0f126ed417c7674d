//! The steps that `pack`, `prune` and `unpack` are made of. Each step reads only the results of
//! earlier ones:
//!
//! `list → examine → choose fates → write → account`
//!
//! The commands differ in the [`Fate`] that they choose for each [`Item`], and in how they fill a
//! rewritten file. `pack.rs` lists the steps of packing, which also writes archives.

mod account;
mod already_split;
mod archives;
mod body;
mod classify;
mod databases;
mod fates;
mod item;
mod job;
mod loading;
mod markers;
mod naming;
mod notes;
mod pack;
mod packages;
mod plan;
mod prefixes;
mod superseded;
mod units;
mod write;

pub(crate) use account::account_for_items;
pub(crate) use classify::{Excluded, examine, find_loose_code, list, refuse_damaged};
pub(crate) use databases::{database_targets, find_databases};
pub(crate) use item::{Fate, Item};
pub(crate) use job::{Delivery, Job, MisspeltTargets, OnProgress, Progress};
pub(crate) use naming::{Group, Naming, parse_name};
pub(crate) use pack::pack;
pub(crate) use prefixes::{ArchiveDirs, real_archive_dir};
pub(crate) use write::write_items;
