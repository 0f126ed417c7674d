//! Packagers run their tools in chains. Whenever the fat binary still runs after one, ours must run
//! too, and hand HIP the same code.
//!
//! `CHAINS=10000` runs more of them than the default.

use crate::support::tools::{ZOO, is_aarch64, loader};
use crate::support::{Sandbox, output, text};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rayon::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};

const DEFAULT_CHAINS: usize = 300;
const LONGEST_CHAIN: usize = 4;

const CASES: [&str; 10] = [
    "bfd",
    "gold",
    "lld",
    "mold",
    "exported",
    "gcc",
    "aarch64",
    "relr",
    "one-segment",
    "tiny",
];

/// Each form's folder, and the command that makes it.
const FORMS: [(&str, &str); 4] = [
    ("split", "pack fat"),
    ("for-loader", "pack fat --assume-runtime"),
    ("pruned", "prune fat --targets gfx90a"),
    ("unpacked", "unpack split"),
];

/// Shell commands on the file `$F`. `$B` is the prefix of its machine's binutils.
const STRIPS: [&str; 10] = [
    "${B}strip $F",
    "${B}strip --strip-debug $F",
    "${B}strip --strip-unneeded -R .comment $F",
    "llvm-strip-22 $F",
    "eu-strip $F",
    "eu-strip -f $F.debug $F",
    "${B}objcopy $F",
    "${B}objcopy --only-keep-debug $F $F.debug; ${B}objcopy --add-gnu-debuglink=$F.debug $F",
    "llvm-objcopy-22 $F",
    "dwz $F",
];

const PATCHELF_EDITS: [&str; 10] = [
    "--set-soname libcase-0123abcd.so",
    "--set-rpath '$ORIGIN/../app.libs'",
    "--force-rpath --set-rpath /opt/a/search/path/that/is/longer/than/any/that/it/had/before",
    "--add-rpath /opt/more",
    "--remove-rpath",
    "--shrink-rpath",
    "--add-needed libdl.so.2",
    "--remove-needed libm.so.6",
    "--replace-needed libhip_stub.so libhip_stub-0123abcd.so",
    "--set-interpreter /./././././././././././././././$(patchelf-newest --print-interpreter $F)",
];

fn step() -> impl Strategy<Value = String> {
    let patchelf = prop::sample::select(&["patchelf", "patchelf-newest"]);
    let edit = prop::sample::select(&PATCHELF_EDITS);
    prop_oneof![
        2 => prop::sample::select(&STRIPS).prop_map(str::to_owned),
        3 => (patchelf, edit).prop_map(|(patchelf, edit)| format!("{patchelf} {edit} $F")),
    ]
}

/// What `binary` hands HIP for a gfx90a.
fn handed(binary: &Path) -> Result<String, String> {
    let result = output(loader(binary).env("STUB_HASHES", "gfx90a"));
    if result.status.success() && result.stderr.is_empty() {
        Ok(text(&result.stdout))
    } else {
        Err(format!("{} {}", result.status, text(&result.stderr)))
    }
}

/// Applies `steps` to a copy of `binary`, beside it. Gives what the copy hands HIP after each.
fn apply(
    sandbox: &Sandbox,
    binary: &Path,
    number: usize,
    steps: &[String],
) -> Vec<Result<String, String>> {
    let copy = binary
        .with_file_name(format!("copy{number}"))
        .with_extension(binary.extension().unwrap_or_default());
    fs::copy(binary, &copy).unwrap();
    let prefix = if is_aarch64(binary) {
        "aarch64-linux-gnu-"
    } else {
        ""
    };
    let mut results = Vec::new();
    for step in steps {
        let mut shell = sandbox.command("sh");
        shell.args(["-ec", step]).env("F", &copy).env("B", prefix);
        let result = output(&mut shell);
        assert_ne!(result.status.code(), Some(127), "missing tool: {step}");
        // binutils drop a section that patchelf 0.14 has put across two segments, and only warn. Whether the
        // binary then starts is luck.
        if !result.status.success() || text(&result.stderr).contains("not in segment") {
            results.push(Err(text(&result.stderr)));
            break;
        }
        results.push(handed(&copy));
    }
    fs::remove_file(copy).unwrap();
    results
}

struct Subject {
    /// The binary's path in each tree.
    path: PathBuf,
    /// What the fat binary hands HIP before any step, and what each form does.
    fat: String,
    forms: Vec<String>,
}

fn subjects(sandbox: &Sandbox) -> Vec<Subject> {
    fs::create_dir(sandbox.path("fat")).unwrap();
    for case in CASES {
        sandbox.copy(ZOO.join(case), &format!("fat/{case}"));
    }
    for (form, command) in FORMS {
        sandbox.ok(&format!("{command} --output {form}"));
    }
    let mut subjects = Vec::new();
    for path in sandbox.files("fat") {
        let fat = handed(&sandbox.path("fat").join(&path)).unwrap();
        let mut forms = Vec::new();
        for (form, _) in FORMS {
            let ours = handed(&sandbox.path(form).join(&path)).unwrap();
            // A runtime with the loader is handed the marker, which the stand-in checks. It
            // does not look into a compressed bundle.
            let is_comparable = form != "for-loader" && fat.contains("gfx90a");
            assert!(!is_comparable || ours == fat, "{form}/{path}: {ours}");
            forms.push(ours);
        }
        subjects.push(Subject {
            path: path.into(),
            fat,
            forms,
        });
    }
    subjects
}

/// Gives the chain's faults, or `None` if the fat binary survives no part of it.
fn try_chain(
    sandbox: &Sandbox,
    subject: &Subject,
    number: usize,
    steps: &[String],
) -> Option<Vec<String>> {
    let path = |form: &str| sandbox.path(form).join(&subject.path);
    let fat = apply(sandbox, &path("fat"), number, steps);
    let survives = |result: &Result<String, String>| result.as_ref() == Ok(&subject.fat);
    let steps = &steps[..=fat.iter().rposition(survives)?];
    let mut faults = Vec::new();
    for ((form, _), expected) in FORMS.iter().zip(&subject.forms) {
        let ours = apply(sandbox, &path(form), number, steps);
        for index in 0..steps.len() {
            // After a step that failed, its error stands for the rest.
            let result = &ours[index.min(ours.len() - 1)];
            if survives(&fat[index]) && result.as_ref() != Ok(expected) {
                let chain = steps[..=index].join("; ");
                let path = subject.path.display();
                faults.push(format!("{form}/{path}: {chain}: {result:?}"));
                break;
            }
        }
    }
    Some(faults)
}

#[test]
#[ignore = "needs tests/run.sh"]
fn what_the_fat_binary_survives_ours_does() {
    let count = std::env::var("CHAINS").map_or(DEFAULT_CHAINS, |it| it.parse().unwrap());
    let sandbox = Sandbox::new();
    let subjects = subjects(&sandbox);
    let strategy = (
        0..subjects.len(),
        prop::collection::vec(step(), LONGEST_CHAIN),
    );
    let mut runner = TestRunner::deterministic();
    let mut chains = Vec::new();
    for _ in 0..count {
        chains.push(strategy.new_tree(&mut runner).unwrap().current());
    }

    let tried: Vec<Vec<String>> = chains
        .par_iter()
        .enumerate()
        .filter_map(|(number, (subject, steps))| {
            try_chain(&sandbox, &subjects[*subject], number, steps)
        })
        .collect();
    assert!(tried.len() > count / 2, "only {} chains count", tried.len());
    let faults = tried.concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
