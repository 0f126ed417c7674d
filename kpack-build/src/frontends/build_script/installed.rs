//! Links a tree in `OUT_DIR`, and lists it for `cargo kpack install`.

use super::builder::Build;
use super::folders::{out_dir, state_dir};
use super::listing::{LIBRARY_DIRS, LISTING_VARIABLE, Listing, link_name};
use crate::error::{Error, Result};
use crate::paths::{parent, portable, resolve};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

impl Build {
    /// Links the tree that CMake has installed at `prefix`, as it is.
    #[cfg(not(feature = "pack"))]
    pub(super) fn take_installed(&self, prefix: &Path) -> Result<super::Installed> {
        let root = self.watch_tree(prefix)?;
        let manifest = super::folders::package_dir().join(crate::paths::MANIFEST_NAME);
        if manifest.exists() {
            let variable = super::listing::UNREAD_MANIFEST_VARIABLE;
            self.cargo.print(
                "rustc-env",
                format_args!("{variable}={}", manifest.display()),
            )?;
        }
        let listing = Listing {
            files: super::cmake_cache::installed_files(&root)?.unwrap_or_default(),
            prefix: root.clone(),
        };
        self.announce(&listing, &root)?;
        Ok(super::Installed::fat(prefix.to_owned()))
    }

    /// Has Cargo watch the inputs of the tree at `prefix`, and returns the tree's real path.
    pub(super) fn watch_tree(&self, prefix: &Path) -> Result<PathBuf> {
        let root = resolve(prefix)?;
        if !root.starts_with(resolve(&out_dir()?)?) {
            return Err(Error::at(prefix, "a build script may change only OUT_DIR")
                .with_ways(&["Copy the tree there first."]));
        }
        for path in &self.watched {
            self.cargo.watch(path)?;
        }
        Ok(root)
    }

    /// Tells `cargo kpack install` of the listing, and has Cargo link its libraries from `linked`.
    pub(super) fn announce(&self, listing: &Listing, linked: &Path) -> Result<()> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&listing.prefix);
        let name = format!("{hash:016x}");
        let path = state_dir()?.join(&name);
        listing.write(&path)?;
        self.cargo.print(
            "rustc-env",
            format_args!("{LISTING_VARIABLE}{name}={}", path.display()),
        )?;
        self.print_links(listing, linked)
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
