//! The HIP runtime that split binaries would meet on this machine.

use crate::binary::CodeFile;
use crate::binary::Split;
use crate::binary::runtime::{Runtime, is_runtime};
use crate::error::Result;
use crate::fs::{Tree, parent};
use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

pub(super) fn find(tree: &Path, binaries: &[(&CodeFile, &Split)]) -> Result<Runtime> {
    let inputs = Tree::new(tree)?.inputs(None)?.into_iter().filter(|it| it.stat.size > 0);
    let own: Vec<PathBuf> =
        inputs.map(|input| input.source).filter(|path| is_runtime(path)).collect();
    let needs = || binaries.iter().map(|(file, it)| (file.input.path.as_path(), &it.needs));
    if !own.is_empty() {
        return Runtime::probe(needs(), own.iter().map(PathBuf::as_path));
    }
    // Each binary may find another, and one without kpack decides.
    let found: BTreeSet<PathBuf> =
        binaries.iter().filter_map(|(file, it)| loaded_by(file, it)).collect();
    let mut answer = Runtime::probe(needs(), [])?;
    for runtime in &found {
        if !matches!(answer, Runtime::No(_)) {
            answer = Runtime::probe(needs(), [runtime.as_path()])?;
        }
    }
    Ok(answer)
}

fn loaded_by(file: &CodeFile, split: &Split) -> Option<PathBuf> {
    let name = split.needs.libraries.iter().find(|name| is_runtime(name.as_ref()))?;
    let origin = parent(&file.input.source).to_string_lossy();
    let [rpath, runpath] = split.needs.search_paths.each_ref().map(|lists| {
        let folders = lists.iter().flat_map(|list| list.split(':'));
        folders
            .map(|it| PathBuf::from(it.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
    });
    let variable =
        env::var_os(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }).unwrap_or_default();
    let rocm = env::var_os("ROCM_PATH").map(|it| Path::new(&it).join("lib"));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = ["/opt/rocm/lib", "/usr/lib64", &multiarch, "/usr/lib"].map(PathBuf::from);
    let folders = rpath.chain(env::split_paths(&variable)).chain(runpath).chain(rocm).chain(system);
    folders.filter(|it| !it.as_os_str().is_empty()).map(|it| it.join(name)).find(|it| it.is_file())
}
