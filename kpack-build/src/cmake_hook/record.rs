//! What a build tree has installed in split form in one prefix.
//!
//! A split binary keeps its time, so CMake finds it up to date and a second install costs nothing.
//! The record tells when that is wrong: the settings have changed, here or in the stage that the
//! binary came from, or an archive is gone.

use crate::error::{At, Result};
use crate::host::Host;
use crate::input::{Input, portable};
use crate::report::{Outcome, Report};
use crate::stat::Kind;
use kpack_format::Marker;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Record<'a> {
    file: PathBuf,
    root: &'a Path,
    inputs: &'a [Input],
    listed: HashSet<&'a PathBuf>,
    fingerprint: String,
    /// By path in the prefix.
    binaries: BTreeMap<String, Binary>,
}

#[derive(Serialize, Deserialize)]
struct Binary {
    fingerprint: String,
    /// Unlike its size and time, this survives a strip.
    marker: Marker,
    archives: Vec<PathBuf>,
    /// Whether it was installed already split, with its archives.
    is_staged: bool,
}

fn marker_of(input: &Input) -> Option<Marker> {
    (input.stat.kind == Kind::File).then(|| Host::marker_of(&input.source)).flatten()
}

impl<'a> Record<'a> {
    pub fn load(
        state: &Path,
        root: &'a Path,
        inputs: &'a [Input],
        fingerprint: String,
    ) -> Result<Self> {
        let name = kpack_format::hash(root.as_os_str().as_encoded_bytes()) as u64;
        let file = state.join(format!("installed/{name:016x}.json"));
        let listed = inputs.iter().map(|input| &input.path).collect();
        Ok(Self {
            binaries: super::load(&file)?.unwrap_or_default(),
            file,
            root,
            inputs,
            listed,
            fingerprint,
        })
    }

    /// Makes CMake copy the outdated binaries again, and returns whether there are any.
    pub fn expire(&self) -> Result<bool> {
        let is_outdated = |input: &&Input| {
            self.binaries.get(&portable(&input.path)).is_some_and(|binary| {
                let is_there = |it: &PathBuf| {
                    if binary.is_staged {
                        self.listed.contains(it)
                    } else {
                        self.root.join(it).exists()
                    }
                };
                let is_current =
                    binary.fingerprint == self.fingerprint && binary.archives.iter().all(is_there);
                !is_current && marker_of(input).is_some_and(|marker| marker == binary.marker)
            })
        };
        let outdated: Vec<&Input> = self.inputs.iter().filter(is_outdated).collect();
        outdated.iter().try_for_each(|input| input.backdate())?;
        Ok(!outdated.is_empty())
    }

    /// Takes in a run, and removes the archives that the earlier forms of its files had. The engine
    /// finds those only in the folder that it writes to. Without `report`, nothing was split.
    pub fn update(mut self, report: Option<&Report>) -> Result<()> {
        let files = || report.iter().flat_map(|report| &report.files);
        let (mut old, mut changed) = (Vec::new(), false);
        for input in self.inputs {
            let name = portable(&input.path);
            if self
                .binaries
                .get(&name)
                .is_some_and(|it| marker_of(input).as_ref() != Some(&it.marker))
            {
                old.extend(
                    self.binaries.remove(&name).into_iter().flat_map(|binary| binary.archives),
                );
                changed = true;
            }
        }
        for file in files().filter(|file| !file.archives.is_empty()) {
            let is_staged = matches!(file.outcome, Outcome::AlreadySplit { .. });
            let has_come = !is_staged || file.archives.iter().all(|it| self.listed.contains(it));
            if let Some(marker) =
                has_come.then(|| Host::marker_of(&self.root.join(&file.path))).flatten()
            {
                let binary = Binary {
                    fingerprint: self.fingerprint.clone(),
                    marker,
                    archives: file.archives.clone(),
                    is_staged,
                };
                self.binaries.insert(portable(&file.path), binary);
                changed = true;
            }
        }
        let recorded = self.binaries.values().flat_map(|it| &it.archives);
        let in_use: HashSet<&PathBuf> =
            recorded.chain(files().flat_map(|it| &it.archives)).chain(self.listed).collect();
        for path in old
            .iter()
            .filter(|path| !in_use.contains(path))
            .map(|path| self.root.join(path))
            .filter(|it| it.exists())
        {
            fs::remove_file(&path).at(&path)?;
            crate::engine::remove_empty_folders(&path, self.root);
        }
        if changed { super::store(&self.file, &self.binaries) } else { Ok(()) }
    }
}
