//! Packs and links a tree in `OUT_DIR`.

use super::builder::{Build, Installed};
use super::cmake_cache;
use super::folders::{out_dir, package_dir, state_dir};
use super::linked_copy::LinkedCopy;
use super::listing::{LIBRARY_DIRS, LISTING_VARIABLE, Listing, link_name};
use crate::binary::Reason;
use crate::config::Settings;
use crate::engine::Job;
use crate::error::{Error, Result};
use crate::fs::Kind;
use crate::fs::{Input, Tree, with_threads};
use crate::hip_library::{SDK_VARIABLES, sdk_runtime};
use crate::ops::pack::{leave_fat, pack_files};
use crate::output::Layout;
use crate::paths::{parent, portable, resolve};
use crate::report::{Outcome, Report};
use std::path::{Path, PathBuf};

pub(super) fn is_for_windows() -> bool {
    std::env::var_os("CARGO_CFG_WINDOWS").is_some()
}

impl Build {
    /// Packs the tree that something has installed at `prefix`, in or at `OUT_DIR`, and links its
    /// libraries. Unless [`watch`](Self::watch) names the inputs, the whole package is watched.
    pub fn pack(&self, prefix: impl AsRef<Path>) -> Result<Installed> {
        let prefix = out_dir()?.join(prefix);
        if self.is_for_docs() {
            return Ok(Installed {
                prefix,
                report: None,
            });
        }
        if self.watched.is_empty() {
            self.cargo.watch(&package_dir())?;
        }
        self.pack_installed(&prefix)
    }

    pub(super) fn pack_installed(&self, prefix: &Path) -> Result<Installed> {
        let root = resolve(prefix)?;
        if !root.starts_with(resolve(&out_dir()?)?) {
            return Err(Error::at(prefix, "a build script may change only OUT_DIR")
                .with_ways(&["Copy the tree there first."]));
        }
        self.watched
            .iter()
            .try_for_each(|path| self.cargo.watch(path))?;
        let inputs = match cmake_cache::installed_files(&root)? {
            Some(inputs) => inputs,
            None => Tree::new(&root)?.inputs(Some(&resolve(&state_dir()?)?))?,
        };
        let name = crate::fs::key(&root.as_os_str());
        let record = state_dir()?.join(&name).with_extension("record");
        let layout = Layout::installed(&root, Some(record));
        let mut report = None;
        let mut linked = root.clone();
        if self.is_enabled() {
            let settings = self.settings()?;
            let folder = state_dir()?.join(&name).with_extension("fat");
            let copy = LinkedCopy::keep(folder, resolve(&out_dir()?)?, &root, &inputs)?;
            let packed = self.split(&settings, layout, &inputs)?;
            match copy.into_fat(&packed, &settings) {
                Ok(fat) => linked = fat,
                Err(error) => self
                    .cargo
                    .warn(format_args!("the crate links split libraries: {error}"))?,
            }
            report = Some(packed);
        } else {
            leave_fat(layout, &inputs)?;
        }

        let files = inputs
            .into_iter()
            .filter(|input| input.stat.kind != Kind::Folder)
            .map(|input| input.path);
        let archives = report
            .iter()
            .flat_map(|report| &report.archives)
            .map(|archive| archive.path.clone());
        let files = files
            .chain(archives)
            .filter(|path| root.join(path).symlink_metadata().is_ok())
            .collect();
        let listing = Listing {
            prefix: root,
            files,
        };
        let path = state_dir()?.join(&name);
        listing.write(&path)?;
        self.cargo.print(
            "rustc-env",
            format_args!("{LISTING_VARIABLE}{name}={}", path.display()),
        )?;
        self.print_links(&listing, &linked)?;
        Ok(Installed {
            prefix: prefix.to_owned(),
            report,
        })
    }

    fn windows_runtime(&self) -> Result<Option<PathBuf>> {
        if !is_for_windows() {
            return Ok(None);
        }
        SDK_VARIABLES
            .iter()
            .try_for_each(|name| self.cargo.print("rerun-if-env-changed", name))?;
        Ok(sdk_runtime())
    }

    fn split(&self, settings: &Settings, layout: Layout, inputs: &[Input]) -> Result<Report> {
        let root = &layout.output().to_owned();
        let runtime_library = cmake_cache::runtime_library(root).or(self.windows_runtime()?);
        let job = Job {
            runtime_library,
            ..Job::new(settings, root)
        };
        let threads = std::env::var("NUM_JOBS")
            .ok()
            .and_then(|jobs| jobs.parse().ok())
            .unwrap_or(1);
        let report = with_threads(Some(threads), || {
            pack_files(&job, layout, || Ok(inputs.to_vec()))
        })?;
        for file in &report.files {
            match &file.outcome {
                // The build script reruns only if something has changed, perhaps our settings. An installer
                // must then copy the fat binary again, and not find the split one up to date.
                Outcome::Split { .. } => {
                    Input::new(root.join(&file.path), file.path.clone())?.backdate()?
                }
                Outcome::LeftFat(Reason::Excluded | Reason::NotLinked) => {}
                Outcome::LeftFat(reason) => self
                    .cargo
                    .warn(format_args!("{} stays fat: {reason}", file.path.display()))?,
                _ => {}
            }
        }
        Ok(report)
    }

    /// `linked` has the same files as the listing. `cargo run` and `cargo test` put its folders on the loader's path.
    fn print_links(&self, Listing { prefix, files }: &Listing, linked: &Path) -> Result<()> {
        let in_folder = |folder: &'static str| {
            files
                .iter()
                .filter(move |it| parent(it) == Path::new(folder))
        };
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
                format_args!("native={}", linked.join(folder).display()),
            )?;
        }
        let found = LIBRARY_DIRS
            .into_iter()
            .flat_map(in_folder)
            .filter_map(|path| link_name(path));
        let found = found
            .filter(|name| !name.contains([':', '=']))
            .map(|name| format!("dylib={name}"));
        for library in self.links.clone().unwrap_or_else(|| found.collect()) {
            self.cargo.print("rustc-link-lib", library)?;
        }
        self.cargo.metadata("root", prefix.display())?;
        let has_headers = files
            .iter()
            .any(|path| portable(path).starts_with("include/"));
        let others = [
            ("lib", folders.first().copied()),
            ("include", has_headers.then_some("include")),
        ];
        others.into_iter().try_for_each(|(key, folder)| {
            folder.map_or(Ok(()), |it| {
                self.cargo.metadata(key, prefix.join(it).display())
            })
        })
    }
}
