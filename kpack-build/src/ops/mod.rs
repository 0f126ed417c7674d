//! What can be done with a tree.

mod databases;
pub(crate) mod doctor;
pub(crate) mod extract;
pub(crate) mod inspect;
pub(crate) mod merge;
pub(crate) mod pack;
pub(crate) mod packer;
pub(crate) mod prune;
pub(crate) mod unpack;
pub(crate) mod verify;
