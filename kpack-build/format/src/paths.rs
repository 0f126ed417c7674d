//! Real paths, in the form that a loader joins search paths to.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf, Prefix};

/// Like [`Path::canonicalize`]. On Windows that gives a verbatim path, which starts with `\\?\` and in which `..`
/// and `/` mean nothing, so this gives the ordinary form. The standard library still opens it at any length.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let real = path.canonicalize()?;
    let mut components = real.components();
    let Some(Component::Prefix(prefix)) = components.next() else {
        return Ok(real);
    };
    let start = match prefix.kind() {
        Prefix::VerbatimDisk(letter) => PathBuf::from(format!("{}:", char::from(letter))),
        Prefix::VerbatimUNC(server, share) => [r"\\".as_ref(), server, r"\".as_ref(), share]
            .into_iter()
            .collect::<OsString>()
            .into(),
        _ => return Ok(real),
    };
    Ok(start.join(components.as_path()))
}

/// The real path of `path`, whose last parts need not exist. Those are taken as they are written.
pub fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    if let Ok(real) = real_path(path) {
        return Ok(real);
    }
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(component);
        if matches!(component, Component::Normal(_)) && real.symlink_metadata().is_ok() {
            real = real_path(&real)?;
        }
    }
    Ok(real)
}
