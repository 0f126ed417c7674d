//! `kpack-build.exe` under Wine, beside the program for Linux. `tests/windows.sh` builds it.

use super::WINE;
use super::resolver::{LOAD, assert_runs_like_fat, project};
use crate::support::project::Project;
use crate::support::{assert_has, repository, sample};
use std::collections::BTreeMap;

/// Shell code that defines `kpack` as the program for Windows. Wine sometimes kills a process whose threads are slow
/// to end, so the status is taken from `cmd`.
fn windows_program() -> String {
    let folder = repository().join("target/windows");
    format!(
        "{WINE}; kpack() {{ WINEPATH='Z:{}' wine cmd /c kpack-build \"$@\"; }}",
        folder.display()
    )
}

/// `$(at PATH)` spells a path in the way of each system.
const COMMANDS: &str = r#"
    kpack inspect "$(at 'fat tree')"
    kpack inspect "$(at 'fat tree/bin/case.dll')" --json
    kpack pack "$(at 'fat tree')" --output packed --dry-run
    kpack pack "$(at 'fat tree')" --output packed
    kpack pack "$(at 'fat tree')" --output "$(at packed)" --debug separate
    kpack verify "$(at packed)" --against "$(at 'fat tree')"
    kpack split "$(at 'fat tree')" --output 'split out' --config "$(at families.toml)" --file-lists lists
    kpack split "$(at 'fat tree')" --output "$(at 'split out')" --config families.toml --json
    kpack verify "$(at 'split out')" --against 'fat tree'
    kpack doctor "$(at packed)" --gpu gfx1100
    kpack doctor "$(at 'split out/host')" --gpu gfx1100 || echo "status $?"
    kpack extract "$(at packed/bin/case.dll)" --output code
    kpack unpack "$(at packed)" --output unpacked
    kpack prune "$(at 'fat tree')" --output pruned --targets gfx1100
    kpack prune "$(at packed)" --in-place --targets gfx1100
    cp -r 'fat tree' own; kpack pack "$(at own)" --in-place; kpack verify own
    kpack split 'fat tree' --output one --targets gfx90a; kpack split 'fat tree' --output two --targets gfx1100
    kpack merge "$(at one)" "$(at two)" --output merged || echo "status $?"
    kpack wheel "$(at dist/demo-1-py3-none-win_amd64.whl)" --output wheels
    kpack init "$(at 'fat tree')"
    kpack init --template cmake-library --output starter
    kpack rocm pack_tree --input "$(at 'fat tree')" --output amd --group-name g --gfx-arch-family f --gfx-arches gfx1100
    kpack pack "$(at 'fat tree')" --output "$(at 'fat tree')" || echo "status $?"
    kpack verify absent 2>/dev/null || echo "status $?"
    kpack completions powershell | wc -l; kpack man | wc -l
"#;

/// The contents of each file under `tree`. Windows has no modes.
fn contents(project: &Project, tree: &str) -> BTreeMap<String, String> {
    let mut files = project.snapshot(tree);
    for description in files.values_mut() {
        *description = description.split(' ').nth(2).unwrap_or_default().to_owned();
    }
    files
}

#[test]
#[ignore = "needs tests/run.sh"]
fn every_command_gives_what_it_gives_on_linux() {
    let project = project("lld");
    let members = [
        ("demo/__init__.py", Vec::new()),
        ("demo/case.pyd", project.read("fat/bin/case.dll")),
    ];
    crate::publishing::wheel(&project, ["demo", "1", "py3-none-win_amd64"], "", &members);
    project.write("fat/bin/rocblas/library/Kernels_gfx1100.dat", "for one GPU");
    project.sh(&format!(
        "mkdir fat/lib; cp {}/lib/libsample.so.1.0 fat/lib
        for it in linux windows; do mkdir $it; cp -r fat $it/'fat tree'; cp -r dist families.toml $it; done",
        sample().display()
    ));
    let on_linux = project.sh(&format!(
        r#"cd linux; kpack() {{ kpack-build "$@"; }}; at() {{ echo "$PWD/$1"; }}; {COMMANDS}"#
    ));
    let on_windows = project.sh(&format!(
        r#"{}; cd windows; at() {{ printf %s "z:$PWD/$1" | tr / '\\' | sed 's/windows/WINDOWS/'; }}; {COMMANDS}"#,
        windows_program()
    ));
    assert!(!on_windows.contains(r"\\?\"), "{on_windows}");
    let mut translated = on_windows.replace(r"\\", "/").replace('\\', "/");
    for drive in ["Z:/", "z:/"] {
        translated = translated.replace(drive, "/");
    }
    translated = translated
        .replace("/WINDOWS", "/linux")
        .replace("/windows", "/linux");
    snapbox::assert_data_eq!(translated, snapbox::Data::text(on_linux).raw());
    let (linux, windows) = (contents(&project, "linux"), contents(&project, "windows"));
    assert_eq!(Vec::from_iter(windows.keys()), Vec::from_iter(linux.keys()));
    for (path, hash) in linux {
        assert_eq!(windows[&path], hash, "{path}");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn binaries_and_archives_that_are_in_use_are_replaced() {
    let project = project("gnu");
    let while_loaded = |command: &str| {
        project.sh(&format!(
            r#"{}; export WINEPATH=Z:$PWD/hip; rm -rf recorded input output; mkdir recorded; mkfifo input output
            {} 0 <input >output &
            exec 3>input 4<output; head -c 12 <&4
            {command}
            exec 3>&-; cat <&4; wait $!"#,
            windows_program(),
            LOAD.replace("TREE", "tree")
        ))
    };
    project.copy("fat", "tree");
    assert_has(
        &while_loaded("kpack pack tree --in-place"),
        "Split 2 binaries",
    );
    assert_runs_like_fat(&project, LOAD, "tree");
    while_loaded("kpack prune tree --in-place --targets gfx1100");
    project.sh(&format!(
        "{}; kpack pack tree --in-place; kpack verify tree --targets gfx1100",
        windows_program()
    ));
    project.ok("pack fat --output fresh");
    project.ok("prune fresh --in-place --targets gfx1100");
    assert_eq!(contents(&project, "tree"), contents(&project, "fresh"));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_gpus_are_those_that_hips_tool_names() {
    let project = project("gnu");
    let prune = format!(
        "{}; HIP_PATH=Z:$PWD/sdk kpack prune fat --output mine --targets local",
        windows_program()
    );
    let error = project.sh_fails(&format!("{prune} || exit 1"));
    assert_has(&error, "does not say which GPU it has");
    assert_has(&error, "name a GPU such as gfx1100");
    project.write("info.c", r#"int main(void) { __builtin_puts("Name:   AMD Radeon RX 7800 XT\ngcnArchName:    gfx1101"); }"#);
    project.sh(&format!(
        "mkdir -p sdk/bin; x86_64-w64-mingw32-gcc info.c -o sdk/bin/hipInfo.exe; {prune}"
    ));
    project.ok("prune fat --output named --targets gfx1101");
    assert_eq!(contents(&project, "mine"), contents(&project, "named"));
}
