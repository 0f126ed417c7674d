//! The manual's examples work as they are written.

use crate::support::project::Project;
use crate::support::{LIBRARY, Sandbox, documented, repository, sample};
use std::fs;
use std::path::PathBuf;

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let docs = repository().join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
    docs.chain([repository().join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn the_readme() {
    let project = Project::new("sh");
    project.copy(sample(), "tests/sample/tree");
    project
        .sh(&documented("README.md", "cargo run").replace("cargo run --release --", "kpack-build"));
    assert!(!project.archives("target/demo").is_empty());

    project.copy(sample(), "install");
    project.write("kpack.toml", documented("README.md", "[families]"));
    project
        .sh(&documented("README.md", "kpack-build inspect")
            .replace("cargo install", "# installing.rs"));
    assert!(project.path("packages/host").join(LIBRARY).exists());
    assert!(
        !project.archives("packages/instinct").is_empty()
            && !project.archives("packages/rdna3").is_empty()
    );
}

#[test]
fn the_manifest() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", documented("docs/manifest.md", "[archive]"));
    sandbox.write("fat/share/mylib/kernels/gfx1100/a.co", "code");
    sandbox.ok("split fat --output out");
    assert_eq!(
        sandbox.shell("ls out out/rdna3/share/mylib/kernels"),
        "out:\ngfx11-generic\nhost\ninstinct\nrdna3\n\nout/rdna3/share/mylib/kernels:\ngfx1100\n"
    );
}

#[test]
fn merging_shards() {
    let project = Project::new("sh");
    project.copy(sample(), "fat");
    project.ok("split fat --targets gfx9* --output shards/instinct");
    project.ok("split fat --targets gfx1* --output shards/rdna3");
    project.sh(&documented("docs/therock.md", "kpack-build merge"));
    project.sh("mkdir all; for it in packages/*; do cp -a $it/. all; done");
    project.assert_same_code("all", LIBRARY);
}

#[test]
fn completions_and_the_manual_page() {
    let project = Project::new("sh");
    project.sh(&format!("HOME=$PWD/home\n{}", documented("docs/installing.md", "completions")));
    assert_eq!(project.files("home").len(), 2);
}

#[test]
fn links_lead_somewhere() {
    for (page, text) in pages() {
        for link in text.split("](").skip(1).map(|it| it.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?}: {link}");
            let has_heading = || {
                let text = fs::read_to_string(&target)
                    .unwrap()
                    .to_lowercase()
                    .replace(['`', '[', ']'], "")
                    .replace(' ', "-");
                text.contains(&format!("#-{anchor}\n"))
            };
            assert!(anchor.is_empty() || has_heading(), "{page:?}: {link}");
        }
    }
}
