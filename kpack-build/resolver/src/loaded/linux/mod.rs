//! What the resolver needs of Linux.

mod folder;
mod machine;
mod process;
mod sys;

pub use folder::{follow_links, for_each_name};
pub use machine::gpus;
pub use process::{Arguments, Process};
pub use sys::{
    File, Mappings, Space, is_absent, is_denied, is_out_of_descriptors, set_writable, warn,
};

/// What follows each folder in a path.
pub const SEPARATOR: u8 = b'/';
/// What comes between the paths in a variable.
pub const LIST_SEPARATOR: u8 = b':';
/// How often the bundles are laid out before the resolver gives up. The second try takes fewer mappings.
pub const LAYOUT_TRIES: usize = 2;
