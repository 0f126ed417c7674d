//! Inputs, their metadata, staged files and locks. Nothing here knows of GPU code.

mod access;
mod allocate;
mod contents;
mod copy;
mod digest;
mod flush;
mod folders;
mod input;
mod lock;
mod phase;
mod replace;
mod reserved;
mod staged;
mod stat;
mod threads;
mod tree;

pub(crate) use access::Access;
pub(crate) use allocate::allocate;
pub(crate) use contents::c_strings_with;
pub(crate) use contents::same_contents_from;
pub(crate) use contents::{contains_any, same_entry};
pub(crate) use copy::copy_entry;
pub(crate) use copy::{copy_range, copy_symlink, copy_whole};
pub(crate) use digest::{KnownPieces, digest, digest_of_bytes, key};
pub(crate) use flush::Flusher;
pub(crate) use folders::create_folders;
pub(crate) use folders::{
    DEFAULT_FOLDER_MODE, create_folder, entries, remove_empty_folders, set_mode, sync_folder,
};
pub(crate) use input::{Input, Reopened};
pub(crate) use lock::Lock;
pub(crate) use phase::Phase;
pub(crate) use replace::remove_file;
pub(crate) use reserved::{INDEX, RECORD, is_reserved};
pub(crate) use staged::{Scratch, scratch_folder};
pub(crate) use staged::{Staged, sweep, write_if_changed};
pub(crate) use stat::{Kind, Stat};
pub(crate) use threads::with_threads;
pub(crate) use tree::Tree;
