//! Gathers what a build has made into one tree of hard links, which the engine reads as its input.

use crate::binary::{CodeFile, Installation, Runtime};
use crate::config::{DebugData, Loading, Settings};
use crate::engine::{ArchiveDirs, Delivery, Job, Naming, OnProgress};
use crate::error::{At, Result};
use crate::fs::{Input, Lock, Stat, Tree, copy_entry, create_folders, key};
use crate::ops::pack::pack_into;
use crate::ops::unpack::unpack;
use crate::output::Layout;
use crate::paths::parent;
use crate::report::Report;
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The file that says what the last install was.
const STAMP: &str = "stamp";

pub(super) struct Stage<'a> {
    /// Our real folder in the build.
    pub folder: PathBuf,
    pub _lock: Lock,
    pub files: &'a [Input],
    pub settings: &'a Settings,
    pub layout: &'a Layout,
    /// In a prefix that is there already, the archives' folder without symlinks on its way.
    pub archive_dir: Option<PathBuf>,
    pub runtime_library: Option<PathBuf>,
    pub delivery: Delivery,
}

impl Stage<'_> {
    /// Whether the last install was this one, and what it wrote is still there.
    pub fn is_installed(&self) -> Result<bool> {
        let stamp = fs::read(self.folder.join(STAMP)).unwrap_or_default();
        match serde_json::from_slice::<(String, Vec<String>)>(&stamp) {
            Ok((state, outputs)) => Ok(state == self.state(&outputs)?),
            Err(_) => Ok(false),
        }
    }

    pub fn install(&self, on_progress: &OnProgress) -> Result<Report> {
        let scratch = tempfile::tempdir_in(&self.folder).at(&self.folder)?;
        let linked = scratch.path().join("linked");
        let unpacked = scratch.path().join("unpacked");
        for input in self.files {
            let staged = linked.join(&input.path);
            create_folders(parent(&staged))?;
            fs::hard_link(&input.source, &staged).or_else(|_| copy_entry(input, &staged))?;
        }

        // Messages name the user's own files, and not these copies.
        let mut result = self.pack(&linked, &unpacked, on_progress);
        for tree in [&linked, &unpacked] {
            let files = self
                .files
                .iter()
                .map(|input| (tree.join(&input.path), &*input.source));
            for (copy, original) in files.chain([(tree.clone(), self.layout.output())]) {
                result = result.map_err(|error| error.relocated(&copy, original));
                if let Ok(report) = &mut result {
                    report.relocate(&copy, original);
                }
            }
        }
        let mut report = result?;
        // `--debug` is Cargo's here.
        for note in &mut report.notes {
            *note = note.replace("`--debug ", "`--gpu-debug ");
        }
        if !report.dry_run && self.delivery == Delivery::Folders {
            self.write_stamp(&report)?;
        }
        Ok(report)
    }

    /// Packs the tree `linked`. If its binaries must be split again, they are first made fat in `unpacked`.
    fn pack(&self, linked: &Path, unpacked: &Path, on_progress: &OnProgress) -> Result<Report> {
        let mut tree = Tree::new(linked)?;
        let splits_again = |input| must_split_again(input, self.settings, &self.delivery);
        if self.files.iter().any(splits_again) {
            unpack(&Settings::default(), linked, unpacked)?;
            tree = Tree::new(unpacked)?;
        }
        let runtime_library = self.runtime_library.clone();
        let mut job = Job {
            runtime_library,
            delivery: self.delivery.clone(),
            on_progress,
            ..Job::new(self.settings, &tree.root)
        };
        if let Some(dir) = &self.archive_dir {
            job.naming = Naming::PerBinary(ArchiveDirs::fixed(dir.clone()));
        }
        pack_into(job, &tree, self.layout)
    }

    fn write_stamp(&self, report: &Report) -> Result<()> {
        let mut outputs = Vec::new();
        for package in &report.packages {
            let root = self.layout.root(&package.name);
            for file in &package.files {
                outputs.push(root.join(file).to_string_lossy().into_owned());
            }
        }
        let stamp = serde_json::json!([self.state(&outputs)?, outputs]);
        Ok(fs::write(self.folder.join(STAMP), stamp.to_string())?)
    }

    /// A digest of the inputs, the settings, and the files that are now at `outputs`.
    fn state(&self, outputs: &[String]) -> Result<String> {
        let mut input_states = Vec::new();
        for input in self.files {
            input_states.push((
                input.path.as_os_str(),
                input.source.as_os_str(),
                identity(&input.stat),
            ));
        }
        let mut output_states = Vec::new();
        for output in outputs {
            let metadata = Path::new(output).symlink_metadata().ok();
            output_states.push(metadata.map(|metadata| identity(&Stat::new(&metadata))));
        }
        Ok(key(&(
            input_states,
            output_states,
            self.layout.fingerprint(),
            self.settings.fingerprint(),
            &self.archive_dir,
            Runtime::of_libraries(self.runtime_library.as_deref())?,
        )))
    }
}

/// What changes whenever a file does.
fn identity(stat: &Stat) -> impl serde::Serialize + use<> {
    (stat.size, stat.modified_key(), stat.mode, stat.inode)
}

/// Whether a build script has split `input` in another way than `settings` and `delivery` ask for.
fn must_split_again(input: &Input, settings: &Settings, delivery: &Delivery) -> bool {
    if input.stat.size == 0 {
        return false;
    }
    let Ok(file) = CodeFile::new(input.clone(), &Arc::default()) else {
        return false;
    };
    let Some(split) = file.split() else {
        return false;
    };
    // A download has its own best form of archives.
    if matches!(delivery, Delivery::Downloads(_)) {
        return true;
    }
    let wants_resolver = settings.loading != Loading::Runtime;
    if split.needs.runs_anywhere != wants_resolver {
        return true;
    }
    let is_dropped = |name: &String| {
        name.parse()
            .is_ok_and(|target| !settings.targets.keeps(&target))
    };
    if settings.archive_dir.is_some() || split.marker.packages.keys().any(is_dropped) {
        return true;
    }
    let has_debug_archives = split.marker.debug_paths > 0;
    match settings.chosen_debug {
        None => false,
        Some(DebugData::Keep) => has_debug_archives,
        Some(DebugData::Separate) => !has_debug_archives,
        Some(DebugData::Strip) => {
            has_debug_archives
                || file
                    .installation()
                    .is_some_and(Installation::may_have_debug_data)
        }
    }
}
