//! The CMake modules, which travel inside the library.

use crate::engine::staged;
use crate::error::Result;
use std::path::Path;

const MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cmake-modules.rs"));

/// Writes the modules into `folder`.
pub(crate) fn write(folder: &Path) -> Result<()> {
    MODULES
        .iter()
        .try_for_each(|(name, text)| staged::write_if_changed(&folder.join(name), text.as_bytes()))
}

/// A folder for `CMAKE_MODULE_PATH`: the one installed with this program, or else a copy in the
/// user's cache that leads back to this program.
#[cfg(feature = "cli")]
pub(crate) fn folder() -> Result<std::path::PathBuf> {
    use crate::error::{At, Error};
    use crate::input::parent;
    use std::path::PathBuf;
    use std::{env, fs};

    let program = env::current_exe().and_then(fs::canonicalize).at("the path of this program")?;
    let program_dir = parent(&program);
    let installed = parent(program_dir).join("share/cmake/KPack");
    if MODULES
        .iter()
        .all(|(name, text)| fs::read(installed.join(name)).is_ok_and(|it| it == text.as_bytes()))
    {
        return Ok(installed);
    }
    let set = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = set("XDG_CACHE_HOME")
        .or_else(|| set("LOCALAPPDATA"))
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or_else(|| {
        Error::new("there is no home folder for the CMake modules; set XDG_CACHE_HOME")
    })?;
    let program_dir = program_dir.as_os_str().as_encoded_bytes();
    let folder =
        cache.join(format!("kpack-build/cmake-{:016x}", kpack_format::hash(program_dir) as u64));
    write(&folder)?;
    staged::write_if_changed(&folder.join("program-dir.txt"), program_dir)?;
    Ok(folder)
}
