//! Packs and links a tree in `OUT_DIR`.

use super::{Build, Installed, out_dir, state_dir, sub_build};
use crate::engine::{Layout, staged};
use crate::error::{At, Error, Result};
use crate::input::{Input, Tree, parent, portable, resolve};
use crate::report::{Outcome, Report};
use crate::stat::Kind;
use crate::{Packer, Reason};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Variables with this prefix tell `cargo kpack` where the listings of this run are. `OUT_DIR` also
/// keeps those of earlier runs.
pub(crate) const LISTING_VARIABLE: &str = "KPACK_INSTALLED_";

/// Where libraries are linked from.
pub(crate) const LIBRARY_DIRS: [&str; 3] = ["lib", "lib64", ""];

/// What a build script has installed.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub prefix: PathBuf,
    pub files: BTreeSet<PathBuf>,
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).at(path)?;
        let mut paths = text.split('\0').map(PathBuf::from);
        Ok(Self { prefix: paths.next().unwrap_or_default(), files: paths.collect() })
    }

    fn write(&self, path: &Path) -> Result<()> {
        let paths: Vec<_> =
            [&self.prefix].into_iter().chain(&self.files).map(|it| it.to_string_lossy()).collect();
        staged::write_if_changed(path, paths.join("\0").as_bytes())
    }
}

/// `x` for `libx.so`, or for the import library `x.lib`.
pub(crate) fn link_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix("lib")
        .and_then(|it| it.strip_suffix(".so"))
        .or_else(|| name.strip_suffix(".lib"))
}

impl Build {
    pub(super) fn pack_installed(&self, prefix: &Path) -> Result<Installed> {
        let root = resolve(prefix)?;
        if !root.starts_with(resolve(&out_dir()?)?) {
            return Err(Error::at(
                prefix,
                "a build script may change only OUT_DIR; copy the tree there first",
            ));
        }
        self.watched.iter().try_for_each(|path| self.cargo.watch(path))?;
        let inputs = match sub_build::installed_files(&root)? {
            Some(inputs) => inputs,
            None => Tree::new(&root)?.inputs(Some(&resolve(&state_dir()?)?))?,
        };
        let is_enabled = self.is_on("KPACK_ENABLE").unwrap_or(true);
        let report = is_enabled.then(|| self.split(&root, &inputs)).transpose()?;

        let files = inputs
            .into_iter()
            .filter(|input| input.stat.kind != Kind::Folder)
            .map(|input| input.path);
        let archives =
            report.iter().flat_map(|report| &report.archives).map(|archive| archive.path.clone());
        let files = files
            .chain(archives)
            .filter(|path| root.join(path).symlink_metadata().is_ok())
            .collect();
        let listing = Listing { prefix: root, files };
        self.replace_listing(&listing)?;
        self.print_links(&listing)?;
        Ok(Installed { prefix: prefix.to_owned(), report })
    }

    fn split(&self, root: &Path, inputs: &[Input]) -> Result<Report> {
        let config = self.load_config()?;
        let layout = Layout::scratch(root, Layout::real_archive_dir(root, config.archive_dir())?);
        let mut packer = Packer::new(config);
        packer.assume_runtime(self.is_on("KPACK_ASSUME_RUNTIME").unwrap_or(self.assume_runtime));
        packer.jobs(std::env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1));
        packer.runtime_library = sub_build::runtime_library(root);
        let report = packer.run(&layout, || Ok(inputs.to_vec()))?;
        for file in &report.files {
            match &file.outcome {
                // The script runs again only when something has changed, perhaps our settings. An
                // installer must then not take the split binary for up to date.
                Outcome::Split { .. } => {
                    Input::new(root.join(&file.path), file.path.clone())?.backdate()?
                }
                Outcome::LeftFat(Reason::Excluded | Reason::NotLinked) => {}
                Outcome::LeftFat(reason) => {
                    self.cargo.warn(format_args!("{} stays fat: {reason}", file.path.display()))?
                }
                _ => {}
            }
        }
        Ok(report)
    }

    /// Also removes the archives that only the last run needed.
    fn replace_listing(&self, listing: &Listing) -> Result<()> {
        let name = format!(
            "{:016X}",
            kpack_format::hash(listing.prefix.as_os_str().as_encoded_bytes()) as u64
        );
        let path = state_dir()?.join(&name);
        for old in Listing::read(&path).unwrap_or_default().files.difference(&listing.files) {
            let old = listing.prefix.join(old);
            if old.extension().is_some_and(|it| it == "kpack") && old.exists() {
                fs::remove_file(&old).at(&old)?;
            }
        }
        listing.write(&path)?;
        self.cargo.print("rustc-env", format_args!("{LISTING_VARIABLE}{name}={}", path.display()))
    }

    /// `cargo run` and `cargo test` put search paths in `OUT_DIR` on the loader's path, and a library
    /// finds its archives from there.
    fn print_links(&self, Listing { prefix, files }: &Listing) -> Result<()> {
        let in_folder =
            |folder: &'static str| files.iter().filter(move |it| parent(it) == Path::new(folder));
        let is_library = |path: &PathBuf| {
            link_name(path).is_some() || path.extension().is_some_and(|it| it == "a" || it == "dll")
        };
        let folders: Vec<_> = LIBRARY_DIRS
            .into_iter()
            .chain(["bin"])
            .filter(|it| in_folder(it).any(is_library))
            .collect();
        for folder in &folders {
            self.cargo.print(
                "rustc-link-search",
                format_args!("native={}", prefix.join(folder).display()),
            )?;
        }
        let found = LIBRARY_DIRS.into_iter().flat_map(in_folder).filter_map(|path| link_name(path));
        let found =
            found.filter(|name| !name.contains([':', '='])).map(|name| format!("dylib={name}"));
        for library in self.links.clone().unwrap_or_else(|| found.collect()) {
            self.cargo.print("rustc-link-lib", library)?;
        }
        self.cargo.metadata("root", prefix.display())?;
        let has_headers = files.iter().any(|path| portable(path).starts_with("include/"));
        let others =
            [("lib", folders.first().copied()), ("include", has_headers.then_some("include"))];
        others.into_iter().try_for_each(|(key, folder)| {
            folder.map_or(Ok(()), |it| self.cargo.metadata(key, prefix.join(it).display()))
        })
    }
}
