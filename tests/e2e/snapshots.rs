//! The help, the summaries and the JSON, word for word. `SNAPSHOTS=overwrite` writes the files anew.

use crate::support::wheels::{DEMO, members, zip};
use crate::support::{Sandbox, assert_snapshot, output, repository, text};

/// Runs each of `lines` in turn, and compares all that they print with the file `name`.
fn check(sandbox: &Sandbox, name: &str, lines: &[&str]) {
    let mut transcript = String::new();
    for line in lines {
        let result = output(
            sandbox
                .kpack(line)
                .env("COLUMNS", "120")
                .env("ROCM_KPACK_SYSROOT", "machine"),
        );
        transcript += &format!(
            "$ kpack-build {line}\n{}{}",
            text(&result.stderr),
            text(&result.stdout)
        );
        transcript += &format!("[{}]\n\n", result.status);
    }
    let transcript = transcript.replace(&format!("{}/", sandbox.path("").display()), "");
    assert_snapshot(
        &transcript,
        &repository().join(format!("tests/snapshots/{name}.txt")),
    );
}

#[test]
fn help() {
    let commands = "pack split prune wheel verify inspect extract doctor unpack merge rocm init";
    let lines: Vec<_> = [""]
        .into_iter()
        .chain(commands.split(' '))
        .map(|it| format!("{it} --help").trim().to_owned())
        .collect();
    check(
        &Sandbox::new(),
        "help",
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

const COMMANDS: [&str; 10] = [
    "inspect fat/bin",
    "pack fat/bin/sample -o packed --targets gfx90a,gfx1100",
    "verify packed/sample --against fat/bin/sample --targets gfx90a",
    "doctor packed --gpu gfx90a gfx942",
    "extract packed -o code",
    "unpack packed -o unpacked",
    "prune fat -o pruned --targets gfx942",
    "split fat/bin -o one --targets gfx942",
    "split fat/bin -o two --targets gfx1201",
    "merge one two -o merged",
];

#[test]
fn summaries() {
    check(&Sandbox::with_sample(), "summaries", &COMMANDS);
}

#[test]
fn json() {
    let lines = COMMANDS.map(|it| format!("{it} --json"));
    check(
        &Sandbox::with_sample(),
        "json",
        &lines.each_ref().map(String::as_str),
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn wheels() {
    let sandbox = Sandbox::new();
    members(&sandbox, &["demo/libx.so"], &["gfx90a", "gfx1100"]);
    zip(&sandbox, "");
    let line = format!("wheel dist/{DEMO} -o split");
    check(&sandbox, "wheels", &[&line, &format!("{line} --json")]);
}

#[test]
fn errors() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("taken/include/sample.h", "the user's own");
    sandbox.write("bad.toml", "[archive]\ncompresion = 'zstd'");
    sandbox.ok("split fat -o parts");
    let lines = [
        "pack fat -o taken",
        "pack fat -o fat",
        "pack fat -o out --config bad.toml",
        "pack fat -o out --targets gxf90a",
        "pack fat -o out --targets gfx906 --strict",
        "prune fat -o out",
        "doctor fat",
        "verify parts/host",
    ];
    check(&sandbox, "errors", &lines);
}
