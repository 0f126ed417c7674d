//! The manual's examples work as they are written.

use crate::support::project::Project;
use crate::support::{LIBRARY, Sandbox, assert_snapshot, documented, repository, run, sample};
use std::fs;

/// Runs the examples of `page` in one shell, and checks that the page shows their real output.
///
/// The `$` lines of each `console` block run, and so does each `sh` block that `runs` chooses. A block whose
/// first line is `# kpack.toml` is saved as that file.
fn run_examples(project: &Project, page: &str, runs: impl Fn(&str) -> bool) {
    const BREAK: &str = "\u{1e}";
    let path = repository().join(page);
    let mut parts: Vec<String> = fs::read_to_string(&path)
        .unwrap()
        .split("```")
        .map(str::to_owned)
        .collect();
    let setup = "export LC_ALL=C.UTF-8 ROCM_KPACK_SYSROOT=machine PATH=$PWD/stand-ins:$PATH\n";
    let (mut script, mut commands) = (String::from(setup), Vec::new());
    for (index, part) in parts.iter_mut().enumerate().skip(1).step_by(2) {
        match part.split_once('\n').unwrap() {
            ("sh", code) if runs(code) => script += &format!("{{\n{code}}} >&2\n"),
            ("toml", code) if code.starts_with("# kpack.toml") => {
                script += &format!("cat >kpack.toml <<'END'\n{code}END\n")
            }
            ("console", code) => {
                for text in format!("\n{code}").split("\n$ ").skip(1) {
                    let lines = 1 + text.lines().take_while(|it| it.ends_with('\\')).count();
                    let command = text.lines().take(lines).collect::<Vec<_>>().join("\n");
                    script += &format!("{{ {command}; }} 2>&1 || :\nprintf '{BREAK}'\n");
                    commands.push((index, command));
                }
                *part = "console\n".into();
            }
            _ => {}
        }
    }
    project.copy(sample(), "tests/sample/tree");
    let printed = run(project.script(&script).env_remove("CARGO_TARGET_DIR"))
        .replace(&format!("{}/", project.path("").display()), "");
    for ((index, command), output) in commands.iter().zip(printed.split(BREAK)) {
        parts[*index] += &format!("$ {command}\n{output}");
    }
    assert_snapshot(&parts.join("```"), &path);
}

fn guide(name: &str) {
    run_examples(
        &Project::new("sh"),
        &format!("docs/guides/{name}.md"),
        |_| true,
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_readme() {
    run_examples(&Project::new("sh"), "README.md", |it| {
        it.contains("apt-get download")
    });
}

#[test]
fn the_reference() {
    for page in ["concepts", "commands", "manifest"] {
        run_examples(&Project::new("sh"), &format!("docs/{page}.md"), |_| false);
    }
}

#[test]
fn shipping_an_application() {
    guide("application");
}

#[test]
fn shrinking_an_image() {
    guide("images");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn packaging_for_a_distribution() {
    guide("distro");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn publishing_wheels() {
    guide("wheels");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn using_it_in_therock() {
    guide("therock");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn using_it_in_a_rust_crate() {
    let project = Project::new("sh");
    crate::support::builds::seed(&project, "saxpy");
    // A release build could not use the compiled dependencies.
    project.write(
        "stand-ins/cargo-kpack",
        format!(
            "#!/bin/sh\nexec '{}' \"$@\" --debug",
            env!("CARGO_BIN_EXE_cargo-kpack")
        ),
    );
    project.sh("chmod +x stand-ins/cargo-kpack");
    run_examples(&project, "docs/guides/rust.md", |_| true);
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
    project.sh(&documented("docs/commands.md", "kpack-build merge"));
    project.sh("mkdir all; for it in packages/*; do cp -a $it/. all; done");
    project.assert_same_code("all", LIBRARY);
}

#[test]
fn completions_and_the_manual_page() {
    let project = Project::new("sh");
    project.sh(&format!(
        "HOME=$PWD/home\n{}",
        documented("docs/installing.md", "completions")
    ));
    assert_eq!(project.files("home").len(), 2);
}

#[test]
fn links_lead_somewhere() {
    let docs = walkdir::WalkDir::new(repository().join("docs"))
        .into_iter()
        .map(|it| it.unwrap().into_path());
    for page in docs
        .filter(|it| it.is_file())
        .chain(["README.md", "CHANGELOG.md"].map(|it| repository().join(it)))
    {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|it| it.split(')').next().unwrap())
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{page:?}: {link}");
            let has_heading = || {
                let text = fs::read_to_string(&target)
                    .unwrap()
                    .to_lowercase()
                    .replace(['`', '[', ']', '.'], "")
                    .replace(' ', "-");
                text.contains(&format!("#-{anchor}\n"))
            };
            assert!(anchor.is_empty() || has_heading(), "{page:?}: {link}");
        }
    }
}
