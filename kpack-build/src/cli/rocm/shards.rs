//! Checks that the shards of one artifact in a batch agree. They all write one generic artifact.

use crate::binary::{CodeFile, Kernels};
use crate::config::{Excludes, Settings};
use crate::error::{Error, Result};
use crate::fs::{Input, Kind, same_entry};
use crate::ops::merge::conflict;
use crate::paths::portable;
use rayon::prelude::*;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct EarlierShards {
    /// For each path, the first shard that has it.
    files: HashMap<PathBuf, ShardFile>,
    /// The files that may differ.
    keep_first: Excludes,
}

struct ShardFile {
    shard: PathBuf,
    input: Input,
}

impl EarlierShards {
    pub fn new(keep_first: &[String]) -> Result<Self> {
        let mut shards = Self {
            files: HashMap::new(),
            keep_first: Excludes::default(),
        };
        for glob in keep_first {
            shards.keep_first.add(glob).map_err(Error::settings)?;
        }
        Ok(shards)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Adds `shard`, and returns those of its `inputs` that are to be written.
    pub fn add(
        &mut self,
        shard: &Path,
        inputs: Vec<Input>,
        settings: &Settings,
    ) -> Result<Vec<Input>> {
        let databases = settings
            .databases
            .in_tree(inputs.iter().map(|input| &*input.path));
        let is_dropped = |input: &Input| {
            let file = databases.find(&portable(&input.path));
            file.is_some_and(|file| !file.audience.is_wanted_by(&settings.targets))
        };
        let verdicts =
            inputs
                .par_iter()
                .with_max_len(1)
                .map(|input| match self.files.get(&input.path) {
                    Some(first) if !is_dropped(input) => self.is_written(first, shard, input),
                    _ => Ok(true),
                });
        let verdicts: Vec<Result<bool>> = verdicts.collect();

        let mut written = Vec::new();
        for (input, is_written) in inputs.into_iter().zip(verdicts) {
            if is_written? {
                written.push(input);
            }
        }
        for input in &written {
            let file = ShardFile {
                shard: shard.to_owned(),
                input: input.clone(),
            };
            self.files.entry(input.path.clone()).or_insert(file);
        }
        Ok(written)
    }

    /// Whether `input` of `shard` is written although `first` has its path. It fails if the two
    /// disagree.
    fn is_written(&self, first: &ShardFile, shard: &Path, input: &Input) -> Result<bool> {
        let refuse = |cause: &str| conflict(&input.path, &first.shard, shard, cause);
        let is_content = |input: &Input| matches!(input.stat.kind, Kind::File | Kind::Symlink);
        if !(is_content(input) || is_content(&first.input)) || same_entry(&first.input, input)? {
            return Ok(true);
        }
        match (fat_binary(&first.input), fat_binary(input)) {
            // A binary that stays fat gets a warning of its own.
            (Some(ours), Some(theirs)) if ours.obstacle().or(theirs.obstacle()).is_some() => {
                Ok(true)
            }
            // One shard's host binaries serve all, so each must have its bundles in the same order.
            (Some(ours), Some(theirs)) => {
                match Kernels::of(&ours)?.mismatch(&Kernels::of(&theirs)?) {
                    Some(cause) => Err(refuse(&cause).with_ways(Kernels::WAYS)),
                    None => Ok(true),
                }
            }
            (Some(_), None) | (None, Some(_)) => Err(refuse("only one has GPU code in it")),
            (None, None) if self.keep_first.matches(&input.path) => Ok(false),
            (None, None) => Err(refuse("its bytes differ")
                .with_ways(&["If either file will do, name it with {keep-first}."])),
        }
    }
}

fn fat_binary(input: &Input) -> Option<CodeFile> {
    if input.stat.kind != Kind::File {
        return None;
    }
    CodeFile::new(input.clone(), &Arc::default())
        .ok()
        .filter(CodeFile::is_fat)
}
