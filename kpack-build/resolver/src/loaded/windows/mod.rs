//! What the resolver needs of Windows. It calls only `kernel32.dll`, as a DLL's entry point must.

mod file;
mod hints;
mod kernel32;
mod memory;
mod process;
mod text;

pub use file::{File, follow_links, for_each_name, is_absent, is_denied, is_out_of_descriptors};
pub use hints::{Arguments, forget_hints, launch};
pub use memory::{Mappings, Space, set_writable};
pub use process::{Process, gpus, warn};

/// What follows each folder in a path that Windows gives.
pub const SEPARATOR: u8 = b'\\';
/// What comes between the paths in a variable.
pub const LIST_SEPARATOR: u8 = b';';
/// How often the bundles are laid out before the resolver gives up. Another thread can take a part of their
/// [`Space`] meanwhile.
pub const LAYOUT_TRIES: usize = 16;
