//! What a build tree has split in one prefix.
//!
//! A split binary keeps its time, so CMake finds it up to date and a second install costs nothing.
//! The record tells when that is wrong: the settings have changed, or an archive is gone.

use crate::error::{At, Result};
use crate::input::{Input, portable};
use crate::report::{Outcome, Report};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) struct Record {
    file: PathBuf,
    root: PathBuf,
    /// By path in the prefix.
    binaries: BTreeMap<String, Binary>,
}

#[derive(Serialize, Deserialize)]
struct Binary {
    fingerprint: String,
    size: u64,
    modified: SystemTime,
    archives: Vec<PathBuf>,
}

impl Record {
    pub fn load(state: &Path, root: &Path) -> Result<Self> {
        let name = kpack_format::hash(root.as_os_str().as_encoded_bytes()) as u64;
        let file = state.join(format!("installed/{name:016x}.json"));
        Ok(Self { binaries: super::load(&file)?.unwrap_or_default(), file, root: root.to_owned() })
    }

    /// Makes CMake copy the outdated binaries again, and returns whether there are any.
    pub fn expire(&self, inputs: &[Input], fingerprint: &str) -> Result<bool> {
        let mut any = false;
        for input in inputs {
            let Some(binary) = self.binaries.get(&portable(&input.path)) else { continue };
            let is_current = binary.fingerprint == fingerprint
                && binary.archives.iter().all(|it| self.root.join(it).exists());
            if (binary.size, binary.modified) == (input.stat.size, input.stat.modified)
                && !is_current
            {
                input.backdate()?;
                any = true;
            }
        }
        Ok(any)
    }

    /// Takes in a run over `inputs`, and removes the archives that their earlier forms had. The
    /// engine finds those only in the folder that it writes to. Without `report`, nothing was split.
    pub fn update(
        mut self,
        inputs: &[Input],
        report: Option<&Report>,
        fingerprint: &str,
    ) -> Result<()> {
        let files = || report.iter().flat_map(|report| &report.files);
        let kept: HashSet<&Path> = files()
            .filter(|it| matches!(it.outcome, Outcome::AlreadySplit { .. }))
            .map(|it| it.path.as_path())
            .collect();
        let mut old = Vec::new();
        for input in inputs.iter().filter(|input| !kept.contains(input.path.as_path())) {
            let name = portable(&input.path);
            if report.is_some()
                || self.binaries.get(&name).is_some_and(|it| it.size != input.stat.size)
            {
                old.extend(
                    self.binaries.remove(&name).into_iter().flat_map(|binary| binary.archives),
                );
            }
        }
        let changed = !old.is_empty();
        let mut added = false;
        for file in files().filter(|file| matches!(file.outcome, Outcome::Split { .. })) {
            let stat = Input::new(self.root.join(&file.path), file.path.clone())?.stat;
            let binary = Binary {
                fingerprint: fingerprint.to_owned(),
                size: stat.size,
                modified: stat.modified,
                archives: file.archives.clone(),
            };
            self.binaries.insert(portable(&file.path), binary);
            added = true;
        }
        let in_use: HashSet<&PathBuf> = self
            .binaries
            .values()
            .flat_map(|it| &it.archives)
            .chain(files().flat_map(|it| &it.archives))
            .collect();
        for path in
            old.iter().filter(|path| !in_use.contains(path)).map(|path| self.root.join(path))
        {
            if path.exists() {
                fs::remove_file(&path).at(&path)?;
                crate::engine::remove_empty_folders(&path, &self.root);
            }
        }
        if changed || added { super::store(&self.file, &self.binaries) } else { Ok(()) }
    }
}
