//! The CMake modules, which travel inside the library.

use include_dir::{Dir, include_dir};
#[cfg(feature = "cli")]
use {crate::error::Result, crate::fs::write_if_changed, crate::paths::real_path, std::path::Path};

pub(crate) static MODULES: Dir<'_> = include_dir!("$KPACK_ASSETS/cmake-modules");

/// Writes the modules into `folder`.
#[cfg(feature = "cli")]
pub(crate) fn write(folder: &Path) -> Result<()> {
    MODULES
        .files()
        .try_for_each(|file| write_if_changed(&folder.join(file.path()), file.contents()))
}

/// A folder for `CMAKE_MODULE_PATH`: the one installed with this program, or else a copy in the
/// user's cache that leads back to this program.
#[cfg(feature = "cli")]
pub(crate) fn folder() -> Result<std::path::PathBuf> {
    use crate::error::{At, Error};
    use crate::paths::parent;
    use etcetera::BaseStrategy;
    use std::{env, fs};

    let program = env::current_exe()
        .and_then(|path| real_path(&path))
        .at("the path of this program")?;
    let program_dir = parent(&program);
    let installed = parent(program_dir).join("share/cmake/KPack");
    if MODULES
        .files()
        .all(|file| fs::read(installed.join(file.path())).is_ok_and(|it| it == file.contents()))
    {
        return Ok(installed);
    }
    let home = etcetera::choose_base_strategy();
    let cache = home
        .map_err(|_| Error::new("there is no home folder for the CMake modules; set HOME"))?
        .cache_dir();
    let program_dir = program_dir.as_os_str().as_encoded_bytes();
    let folder = cache.join(format!(
        "kpack-build/cmake-{}",
        crate::fs::key(&program_dir)
    ));
    write(&folder)?;
    write_if_changed(&folder.join("program-dir.txt"), program_dir)?;
    Ok(folder)
}
