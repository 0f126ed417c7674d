//! The marker, which a split binary holds in place of its device code.

use crate::key;
use crate::msgpack::Value;
use crate::text::{number, split_after_last, split_once, take_until};

/// What a loader replaces with the device's target in a search path.
pub const PLACEHOLDER: &str = "@GFXARCH@";

/// A marker, in place. Each field is read when it is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Marker<'a>(Value<'a>);

impl<'a> Marker<'a> {
    /// The marker that `bytes` begin with. If that is no whole map, it has no field.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Value::new(bytes))
    }

    /// The binary's name in an archive, before `#` and a wrapper's index.
    pub fn kernel_name(self) -> Option<&'a [u8]> {
        self.0.field(key::marker::KERNEL_NAME).str()
    }

    /// The archives' paths. Loaders pass over elements that are not strings.
    pub fn search_paths(self) -> impl Iterator<Item = &'a [u8]> {
        let paths = self
            .0
            .field(key::marker::SEARCH_PATHS)
            .array()
            .unwrap_or_default();
        paths.filter_map(Value::str)
    }

    /// The digest that the seals of the binary's archives repeat. It is absent if they serve other binaries too.
    pub fn identity(self) -> Option<u64> {
        self.0.field(key::marker::IDENTITY).uint()
    }

    /// A map from each processor whose code is in a shared archive to what stands for the placeholder in
    /// that archive's name.
    pub fn shared(self) -> Value<'a> {
        self.0.field(key::marker::SHARED)
    }

    /// The Python distribution that the binary is in, whose extras bring its archives.
    pub fn wheel(self) -> Option<&'a [u8]> {
        self.0.field(key::marker::WHEEL).str()
    }

    /// What a package manager's name for each of its packages begins with, such as `rocrand-`.
    pub fn package_prefix(self) -> Option<&'a [u8]> {
        self.0.field(key::marker::PACKAGE_PREFIX).str()
    }

    /// How many of the first search paths lead to archives with debug data.
    pub fn debug_paths(self) -> u64 {
        self.0.field(key::marker::DEBUG_PATHS).uint().unwrap_or(0)
    }

    /// A map from each processor that the binary has an archive for to the package of that archive.
    pub fn packages(self) -> Value<'a> {
        self.0.field(key::marker::PACKAGES)
    }

    /// What stands for the placeholder in the name of the archive of `processor`.
    pub fn label(self, processor: &'a [u8]) -> &'a [u8] {
        self.shared().get(processor).str().unwrap_or(processor)
    }

    /// The [`label`](Self::label) of each of the binary's archives, once. A marker that lists no package has
    /// none.
    pub fn labels(self) -> impl Iterator<Item = &'a [u8]> {
        let shared = self.shared();
        let packages = self.packages().map().unwrap_or_default();
        packages.filter_map(move |(processor, _)| label_if_first(shared, processor))
    }
}

/// The label of `processor`, unless an earlier processor in `shared` has the same one.
fn label_if_first<'a>(shared: Value<'a>, processor: &'a [u8]) -> Option<&'a [u8]> {
    let Some(label) = shared.get(processor).str() else {
        return Some(processor);
    };
    for (other, other_label) in shared.map()? {
        if other == processor {
            break;
        }
        if other_label.str() == Some(label) {
            return None;
        }
    }
    Some(label)
}

/// A search path, cut up to match the names in a folder.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    /// Empty, or ending in `/`.
    pub folder: &'a [u8],
    /// What comes before the target in a file name.
    pub prefix: &'a [u8],
    /// What follows the target in a file name.
    pub suffix: &'a [u8],
}

impl<'a> Pattern<'a> {
    /// `None` if `path` has no placeholder.
    pub fn new(path: &'a [u8]) -> Option<Self> {
        let (before, mut after) = split_once(path, PLACEHOLDER.as_bytes())?;
        let (folder, prefix) = split_after_last(before, b'/');
        Some(Self {
            folder,
            prefix,
            suffix: take_until(&mut after, b'/'),
        })
    }

    /// What stands for the placeholder in `name`, which is in the pattern's folder.
    pub fn target_in<'b>(&self, name: &'b [u8]) -> Option<&'b [u8]> {
        name.strip_prefix(self.prefix)?.strip_suffix(self.suffix)
    }
}

/// The `kernel_name` and the wrapper's index in a name of an archive.
pub fn split_key(key: &[u8]) -> Option<(&[u8], u32)> {
    let (start, digits) = split_after_last(key, b'#');
    let (_separator, kernel_name) = start.split_last()?;
    let index = number(digits, 10)?.try_into().ok()?;
    Some((kernel_name, index))
}
