//! Whether the split binaries in a prefix are what an install would make now.
//!
//! A split binary keeps its time, so CMake finds it up to date and a second install costs nothing.
//! This tells when that is wrong: the settings have changed, here or in the stage that the
//! binary came from, or an archive is gone.

use crate::binary::Split;
use crate::error::Result;
use crate::fs::Input;
use crate::paths::portable;
use crate::report::{Outcome, Report};

use kpack_format::Marker;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

use std::path::{Path, PathBuf};

pub(super) struct Freshness<'a> {
    file: PathBuf,
    root: &'a Path,
    inputs: &'a [Input],
    listed: HashSet<&'a PathBuf>,
    fingerprint: String,
    /// By path in the prefix.
    binaries: BTreeMap<String, SplitState>,
}

#[derive(Serialize, Deserialize)]
struct SplitState {
    fingerprint: String,
    /// The marker identifies the binary, because a strip changes its size and time but not this.
    marker: Marker,
    archives: Vec<PathBuf>,
    /// Whether it was installed already split, with its archives.
    is_staged: bool,
}

fn marker_of(input: &Input) -> Option<Marker> {
    Split::marker_of(&input.source)
}

impl<'a> Freshness<'a> {
    pub fn load(
        state: &Path,
        root: &'a Path,
        inputs: &'a [Input],
        fingerprint: String,
    ) -> Result<Self> {
        let file = super::state::file_for(state, root, "json");
        let listed = inputs.iter().map(|input| &input.path).collect();
        Ok(Self {
            binaries: super::state::load(&file)?.unwrap_or_default(),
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
            self.binaries
                .get(&portable(&input.path))
                .is_some_and(|binary| {
                    let is_there = |it: &PathBuf| {
                        if binary.is_staged {
                            self.listed.contains(it)
                        } else {
                            self.root.join(it).exists()
                        }
                    };
                    let is_current = binary.fingerprint == self.fingerprint
                        && binary.archives.iter().all(is_there);
                    !is_current && marker_of(input).is_some_and(|marker| marker == binary.marker)
                })
        };
        let outdated: Vec<&Input> = self.inputs.iter().filter(is_outdated).collect();
        outdated.iter().try_for_each(|input| input.backdate())?;
        Ok(!outdated.is_empty())
    }

    /// Records the result of an install. Without a `report`, nothing was split.
    pub fn update(mut self, report: Option<&Report>) -> Result<()> {
        let files = || report.iter().flat_map(|report| &report.files);
        let mut changed = false;
        for input in self.inputs {
            let name = portable(&input.path);
            if self
                .binaries
                .get(&name)
                .is_some_and(|it| marker_of(input).as_ref() != Some(&it.marker))
            {
                self.binaries.remove(&name);
                changed = true;
            }
        }
        for file in files().filter(|file| !file.archives.is_empty()) {
            let is_staged = matches!(file.outcome, Outcome::AlreadySplit { .. });
            let has_come = !is_staged || file.archives.iter().all(|it| self.listed.contains(it));
            if let Some(marker) = has_come
                .then(|| Split::marker_of(&self.root.join(&file.path)))
                .flatten()
            {
                let binary = SplitState {
                    fingerprint: self.fingerprint.clone(),
                    marker,
                    archives: file.archives.clone(),
                    is_staged,
                };
                self.binaries.insert(portable(&file.path), binary);
                changed = true;
            }
        }

        if changed {
            super::state::store(&self.file, &self.binaries)
        } else {
            Ok(())
        }
    }
}
