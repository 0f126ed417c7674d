//! Gathers what a build has made into one tree of hard links, which the engine reads as its input.

use crate::binary::{CodeFile, DeviceCode, Format, Runtime};
use crate::config::DebugData;
use crate::engine::Options;
use crate::error::{At, Result};
use crate::fs::{Input, Lock, Stat, Tree, copy_entry, create_folders, key, parent};
use crate::ops::pack::Packer;
use crate::output::Layout;
use crate::report::Report;
use fs_err as fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct Stage<'a> {
    folder: PathBuf,
    files: &'a [Input],
    _lock: Lock,
}

/// What changes whenever a file does.
fn identity(stat: &Stat) -> impl serde::Serialize + use<> {
    (stat.size, stat.modified_key(), stat.mode, stat.inode)
}

/// Whether a build script has split `input` in another way than `options` ask for.
fn was_split_otherwise(input: &Input, options: &Options) -> bool {
    let Ok(file) = CodeFile::new(input.clone(), &Arc::default()) else { return false };
    let DeviceCode::Split(split) = &file.code else { return false };
    let has_debug_data = || {
        let archives = file.installation();
        let mut entries = archives.iter().flat_map(|it| it.whole()).flat_map(|it| it.1.entries());
        entries.any(|(.., entry)| entry.debug_size != Some(0))
    };
    let has_other_loader = match split.needs.runs_anywhere {
        true => options.assume_runtime && !options.compat,
        false => options.compat || !options.assume_runtime && file.format() == Format::Elf,
    };
    has_other_loader
        || match options.config.debug {
            Some(DebugData::Strip) => split.marker.debug_paths > 0 || has_debug_data(),
            Some(DebugData::Separate) => split.marker.debug_paths == 0,
            Some(DebugData::Keep) => split.marker.debug_paths > 0,
            None => false,
        }
}

impl<'a> Stage<'a> {
    pub fn new(folder: &Path, files: &'a [Input]) -> Result<Self> {
        let _lock = Lock::new(folder)?;
        Ok(Self { folder: folder.canonicalize().at(folder)?, files, _lock })
    }

    /// A digest of the inputs, the settings, and the files that are now at `outputs`.
    fn state(&self, packer: &Packer, layout: &Layout, outputs: &[String]) -> Result<String> {
        let options = &packer.options;
        let inputs = self
            .files
            .iter()
            .map(|it| (it.path.as_os_str(), it.source.as_os_str(), identity(&it.stat)));
        let outputs = outputs
            .iter()
            .map(|it| Some(identity(&Stat::new(&Path::new(it).symlink_metadata().ok()?))));
        Ok(key(&(
            (Vec::from_iter(inputs), Vec::from_iter(outputs)),
            layout.fingerprint(),
            (options.config.fingerprint(), options.strict, options.assume_runtime, options.compat),
            Runtime::of_libraries(options.runtime_library.as_deref())?,
        )))
    }

    /// Whether the last install was this one, and what it wrote is still there.
    pub fn is_installed(&self, packer: &Packer, layout: &Layout) -> Result<bool> {
        let stamp = fs::read(self.folder.join("stamp")).unwrap_or_default();
        match serde_json::from_slice::<(String, Vec<String>)>(&stamp) {
            Ok((state, outputs)) => Ok(state == self.state(packer, layout, &outputs)?),
            Err(_) => Ok(false),
        }
    }

    pub fn install(&self, packer: &Packer, layout: Layout) -> Result<Report> {
        let scratch = tempfile::tempdir_in(&self.folder).at(&self.folder)?;
        let (linked, unpacked) = (scratch.path().join("linked"), scratch.path().join("unpacked"));
        for input in self.files {
            let staged = linked.join(&input.path);
            create_folders(parent(&staged))?;
            fs::hard_link(&input.source, &staged).or_else(|_| copy_entry(input, &staged))?;
        }
        let splits_again = self
            .files
            .iter()
            .any(|it| it.stat.size > 0 && was_split_otherwise(it, &packer.options));
        let pack = || {
            if splits_again {
                Packer::default().unpack(&linked, &unpacked)?;
            }
            packer.pack_into(
                &Tree::new(if splits_again { &unpacked } else { &linked })?,
                layout.clone(),
            )
        };
        let places = || {
            let of = |tree| {
                self.files.iter().map(move |it| (Path::join(tree, &it.path), it.source.clone()))
            };
            of(&linked)
                .chain(of(&unpacked))
                .chain([&linked, &unpacked].map(|it| (it.clone(), layout.output().to_owned())))
        };
        let mut report = pack().map_err(|error| {
            places().fold(error, |error, (copy, own)| error.relocated(&copy, &own))
        })?;
        places().for_each(|(copy, own)| report.relocate(&copy, &own));

        let outputs = report
            .packages
            .iter()
            .flat_map(|it| it.files.iter().map(|file| layout.root(&it.name).join(file)));
        let outputs: Vec<_> = outputs.map(|it| it.to_string_lossy().into_owned()).collect();
        if !report.dry_run {
            let stamp = serde_json::json!([self.state(packer, &layout, &outputs)?, outputs]);
            fs::write(self.folder.join("stamp"), stamp.to_string())?;
        }
        Ok(report)
    }
}
