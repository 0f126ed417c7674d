//! The archives of a tree that no binary leads to, and what has become of their binaries.

use super::code_file::{CodeFile, DeviceCode};
use super::in_use::InUse;
use super::library::OpenArchive;
use crate::error::Error;
use crate::fs::{Input, Kind};
use crate::paths::parent;
use crate::targets::Targets;
use kpack_format::{Marker, TargetId};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

/// What a tree has, for finding the binary that an archive was written for.
pub(crate) struct ArchiveOwners<'a> {
    inputs: HashMap<&'a Path, &'a Input>,
    files: HashMap<&'a Path, &'a CodeFile>,
    /// The names under which the split binaries have their code in archives.
    kernel_names: HashSet<&'a str>,
    in_use: InUse,
}

/// An archive that no binary of the tree leads to.
pub(crate) struct UnneededArchive<'a> {
    pub input: &'a Input,
    /// Whether the tree holds the place of each of its binaries. Otherwise a binary outside the
    /// tree may need it.
    pub is_certain: bool,
}

impl<'a> ArchiveOwners<'a> {
    /// `files` are those of the `inputs` that have device code, and `unreadable` is any binary that
    /// may have some.
    pub fn new(
        inputs: impl Iterator<Item = &'a Input>,
        files: impl Iterator<Item = &'a CodeFile>,
        unreadable: Option<&Path>,
    ) -> Self {
        let mut owners = Self {
            inputs: inputs.map(|input| (input.path.as_path(), input)).collect(),
            files: files
                .map(|file| (file.input.path.as_path(), file))
                .collect(),
            kernel_names: HashSet::new(),
            in_use: unreadable.map(InUse::unreadable).unwrap_or_default(),
        };
        for marker in owners.files.values().filter_map(|file| file.marker()) {
            owners.kernel_names.insert(&marker.kernel_name);
            owners.in_use.add(marker);
        }
        owners
    }

    fn archives(&self) -> Vec<&'a CodeFile> {
        let mut archives: Vec<&CodeFile> = self.files.values().copied().collect();
        archives.retain(|file| matches!(file.code, DeviceCode::Archive));
        // Under another name, it is a copy of the user's.
        archives.retain(|file| file.input.path.extension() == Some("kpack".as_ref()));
        archives.sort_by_key(|file| &file.input.path);
        archives
    }

    /// A tree with no HIP binary is a device package, all of whose archives are needed elsewhere.
    pub fn unneeded_archives(&self) -> Vec<UnneededArchive<'a>> {
        let mut archives = self.archives();
        archives.retain(|file| !self.in_use.may_include(&file.input.path));
        if archives.is_empty()
            || !self
                .files
                .values()
                .any(|file| file.is_fat() || file.split().is_some())
        {
            return Vec::new();
        }
        let linked = self.needs_of_linked_binaries();
        let mut unneeded = Vec::new();
        for file in archives {
            let input = &file.input;
            let Ok(archive) = file.library.open(&input.source) else {
                continue;
            };
            // A program may open an archive by itself, under keys of its own.
            let Some(names) = kernel_names(&archive) else {
                continue;
            };
            if !linked.may_include(&input.path) {
                let is_certain = names
                    .iter()
                    .all(|name| self.holds_place_of(name, &input.path));
                unneeded.push(UnneededArchive { input, is_certain });
            }
        }
        unneeded
    }

    /// An installer may leave a symlink to a binary elsewhere, whose resolver looks beside the link.
    fn needs_of_linked_binaries(&self) -> InUse {
        let mut in_use = InUse::default();
        for input in self.inputs.values() {
            if input.stat.kind == Kind::Symlink && input.source.is_file() {
                in_use = in_use.union(InUse::of_file(&input.source));
            }
        }
        in_use
    }

    /// Whether the binary that has its code in `archive` under `kernel_name` would be in the tree.
    /// That name is its path from the root that it was packed in, which is some folder above the
    /// archive.
    fn holds_place_of(&self, kernel_name: &str, archive: &Path) -> bool {
        if self.kernel_names.contains(kernel_name) {
            return true;
        }
        let folder = parent(Path::new(kernel_name));
        // The default folder, `lib/kpack`, is two deep. So in a tree that is only `lib`, no folder is
        // mistaken for the root.
        for root in archive.ancestors().skip(3) {
            let has_folder =
                folder != Path::new("") && self.inputs.contains_key(&*root.join(folder));
            if has_folder || self.inputs.contains_key(&*root.join(kernel_name)) {
                return true;
            }
        }
        false
    }

    /// An error for each binary that has code for the `chosen` GPUs in an installed archive, but has
    /// been replaced by a file that cannot run on them.
    pub fn replaced_binaries(&self, chosen: &Targets) -> Vec<Error> {
        let mut errors = Vec::new();
        for file in self.archives() {
            let Ok(archive) = file.library.open(&file.input.source) else {
                continue;
            };
            for name in kernel_names(&archive).unwrap_or_default() {
                if !self.kernel_names.contains(name)
                    && let Some(binary) = self.file_in_place_of(name, &file.input.path)
                    && let Some(gpu) = self.unserved_gpu(binary, name, &archive, chosen)
                {
                    let is_fat = self.files.contains_key(binary.path.as_path());
                    let what = if is_fat {
                        "is fat for other GPUs"
                    } else {
                        "has no GPU code"
                    };
                    let cause = format!(
                        "it {what}, although {} has its code for {gpu}",
                        file.input.path.display()
                    );
                    errors.push(Error::at(&binary.source, cause).with_ways(&[
                        "Install the split binary from the build that made the archive.",
                    ]));
                }
            }
        }
        errors
    }

    /// The file with the most of the path `kernel_name`, below a folder above `archive`. TheRock
    /// installs a binary without the first folders of that path.
    fn file_in_place_of(&self, kernel_name: &str, archive: &Path) -> Option<&'a Input> {
        let mut rest = Path::new(kernel_name).components();
        loop {
            for root in archive.ancestors().skip(1) {
                if let Some(input) = self.inputs.get(&*root.join(rest.as_path()))
                    && input.stat.kind == Kind::File
                {
                    return Some(input);
                }
            }
            rest.next()?;
        }
    }

    /// A `chosen` GPU that `archive` has the code of `kernel_name` for, and `binary` has none.
    fn unserved_gpu(
        &self,
        binary: &Input,
        kernel_name: &str,
        archive: &OpenArchive,
        chosen: &Targets,
    ) -> Option<TargetId> {
        let file = self.files.get(binary.path.as_path());
        if file.is_some_and(|file| !file.is_fat()) {
            return None;
        }
        let own: BTreeSet<&TargetId> = file
            .and_then(|file| file.fat())
            .into_iter()
            .flat_map(|fat| fat.targets())
            .collect();
        for key in archive.names_from(&format!("{kernel_name}#")) {
            for (listed, _) in archive.entries_of(key) {
                let Ok(gpu) = listed.parse::<TargetId>() else {
                    continue;
                };
                let for_gpu = Targets::exactly(std::slice::from_ref(gpu.processor()));
                if chosen.includes(&gpu) && !own.iter().any(|target| for_gpu.keeps(target)) {
                    return Some(gpu);
                }
            }
        }
        None
    }
}

/// The binaries whose code `archive` holds. `None` if it has other keys, or none.
fn kernel_names(archive: &OpenArchive) -> Option<BTreeSet<&str>> {
    let mut names = BTreeSet::new();
    for key in archive.names() {
        let (name, _bundle) = Marker::split_key(key)?;
        names.insert(name);
    }
    if names.is_empty() { None } else { Some(names) }
}
