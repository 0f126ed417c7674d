//! The command line: exit codes, summaries, `inspect` and `extract`.

use crate::support::synthetic::{PAGE, bundle, bundle_for, ccob, code, words};
use crate::support::{LIBRARY, PROGRAM, Sandbox, assert_has, oracle, output, text};
use rmpv::Value;

#[test]
fn wrong_usage_exits_with_2_and_a_failure_with_1() {
    let sandbox = Sandbox::with_sample();
    for line in [
        "",
        "pack fat",
        "pack fat -o x --in-place",
        "split fat",
        "pack fat -o x --targets nope",
        "inspect fat -j 0",
    ] {
        assert_eq!(
            output(&mut sandbox.kpack(line)).status.code(),
            Some(2),
            "{line}"
        );
    }
    assert_has(
        &sandbox.fails("pack gone --output out"),
        "error: gone: No such file",
    );
}

#[test]
fn the_summary_has_the_sizes_of_the_report() {
    let sandbox = Sandbox::with_sample();
    let report = sandbox.json("pack fat --output packed");
    let total = |tree: &str| {
        let sizes = sandbox
            .files(tree)
            .into_iter()
            .map(|it| sandbox.path(tree).join(it).symlink_metadata().unwrap());
        sizes
            .filter(|it| it.is_file())
            .map(|it| it.len())
            .sum::<u64>()
    };
    assert_eq!(
        (&report["bytes_before"], &report["bytes_after"]),
        (&total("fat").into(), &total("packed").into())
    );
    assert_eq!(
        report["files"].as_array().unwrap().len(),
        sandbox.files("fat").len()
    );

    let result = output(&mut sandbox.kpack("pack fat --output packed"));
    let (summary, kb) = (text(&result.stdout), |tree| {
        format!("{:.1} kB", total(tree) as f64 / 1000.0)
    });
    assert_has(&summary, "Split 2 binaries");
    assert_has(
        &summary,
        &format!("Before: {}. After: {} in all", kb("fat"), kb("packed")),
    );
    assert_has(&summary, "host + gfx942");
    assert_eq!(text(&result.stderr), "");
    assert_eq!(sandbox.ok("pack fat --output packed --quiet"), "");
}

#[test]
fn a_dry_run_reports_the_same_and_writes_nothing() {
    let sandbox = Sandbox::with_sample();
    let before = sandbox.snapshot("");
    sandbox.ok("pack fat --in-place --dry-run");
    let mut report = sandbox.json("split fat --output out --dry-run");
    assert_eq!(sandbox.snapshot(""), before);
    report["dry_run"] = false.into();
    assert_eq!(report, sandbox.json("split fat --output out"));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_terminal_gets_a_progress_bar() {
    let sandbox = Sandbox::with_sample();
    let on_terminal = |flags: &str| {
        sandbox.shell(&format!("TERM=xterm script -qec 'stty cols 80 rows 24; {PROGRAM} pack fat -o out {flags}' /dev/null"))
    };
    assert_has(&on_terminal(""), " left");
    assert_eq!(on_terminal("--quiet"), "");
}

#[test]
fn inspect_shows_the_same_code_before_and_after() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    let sizes = |path: &str| {
        let targets = sandbox.json(&format!("inspect {path}"))["targets"]
            .as_object()
            .unwrap()
            .clone();
        targets
            .into_iter()
            .map(|(target, it)| (target, it["bytes"].as_u64().unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes("fat"), sizes("packed"));
    assert_eq!(sizes("fat")[0], sizes("packed/lib/kpack")[0]);
    let expected = oracle::bundles(&sandbox.path("fat/bin/sample")).remove(0);
    assert!(expected.iter().all(|(target, code)| {
        sizes("packed/bin/sample").contains(&(target.clone(), code.len() as u64))
    }));

    assert_has(&sandbox.ok("inspect fat"), "█");
    assert_has(
        &sandbox.ok("inspect packed/bin/sample"),
        "search path: ../lib/kpack/sample-",
    );
    assert_has(&sandbox.ok("inspect fat/include"), "No HIP device code");
}

#[test]
fn extract_gives_the_same_files_from_fat_and_split() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    sandbox.ok(&format!("extract fat/{LIBRARY} --output a"));
    sandbox.ok(&format!("extract packed/{LIBRARY} --output b"));
    assert_eq!(sandbox.snapshot("a"), sandbox.snapshot("b"));
    let bundles = oracle::bundles(&sandbox.path("fat").join(LIBRARY));
    assert_eq!(sandbox.files("a").len(), bundles.iter().flatten().count());
    assert!(
        sandbox.read("a/libsample.so.1.0.0.gfx90a-xnack+.hsaco")
            == *oracle::choose(&bundles[0], "gfx90a:xnack+").unwrap()
    );
}

#[test]
fn extract_takes_the_generic_code_of_a_target_and_replaces_no_other_file() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    sandbox.ok(&format!(
        "extract packed/{LIBRARY} --output c --targets gfx1100"
    ));
    assert_eq!(
        sandbox.files("c"),
        [
            "libsample.so.1.0.0.gfx1100.hsaco",
            "libsample.so.1.0.1.gfx11-generic.hsaco"
        ]
    );
    sandbox.write("c/libsample.so.1.0.0.gfx1100.hsaco", "edited");
    assert_has(
        &sandbox.fails(&format!("extract fat/{LIBRARY} --output c")),
        "would be replaced",
    );
}

#[test]
fn extract_fails_if_there_is_nothing_to_write() {
    let sandbox = Sandbox::with_sample();
    assert_has(
        &sandbox.fails("extract fat --output d --targets gfx906"),
        "no code for these targets",
    );
    assert_has(
        &sandbox.fails("extract fat/include --output d"),
        "no HIP device code",
    );
}

#[test]
fn standalone_bundles() {
    let sandbox = Sandbox::new();
    let spirv = bundle(
        &[
            ("hip-spirv64-amd-amdhsa--amdgcnspirv", code(1, 10)),
            ("hip-amdgcn-amd-amdhsa-gfx906", code(2, 10)),
        ],
        1,
    );
    sandbox.write(
        "k.co",
        [
            ccob(&bundle_for(&["gfx90a"], 0), 1, true),
            spirv,
            vec![0; PAGE],
        ]
        .concat(),
    );
    assert_has(&sandbox.ok("inspect k.co"), "standalone, 2 bundles");
    sandbox.ok("extract k.co --output out");
    assert_eq!(
        sandbox.files("out"),
        [
            "k.co.0.gfx90a.hsaco",
            "k.co.1.amdgcnspirv.spv",
            "k.co.1.gfx906.hsaco"
        ]
    );
    assert_eq!(sandbox.read("out/k.co.1.gfx906.hsaco"), code(2, 10));
}

/// Laid out as AMD's tools do it: frames without a checksum, names with and without an index, and
/// metadata that is absent or has other keys.
#[test]
fn archives_from_other_writers() {
    let map = |pairs: Vec<(&str, Value)>| {
        Value::Map(
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    };
    let entry = |ordinal: u32, mut more: Vec<(&str, Value)>| {
        more.extend([
            ("type", "hsaco".into()),
            ("ordinal", ordinal.into()),
            ("original_size", 300.into()),
        ]);
        map(vec![("gfx90a:xnack-", map(more))])
    };
    let frames = [0, 1].map(|seed| zstd::bulk::compress(&code(seed, 300), 3).unwrap());
    let framed = frames
        .iter()
        .flat_map(|it| [&(it.len() as u32).to_le_bytes()[..], it].concat());
    let area: Vec<u8> = 2u32.to_le_bytes().into_iter().chain(framed).collect();
    let metadata = ("metadata", map(vec![("source_prefix", "stage".into())]));
    let toc = map(vec![
        ("gfx_arches", vec![Value::from("gfx90a:xnack-")].into()),
        (
            "toc",
            map(vec![
                ("stage/lib/a.so#3", entry(1, vec![metadata])),
                ("../../b", entry(0, vec![])),
            ]),
        ),
        ("compression_scheme", "zstd-per-kernel".into()),
        ("zstd_offset", 64.into()),
        ("zstd_size", area.len().into()),
        ("future", vec![Value::Nil].into()),
    ]);
    let mut archive = [
        b"KPAK\x01\0\0\0".to_vec(),
        words(&[64 + area.len()]),
        vec![0; 48],
        area,
    ]
    .concat();
    rmpv::encode::write_value(&mut archive, &toc).unwrap();

    let sandbox = Sandbox::new();
    sandbox.write("x.kpack", archive);
    assert_eq!(
        sandbox.json("inspect x.kpack")["targets"]["gfx90a:xnack-"]["bytes"],
        600
    );
    sandbox.ok("extract x.kpack --output out/deep/er");
    assert_eq!(
        sandbox.files("out"),
        [
            "deep/er/_.._b.0.gfx90a-xnack-.hsaco",
            "deep/er/stage_lib_a.so.3.gfx90a-xnack-.hsaco"
        ]
    );
    assert_eq!(
        sandbox.read("out/deep/er/stage_lib_a.so.3.gfx90a-xnack-.hsaco"),
        code(1, 300)
    );
}

#[test]
fn verbose_gives_each_phase_and_the_reason_for_each_decision() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "exclude = ['bin']");
    let log = |line: &str| text(&output(&mut sandbox.kpack(line)).stderr);
    assert_eq!(log("pack fat --output out"), "");

    let packing = log("pack fat --output out --targets gfx90a --verbose");
    for phase in [
        "reading headers",
        "storing GPU code",
        "rewriting binaries",
        "publishing",
    ] {
        assert_has(&packing, &format!("{phase} took "));
    }
    assert_has(
        &packing,
        "bin/sample: stays fat, because `exclude` matches it",
    );
    assert_has(
        &packing,
        "include/sample.h: may be replaced, because an earlier run wrote it",
    );
    assert_has(
        &packing,
        "_gfx942.kpack: goes, because only an earlier run wrote it",
    );
    assert_has(
        &log("prune fat --output pruned --targets gfx90a --verbose"),
        &format!("{LIBRARY}: is pruned, because"),
    );
}
