//! Real binaries of every shape. Each must serve the same code as before, run, and go on running
//! after whatever packagers do to it.

use crate::support::synthetic::{PAGE, bundle, bundle_for, ccob, code};
use crate::support::tools::{ZOO, handmade, is_aarch64, try_run};
use crate::support::{Sandbox, assert_has, oracle, outcome, output, run, text};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSection, elf};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const RPATH: &str =
    "--set-rpath '$ORIGIN/../a/much/longer/search/path/than/the/one/that/it/had/before' $F";

/// Shell commands on the file `$F`. `$B` is the prefix of its machine's binutils.
fn packaging_steps() -> Vec<String> {
    let mut steps: Vec<String> = [
        "${B}strip $F",
        "${B}strip --strip-debug $F",
        "llvm-strip-22 $F",
        "eu-strip $F",
        "eu-strip -f $F.debug $F",
        "dwz $F",
        "${B}objcopy --only-keep-debug $F $F.debug; ${B}strip $F; ${B}objcopy --add-gnu-debuglink=$F.debug $F",
    ]
    .map(str::to_owned)
    .into();
    for patchelf in ["patchelf", "patchelf-newest"] {
        steps.push(format!("{patchelf} {RPATH}"));
        steps.push(format!("${{B}}strip $F; {patchelf} {RPATH}"));
        steps.push(format!("{patchelf} {RPATH}; ${{B}}strip $F"));
    }
    steps
}

struct Packaged {
    registered: Result<String, String>,
    warnings: String,
    growth: i64,
}

/// Applies `step` to a copy of `binary`, beside it.
fn package(sandbox: &Sandbox, binary: &Path, step: &str) -> Packaged {
    let copy = binary
        .with_file_name("copy")
        .with_extension(binary.extension().unwrap_or_default());
    let prefix = if is_aarch64(binary) {
        "aarch64-linux-gnu-"
    } else {
        ""
    };
    let mut shell = sandbox.command("sh");
    let result = output(
        shell
            .args(["-ec", &format!("cp $0 $F; {step}")])
            .arg(binary)
            .env("F", &copy)
            .env("B", prefix),
    );
    assert_ne!(
        result.status.code(),
        Some(127),
        "a tool is missing: {}",
        text(&result.stderr)
    );
    let size = |path: &Path| fs::metadata(path).unwrap().len() as i64;
    let registered = if result.status.success() {
        try_run(&copy)
    } else {
        Err(text(&result.stderr))
    };
    let growth = size(&copy) - size(binary);
    run(sandbox
        .command("sh")
        .args(["-c", "rm -f $0 $0.debug"])
        .arg(&copy));
    Packaged {
        registered,
        warnings: text(&result.stderr),
        growth,
    }
}

/// Packs the tree `fat` of the sandbox with the resolver and without, and checks each of its binaries.
fn check(sandbox: &Sandbox, freed: bool) {
    check_one(sandbox, freed, true);
    check_one(sandbox, freed, false);
}

fn check_one(sandbox: &Sandbox, freed: bool, has_resolver: bool) {
    let flag = if has_resolver { "" } else { "--assume-runtime" };
    let report = sandbox.json(&format!("pack fat --output packed --strict {flag}"));
    sandbox.ok("verify packed --against fat");
    let files = report["files"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["outcome"] == "split");
    let files: Vec<_> = files.collect();
    assert!(!files.is_empty());
    for file in files {
        assert_eq!(file["freed"], freed, "{file}");
        let name = file["path"].as_str().unwrap();
        let (fat, split) = (
            sandbox.path("fat").join(name),
            sandbox.path("packed").join(name),
        );
        oracle::assert_same_code(&fat, &split);
        assert_same_layout(&fs::read(&fat).unwrap(), &fs::read(&split).unwrap(), freed);
        let registered = try_run(&split).unwrap();
        let original = try_run(&fat).unwrap();
        assert_eq!(registered.lines().count(), original.lines().count());
        let kind = if has_resolver { "fat" } else { "split" };
        assert!(
            registered.lines().all(|it| it.starts_with(kind)),
            "{registered}"
        );

        let mut faults = Vec::new();
        let mut survived = 0;
        for step in packaging_steps() {
            let before = package(sandbox, &fat, &step);
            // A step that breaks the original proves nothing.
            if before.registered.as_ref() != Ok(&original) {
                continue;
            }
            survived += 1;
            let after = package(sandbox, &split, &step);
            // A new segment starts on a page, so patchelf's padding differs.
            let padding = page_size(&fs::read(&fat).unwrap()) as i64;
            let allowed = if step.contains("patchelf") {
                before.growth.max(0) + padding
            } else {
                before.growth.max(0)
            };
            if after.registered.as_ref() != Ok(&registered) {
                faults.push(format!("{step}: {:?}", after.registered));
            } else if before.warnings.is_empty() && !after.warnings.is_empty() {
                faults.push(format!("{step}: warns {}", after.warnings));
            } else if after.growth > allowed {
                faults.push(format!(
                    "{step}: grows by {}, and the original by {}",
                    after.growth, before.growth
                ));
            }
        }
        assert!(faults.is_empty(), "{name}:\n{}", faults.join("\n"));
        assert!(
            survived >= 6,
            "the original of {name} survives only {survived} steps"
        );
    }
}

fn page_size(file: &[u8]) -> usize {
    ElfFile64::<LE>::parse(file)
        .unwrap()
        .elf_program_headers()
        .iter()
        .map(|it| it.p_align(LE))
        .max()
        .unwrap() as usize
}

fn assert_same_layout(fat: &[u8], split: &[u8], freed: bool) {
    let (old, new) = (
        ElfFile64::<LE>::parse(fat).unwrap(),
        ElfFile64::<LE>::parse(split).unwrap(),
    );
    assert_eq!(old.build_id().unwrap(), new.build_id().unwrap());
    for (was, is) in old.sections().zip(new.sections()) {
        match was.name().unwrap() {
            ".hip_fatbin" => {
                assert_eq!(
                    (is.name().unwrap(), is.address()),
                    (".rocm_kpack_ref", was.address())
                )
            }
            name @ (".text" | ".rodata" | ".eh_frame" | ".data" | ".bss" | ".debug_info") => {
                assert_eq!(
                    (is.name().unwrap(), is.address(), is.data()),
                    (name, was.address(), was.data())
                );
            }
            name => assert_eq!(is.name().unwrap(), name),
        }
    }
    let bundles = oracle::section(fat, ".hip_fatbin");
    assert!(
        !text(split).contains(&text(&fat[bundles.start..][..32])),
        "a bundle is left"
    );
    let resolver = new
        .section_by_name(".kpack_resolver")
        .map_or(0, |it| it.size() as usize + PAGE);
    let page = page_size(split);
    assert!(
        !freed || split.len() + bundles.len() <= fat.len() + page + 2 * PAGE + resolver,
        "too little is freed"
    );

    // Old kernels take AT_PHDR for the first segment's base plus the table's file offset.
    let of_type = |p_type| {
        new.elf_program_headers()
            .iter()
            .filter(move |it| it.p_type(LE) == p_type)
    };
    let first = of_type(elf::PT_LOAD).next().unwrap();
    if freed {
        assert_eq!(new.elf_header().e_phoff(LE), 64);
        assert!(
            of_type(elf::PT_PHDR)
                .all(|it| it.p_vaddr(LE) == first.p_vaddr(LE) - first.p_offset(LE) + 64)
        );
    }
    // Core dumps keep only the first page.
    let note_end = |file| oracle::section(file, ".note.gnu.build-id").end;
    assert!(old.build_id().unwrap().is_none() || note_end(fat) > PAGE || note_end(split) <= PAGE);
}

macro_rules! cases {
    ($($(#[$doc:meta])* $test:ident: $tree:literal, $freed:literal;)*) => {$(
        $(#[$doc])*
        #[test]
        #[ignore = "needs tests/run.sh"]
        fn $test() {
            check(&Sandbox::with(&ZOO.join($tree)), $freed);
        }
    )*};
}

cases! {
    /// A library, a PIE and a fixed-address program from each linker.
    bfd: "bfd", true;
    gold: "gold", true;
    lld: "lld", true;
    mold: "mold", true;
    /// A large `.dynsym` is in the way of the program headers.
    exported: "exported", true;
    sysv_hash: "sysv-hash", true;

    /// The pointer's addend is stored in place.
    relr: "relr", true;
    emit_relocs: "emit-relocs", true;
    /// Translation units differ in targets and features.
    uneven_targets: "uneven-targets", true;
    /// One unit is native and one generic.
    generic: "generic", true;
    generic_features: "generic-features", true;
    /// Two wrappers share one bundle, through a symbol.
    rdc: "rdc", true;
    /// The wrappers point at bundles 1, 1 and 0.
    rdc_mixed: "rdc-mixed", true;
    rdc_new_driver: "rdc-new-driver", true;
    /// There is padding between the wrappers.
    asan: "asan", true;
    magic_in_payload: "magic-in-payload", true;
    debug_file: "debug-file", true;
    aarch64: "aarch64", true;
    links: "links", true;
    one_segment: "one-segment", true;
    pages_64k: "pages-64k", true;
    /// patchelf has edited the input.
    patched: "patched", true;
    patched_newest: "patched-newest", true;

    /// Compressed bundles of versions 2 and 3 lie beside a plain one.
    compressed: "compressed", true;
    /// The section is smaller than a page.
    tiny: "tiny", false;
}

/// Checks that the tree `fat` stays fat for `cause`, and splits for a runtime with kpack.
fn check_without_resolver(sandbox: &Sandbox, freed: bool, cause: &str) {
    assert_has(
        &sandbox.ok("pack fat --output packed"),
        &format!("it cannot take the resolver: {cause}"),
    );
    check_one(sandbox, freed, false);
}

/// Code finds what is in the way by address, so nothing can move.
#[test]
#[ignore = "needs tests/run.sh"]
fn linked_statically() {
    check_without_resolver(
        &Sandbox::with(&ZOO.join("static")),
        false,
        "it is linked statically",
    );
}

/// patchelf 0.14 has put `.dynamic`, which code finds by address, in the way.
#[test]
#[ignore = "needs tests/run.sh"]
fn patched_fixed() {
    check_without_resolver(
        &Sandbox::with(&ZOO.join("patched-fixed")),
        false,
        "it has no room",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn section_ends_at_a_page_edge_or_one_byte_off() {
    let sandbox = Sandbox::new();
    for size in [4 * PAGE - 1, 4 * PAGE, 4 * PAGE + 1] {
        let bundle = bundle(&[("gfx90a", code(size, size - PAGE))], PAGE);
        handmade(
            &sandbox,
            &format!("fat/lib/lib{size}.so"),
            &bundle,
            "-shared -fPIC",
        );
        handmade(
            &sandbox,
            &format!("fat/bin/fixed{size}"),
            &bundle,
            "-no-pie -rdynamic -fuse-ld=bfd",
        );
    }
    check(&sandbox, true);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn old_compressed_bundles() {
    let sandbox = Sandbox::new();
    for (version, zlib) in [(1, false), (1, true), (2, true), (3, true)] {
        let bundle = bundle(
            &[("gfx90a", code(1, 30_000)), ("gfx1100", code(2, 30_000))],
            PAGE,
        );
        handmade(
            &sandbox,
            &format!("fat/lib/lib{version}{zlib}.so"),
            &ccob(&bundle, version, zlib),
            "-shared -fPIC",
        );
    }
    check(&sandbox, true);
    // A HIP that gets zlib may lack zstd.
    sandbox.ok("pack fat --output forms");
    for archive in sandbox.archives("forms") {
        let is_compressed =
            memchr::memmem::find(&sandbox.read(format!("forms/{archive}")), b"CCOB").is_some();
        assert_eq!(is_compressed, archive.contains("false"), "{archive}");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn bundles_last_in_their_segment_or_before_bss() {
    let (sandbox, bundle) = (Sandbox::new(), bundle_for(&["gfx90a", "gfx1100"], 0));
    handmade(
        &sandbox,
        "fat/lib/liblast.so",
        &bundle,
        "-shared -fPIC -nostartfiles -fno-asynchronous-unwind-tables",
    );
    check(&sandbox, true);
    let sandbox = Sandbox::new();
    handmade(
        &sandbox,
        "fat/bin/writable",
        &bundle,
        "-DFLAGS=\"aw\" -fuse-ld=bfd",
    );
    check(&sandbox, true);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn bundles_under_relro_are_zeroed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "relro.ld",
        "SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT BEFORE .dynamic;",
    );
    let flags = "-shared -fPIC -DFLAGS=\"aw\" -fuse-ld=bfd -Wl,-z,relro,-T,relro.ld";
    handmade(
        &sandbox,
        "fat/lib/librelro.so",
        &bundle_for(&["gfx90a", "gfx1100"], 0),
        flags,
    );
    check(&sandbox, false);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_fat_library_does_not_bind_to_the_marker() {
    let sandbox = Sandbox::new();
    handmade(
        &sandbox,
        "fat/lib/libone.so",
        &bundle_for(&["gfx90a"], 0),
        "-shared -fPIC -DEXPORTED",
    );
    handmade(
        &sandbox,
        "libtwo.so",
        &bundle_for(&["gfx90a"], 1),
        "-shared -fPIC -DEXPORTED",
    );
    sandbox.ok("pack fat --output packed --assume-runtime");
    let mut load = sandbox.command(ZOO.join("obj/load"));
    load.args(["packed/lib/libone.so", "./libtwo.so"])
        .env("LD_LIBRARY_PATH", ZOO.join("obj"));
    assert_eq!(run(&mut load), "split 0\nfat 0\n");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn wrappers_hold_the_position_of_their_bundle() {
    let sandbox = Sandbox::with(&ZOO.join("rdc-mixed"));
    sandbox.ok("pack fat --output packed");
    let wrappers = oracle::wrappers(&sandbox.read("packed/lib/libcase.so"));
    assert_eq!(
        wrappers.iter().map(|it| it.index).collect::<Vec<_>>(),
        [1, 1, 0]
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_debug_file_is_copied_and_still_fits() {
    let sandbox = Sandbox::with(&ZOO.join("debug-file"));
    sandbox.shell(
        "cd fat/lib; strip libcase.so; objcopy --add-gnu-debuglink=libcase.so.debug libcase.so",
    );
    let report = sandbox.json("pack fat --output packed");
    assert_eq!(
        outcome(&report, "lib/libcase.so.debug")["outcome"],
        "copied"
    );
    assert_eq!(
        sandbox.read("packed/lib/libcase.so.debug"),
        sandbox.read("fat/lib/libcase.so.debug")
    );
    let ask = |tree: &str| {
        sandbox.shell(&format!(
            "gdb -nx -batch -ex 'info line check_host' {tree}/lib/libcase.so"
        ))
    };
    assert_has(&ask("packed"), "main.cpp");
    assert_eq!(ask("packed"), ask("fat"));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn links_stay_links() {
    let sandbox = Sandbox::with(&ZOO.join("links"));
    sandbox.ok("pack fat --output packed");
    let inode = |path| fs::metadata(sandbox.path(path)).unwrap().ino();
    assert_eq!(
        inode("packed/lib/libcase.so"),
        inode("packed/deep/er/hard.so")
    );
    assert_eq!(sandbox.archives("packed").len(), 2);
    sandbox.assert_same_code("packed", "lib64/libcase.so.1");
    let (before, after) = (sandbox.snapshot("fat"), sandbox.snapshot("packed"));
    for path in ["empty", "lib64", "lib/dangling", "lib/libcase.so.1"] {
        assert_eq!(before[path], after[path]);
    }
}

/// The other tests trust the oracle's reader.
#[test]
#[ignore = "needs tests/run.sh"]
fn the_oracle_agrees_with_clangs_bundler() {
    let sandbox = Sandbox::new();
    for object in ["x.o", "g.o", "z2.o", "z3.o"] {
        let file = fs::read(ZOO.join("obj").join(object)).unwrap();
        let bytes = &file[oracle::section(&file, ".hip_fatbin")];
        sandbox.write("bundle", bytes);
        let bundler = "clang-offload-bundler-22 --type=o --input=bundle";
        let entries = oracle::unbundle(bytes);
        assert_eq!(
            sandbox
                .shell(&format!("{bundler} --list"))
                .matches("amdgcn")
                .count(),
            entries.len()
        );
        for (target, code) in entries {
            sandbox.shell(&format!(
                "{bundler} --unbundle --targets=hipv4-amdgcn-amd-amdhsa--{target} --output=code"
            ));
            assert!(sandbox.read("code") == code, "{object} {target}");
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_sample_tree_matches_its_sources_and_runs_when_split() {
    let sandbox = Sandbox::with_sample();
    sandbox.copy(crate::support::repository().join("tests/sample"), "sample");
    sandbox.copy(crate::support::repository().join("tests/zoo"), "zoo");
    sandbox.shell("sample/build.sh");
    let shape = |tree: &str| {
        let targets = sandbox.json(&format!("inspect {tree}"))["targets"]
            .as_object()
            .unwrap()
            .clone();
        (
            sandbox.files(tree),
            targets
                .into_iter()
                .map(|(name, it)| (name, it["objects"].clone()))
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(shape("sample/tree"), shape("fat"));

    sandbox.ok("pack fat --output packed");
    fs::copy(
        ZOO.join("obj/libhip_stub.so"),
        sandbox.path("libamdhip64.so.7"),
    )
    .unwrap();
    assert_eq!(
        sandbox.shell("LD_LIBRARY_PATH=. packed/bin/sample"),
        "fat 0\nfat 0\nfat 0\nsample 1\n"
    );
}
