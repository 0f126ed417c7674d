//! PE programs and DLLs.

mod cmake;
mod program;
mod resolver;

use crate::support::tools::ZOO;
use crate::support::{Sandbox, assert_has, oracle, outcome, run};
use oracle::number;
use std::process::Command;

const BINARIES: [&str; 3] = ["bin/case.dll", "bin/compressed.dll", "bin/program.exe"];

fn zoo() -> Sandbox {
    let sandbox = Sandbox::with(&ZOO.join("windows"));
    sandbox.shell("rm -f fat/bin/*.lib");
    sandbox
}

/// Shell code that gets Wine ready. Its own processes must not keep the caller's pipes open. Addresses are not
/// randomised, because Debian's Wine fails to start when its heap lands on the fixed address of Windows' shared data.
pub const WINE: &str = concat!(
    "export WINEDEBUG=-all LC_ALL=C.UTF-8 WINEPREFIX=",
    env!("CARGO_TARGET_TMPDIR"),
    "/wine; mkdir -p $WINEPREFIX
    wine() { setarch -R wine \"$@\"; }; winepath() { setarch -R winepath \"$@\"; }
    flock --close $WINEPREFIX setarch -R sh -c 'wineserver -p20; wine cmd /c exit' </dev/null >/dev/null 2>&1"
);

/// The wrappers that the program, and then the rebased DLLs, register under Wine.
pub fn run_under_wine(sandbox: &Sandbox, tree: &str) -> String {
    let helpers = ZOO.join("obj/windows");
    sandbox.shell(&format!(
        "{WINE}; rm -rf run; cp -r {tree} run; cp {0}/load.exe {0}/amdhip64_7.dll run/bin; cd run/bin
        wine program.exe; wine load.exe",
        helpers.display()
    ))
}

#[test]
#[ignore = "needs tests/run.sh"]
fn split_binaries_serve_the_same_code() {
    let sandbox = zoo();
    sandbox.shell("printf 'an installer odd tail' >>fat/bin/program.exe");
    let report = sandbox.json("split fat --output out --strict --assume-runtime");
    sandbox.shell("mkdir packed; for it in out/*; do cp -a $it/. packed; done; $KPACK verify packed --against fat");
    for binary in BINARIES {
        sandbox.assert_same_code("packed", binary);
        let (fat, split) = (
            sandbox.read(format!("fat/{binary}")),
            sandbox.read(format!("packed/{binary}")),
        );
        assert_eq!(outcome(&report, binary)["freed"], true);
        assert!(split.len() + oracle::section(&fat, ".hip_fat").len() < fat.len() + 2560);
        for section in [".text", ".reloc", ".pdata"] {
            assert!(fat[oracle::section(&fat, section)] == split[oracle::section(&split, section)]);
        }
        sandbox.ok(&format!("extract fat/{binary} --output a"));
        sandbox.ok(&format!("extract packed/{binary} --output b"));
    }
    assert_eq!(sandbox.snapshot("a"), sandbox.snapshot("b"));
    assert!(
        sandbox
            .read("packed/bin/program.exe")
            .ends_with(b"an installer odd tail")
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn split_binaries_run_under_wine() {
    let sandbox = zoo();
    sandbox.ok("pack fat --output resolved --strict");
    assert_eq!(run_under_wine(&sandbox, "fat"), "fat 0\n".repeat(7));
    assert_eq!(run_under_wine(&sandbox, "resolved"), "fat 0\n".repeat(7));
    sandbox.ok("pack fat --output packed --assume-runtime");
    assert_eq!(
        run_under_wine(&sandbox, "packed"),
        "split 0\nsplit 1\nsplit 2\nsplit 0\nsplit 1\nsplit 0\nsplit 1\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn packing_split_binaries_again_changes_nothing() {
    let sandbox = zoo();
    sandbox.ok("pack fat --output packed");
    let before = sandbox.snapshot("packed");
    sandbox.ok("pack packed --in-place");
    assert_eq!(sandbox.snapshot("packed"), before);
}

/// Moves the record that the debug directory points at to the file's end, where old linkers put it.
fn move_debug_record(file: &mut Vec<u8>) -> Vec<u8> {
    let record = file.windows(4).position(|it| it == b"RSDS").unwrap();
    let pointer = file
        .windows(4)
        .position(|it| it == (record as u32).to_le_bytes())
        .unwrap();
    let (end, bytes) = (
        file.len() as u32,
        file[record..][..number(file, pointer - 8, 4)].to_vec(),
    );
    file[pointer - 4..pointer + 4].copy_from_slice(&[[0; 4], end.to_le_bytes()].concat());
    file.extend(&bytes);
    [(pointer as u64).to_le_bytes().to_vec(), bytes].concat()
}

#[test]
#[ignore = "needs tests/run.sh"]
fn checksums_debug_directories_and_symbols_stay_right() {
    let sandbox = zoo();
    let mut dll = sandbox.read("fat/bin/compressed.dll");
    let moved = move_debug_record(&mut dll);
    sandbox.write("fat/bin/compressed.dll", dll);
    sandbox.shell("printf odd >>fat/bin/program.exe");
    sandbox.ok("pack fat --output packed");

    let dll = sandbox.read("packed/bin/compressed.dll");
    assert!(dll[number(&dll, number(&moved, 0, 8), 4)..] == moved[8..]);
    let symbols = |tree: &str| sandbox.shell(&format!("llvm-nm-22 {tree}/bin/compressed.dll"));
    assert_has(&symbols("packed"), "kernel_z");
    assert_eq!(symbols("packed"), symbols("fat"));
    for binary in BINARIES {
        let mut file = sandbox.read(format!("packed/{binary}"));
        let (field, size) = (number(&file, 0x3c, 4) + 88, file.len());
        let stored = number(&file, field, 4);
        file[field..field + 4].fill(0);
        let sum = file
            .chunks(2)
            .fold(0, |sum, word| (sum + number(word, 0, word.len())) % 0xffff);
        assert_eq!(
            stored,
            if binary == "bin/case.dll" {
                0
            } else {
                sum + size
            },
            "{binary}"
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_signed_file_stays_whole_and_a_split_one_can_be_signed() {
    let sandbox = zoo();
    sandbox.shell(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate",
    );
    let sign = "osslsigncode sign -certs certificate -key key";
    sandbox.shell(&format!(
        "{sign} -in fat/bin/case.dll -out fat/bin/signed.dll"
    ));
    assert_has(
        &sandbox.ok("pack fat --output packed"),
        "it is signed; sign it after packing",
    );
    assert_eq!(
        sandbox.read("packed/bin/signed.dll"),
        sandbox.read("fat/bin/signed.dll")
    );
    assert_has(
        &sandbox.fails("pack fat --output strict --strict"),
        "signed.dll",
    );

    sandbox.shell(&format!(
        "{sign} -in packed/bin/case.dll -out later; mv later packed/bin/case.dll"
    ));
    sandbox.ok("verify packed --against fat");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn another_reference_keeps_it_fat() {
    let sandbox = zoo();
    let dll = sandbox.read("fat/bin/case.dll");
    let (wrapper, constructors) = (
        oracle::section(&dll, ".hipFatB").start,
        oracle::section(&dll, ".CRT").start,
    );
    let mut referring = dll.clone();
    referring.copy_within(wrapper + 8..wrapper + 16, constructors + 8);
    sandbox.write("fat/bin/case.dll", referring);
    assert_eq!(
        outcome(&sandbox.json("pack fat --output one"), "bin/case.dll")["reason"],
        "other-reference"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_real_dlls_of_bitsandbytes() {
    let wheel = crate::support::tools::wheel("bitsandbytes==0.51.0", "win_amd64");
    let sandbox = Sandbox::new();
    run(Command::new("unzip")
        .arg("-q")
        .arg(wheel)
        .args(["*rocm*", "*cuda130*", "-d"])
        .arg(sandbox.path("fat")));
    assert_has(
        &sandbox.ok("pack fat --output packed --strict --assume-runtime"),
        "Split 3 binaries",
    );
    sandbox.ok("verify packed --against fat");
    let dll = "bitsandbytes/libbitsandbytes_rocm715.dll";
    oracle::assert_same_code_on(
        &sandbox.path("fat").join(dll),
        &sandbox.path("packed").join(dll),
        |it| !it.contains(':'),
    );
    let exports = |tree: &str| {
        sandbox.shell(&format!("llvm-readobj-22 --coff-exports --coff-imports --coff-basereloc {tree}/{dll} | tail -n +3"))
    };
    assert_eq!(exports("packed"), exports("fat"));
}
