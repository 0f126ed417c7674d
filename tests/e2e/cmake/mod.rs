//! `include(KPack)`.

mod configure;
mod cpack;
mod cpack_host;
mod install;
mod templates;

use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};

/// Writes the fat library `src/<name>`. CMake compares only times, so each seed has its own.
fn fat(project: &Project, name: &str, targets: &[&str], seed: usize) {
    let path = project.write(format!("src/{name}"), library(&[bundle_for(targets, seed)]));
    let time =
        std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000 + 1000 * seed as u64);
    std::fs::File::open(path)
        .unwrap()
        .set_modified(time)
        .unwrap();
}

/// A project with the fat libraries `a.so`, `b.so` and `c.so` in its sources.
fn project(cmake: &str, body: &str) -> Project {
    let project = Project::with_lists(cmake, body);
    for (seed, name) in ["a.so", "b.so", "c.so"].iter().enumerate() {
        fat(&project, name, &["gfx90a", "gfx1100"], seed);
    }
    project
}

/// The names of the split binaries under `tree`, which must all find their code.
#[track_caller]
fn split_in(project: &Project, tree: &str) -> Vec<String> {
    let is_split = |path: &String| {
        let path = project.path(tree).join(path);
        !path.is_symlink()
            && crate::support::text(&std::fs::read(path).unwrap()).contains("kpack_search_paths")
    };
    let split: Vec<String> = project.files(tree).into_iter().filter(is_split).collect();
    if !split.is_empty() {
        project.ok(&format!("verify {tree}"));
    }
    split
        .iter()
        .map(|path| path.rsplit('/').next().unwrap().to_owned())
        .collect()
}

/// What `apt install --no-install-recommends <package>` would install of the DEBs in `folder`.
fn apt_installs(project: &Project, folder: &str, package: &str) -> Vec<String> {
    let apt = "apt-get -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=$PWD/apt/partial -o Dir::State::Lists=$PWD/apt -o Dir::Cache=$PWD/apt";
    let plan = project.sh(&format!(
        r#"mkdir -p apt/partial; (cd {folder}; dpkg-scanpackages . >Packages); echo "deb [trusted=yes] file:$PWD/{folder} ./" >sources.list
        {apt} -o APT::Sandbox::User=root update; {apt} --simulate --no-install-recommends install {package}"#
    ));
    let mut names: Vec<_> = plan
        .lines()
        .filter_map(|it| Some(it.strip_prefix("Inst ")?.split(' ').next()?.to_owned()))
        .collect();
    names.sort();
    names
}
