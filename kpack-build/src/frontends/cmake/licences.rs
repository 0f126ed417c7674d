//! Gives each family's package the licence and changelog of the host's, as distributions require.

use crate::error::Result;
use crate::fs::{Input, Kind, copy_entry, create_folders};
use crate::paths::parent;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// By `share/doc` or `share/licenses` and by file name, a copy of a file of the host package.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Licences(BTreeMap<PathBuf, BTreeMap<String, PathBuf>>);

fn is_licence(name: &str) -> bool {
    ["licen", "copying", "copyright", "notice"]
        .iter()
        .any(|it| name.to_ascii_lowercase().starts_with(it))
}

impl Licences {
    /// Copies them from the `installed` files of the host package `host` into the folder `store`.
    pub fn collect(&mut self, installed: &[Input], host: &str, store: &Path) -> Result<()> {
        for input in installed.iter().filter(|it| it.stat.kind == Kind::File) {
            let (folder, name) = (
                parent(&input.path),
                input.path.file_name().unwrap_or_default().to_string_lossy(),
            );
            let is_wanted = is_licence(&name) || name.starts_with("changelog");
            if is_wanted
                && ["share/doc", "share/licenses"]
                    .iter()
                    .any(|it| parent(folder).ends_with(it))
            {
                let (files, copy) = (
                    self.0.entry(parent(folder).to_owned()).or_default(),
                    store.join(&input.path),
                );
                if (folder.ends_with(host) || !files.contains_key(&*name)) && !copy.exists() {
                    create_folders(parent(&copy))?;
                    copy_entry(input, &copy)?;
                    files.insert(name.into_owned(), copy);
                }
            }
        }
        Ok(())
    }

    /// Writes them for the package `name` into its prefix `root`. If the host installs no licence,
    /// `resource` is the one that the project has given CPack.
    pub fn write(&self, name: &str, root: &Path, resource: Option<&str>) -> Result<()> {
        let mut files: Vec<_> = self
            .0
            .iter()
            .flat_map(|(folder, files)| {
                files
                    .iter()
                    .map(move |(file, copy)| (folder.as_path(), file.as_str(), copy.clone()))
            })
            .collect();
        if !files.iter().any(|(_, file, _)| is_licence(file)) {
            let resource = resource.filter(|it| !it.ends_with("CPack.GenericLicense.txt"));
            files.extend(resource.map(|it| (Path::new("share/doc"), "copyright", it.into())));
        }
        for (folder, file, source) in files {
            let path = root.join(folder).join(name).join(file);
            create_folders(parent(&path))?;
            fs_err::write(&path, fs_err::read(source)?)?;
            crate::fs::set_mode(&path, 0o644)?;
        }
        Ok(())
    }
}
