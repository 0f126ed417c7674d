//! Finds the archives of a loaded binary.

use super::system::{self, File, Process, follow_links, for_each_name};
use super::{Catalog, message};
use crate::catalog::Fault;
use kpack_wire::marker::Pattern;
use kpack_wire::text::{split_after_last, take_until};

/// The name under which a binary was opened. It may be relative, or a symlink's.
#[derive(Clone, Copy)]
pub enum LoadedName<'a> {
    /// What was given to `execve`, which for an interpreter is the name of its script.
    Program(&'a [u8]),
    Library(&'a [u8]),
}

pub struct Search<'a, 'c> {
    pub catalog: &'c mut Catalog<'a>,
    /// The binary's path, or its name in the tree that was packed.
    pub binary: &'a [u8],
    /// Whether an archive that was not found is really not there.
    pub is_conclusive: bool,
    /// The archive folders that were tried, each after a space. It is `None` if one beside the binary exists.
    pub folders_in_vain: Option<&'a [u8]>,
    is_logged: bool,
}

impl<'a, 'c> Search<'a, 'c> {
    /// Adds to `catalog` the archives of the binary with this load `bias`, in which `address` lies.
    pub fn run(
        catalog: &'c mut Catalog<'a>,
        process: &Process<'a>,
        bias: usize,
        address: usize,
    ) -> Self {
        let binary = catalog.marker.kernel_name().unwrap_or_default();
        let mut search = Self {
            catalog,
            binary,
            is_conclusive: true,
            folders_in_vain: Some(b""),
            is_logged: !matches!(
                process.variable(b"ROCM_KPACK_DEBUG", b""),
                None | Some([b'0', ..])
            ),
        };
        let loaded_name = process.loaded_name(bias);
        if let Some(LoadedName::Program(name) | LoadedName::Library(name)) = loaded_name {
            search.binary = name;
            let real = follow_links(process.arena, name);
            search.search_beside(real);
            // A binary that is installed as a symlink has its archives beside the link.
            if folder_of(real) != folder_of(name) {
                search.search_beside(name);
            }
        }

        let may_be_elsewhere = match loaded_name {
            Some(LoadedName::Library([b'/', ..])) => false,
            // The working folder may have changed.
            Some(LoadedName::Library(_)) => search.is_conclusive,
            Some(LoadedName::Program(_)) | None => true,
        };
        if may_be_elsewhere && search.catalog.archives().next().is_none() {
            if let Some(path) = process.mapped_path(address) {
                search.search_beside(path);
            } else if loaded_name.is_none() {
                message::unknown_location(binary);
                search.is_conclusive = false;
            }
        }

        let mut folders = process
            .variable(b"ROCM_KPACK_SEARCH_PATH", b"")
            .unwrap_or_default();
        while !folders.is_empty() {
            let folder = take_until(&mut folders, system::LIST_SEPARATOR);
            // An empty element must not stand for the root, or for the working folder.
            if !folder.is_empty() {
                search.search_patterns(folder, Some(b"/"));
            }
        }
        search
    }

    fn search_beside(&mut self, binary: &[u8]) {
        self.search_patterns(folder_of(binary), None);
    }

    /// Tries each of the marker's search paths from `start`, with `way` in place of its folder if given.
    fn search_patterns(&mut self, start: &[u8], way: Option<&[u8]>) {
        for path in self.catalog.marker.search_paths() {
            let Some(pattern) = Pattern::new(path) else {
                continue;
            };
            let folder = self
                .catalog
                .arena
                .join(&[start, way.unwrap_or(pattern.folder)]);
            let result = match folder {
                Some(folder) => self.search_in(folder, pattern),
                None => Err(Fault::NO_MEMORY),
            };
            let folder = folder.unwrap_or(start);
            match result {
                Ok(()) if way.is_none() => self.folders_in_vain = None,
                Ok(()) => self.note_in_vain(folder),
                Err(fault) if system::is_absent(fault) => {
                    self.log(folder, b" is not there\n");
                    self.note_in_vain(folder);
                }
                Err(fault) => {
                    message::unusable(folder, fault);
                    self.is_conclusive = false;
                }
            }
        }
    }

    fn note_in_vain(&mut self, folder: &[u8]) {
        if let Some(earlier) = self.folders_in_vain {
            self.folders_in_vain = self.catalog.arena.join(&[earlier, b" ", folder]);
        }
    }

    fn log(&self, path: &[u8], finding: &[u8]) {
        if self.is_logged {
            message::about(path, finding);
        }
    }

    /// `folder` is empty, or ends in a separator.
    fn search_in(&mut self, folder: &[u8], pattern: Pattern<'_>) -> Result<(), Fault> {
        let arena = self.catalog.arena;
        File::reach(arena, &[folder, b"."])?;
        let mut has_labels = false;
        for label in self.catalog.marker.labels() {
            has_labels = true;
            self.try_archive(folder, pattern, label);
        }
        if has_labels {
            return Ok(());
        }
        // The marker had no room to list its processors.
        for_each_name(arena, &[folder, b"."], |name| {
            if let Some(label) = pattern.target_in(name) {
                self.try_archive(folder, pattern, label);
            }
        })
    }

    fn try_archive(&mut self, folder: &[u8], pattern: Pattern<'_>, label: &'a [u8]) {
        if !self.catalog.wants(label) {
            return;
        }
        let arena = self.catalog.arena;
        let path = arena.join(&[folder, pattern.prefix, label, pattern.suffix]);
        let file = match path {
            Some(path) => File::open(arena, &[path]),
            None => Err(Fault::NO_MEMORY),
        };
        let path = path.unwrap_or(self.binary);
        if let Err(fault) = file
            && system::is_absent(fault)
        {
            return self.log(path, b" is not there\n");
        }
        match self.catalog.add(label, path, file) {
            Ok(()) => self.log(path, b" is used\n"),
            Err(fault) => message::unusable(path, fault),
        }
    }
}

/// All of `path` before its last part. That is empty, or ends in a separator.
pub fn folder_of(path: &[u8]) -> &[u8] {
    let (folder, _) = split_after_last(path, system::SEPARATOR);
    folder
}
