//! Damaged and absurd input gets one line and exit code 1, under a cap on memory.

use crate::support::synthetic::{PAGE, bundle, bundle_for, ccob, code, library, words};
use crate::support::tools::ZOO;
use crate::support::{LIBRARY, PROGRAM, Sandbox, assert_has, oracle, outcome, output, text};
use std::io::{self, Read};
use std::process::Output;

fn capped(sandbox: &Sandbox, line: &str) -> Output {
    let mut shell = sandbox.command("sh");
    output(
        shell
            .args([
                "-c",
                &format!("ulimit -v 600000; exec {PROGRAM} --jobs 2 {line}"),
            ])
            .env("MALLOC_ARENA_MAX", "1"),
    )
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, file: &str, cause: &str) {
    let result = capped(sandbox, line);
    let error = text(&result.stderr);
    assert_eq!(
        (result.status.code(), error.lines().count()),
        (Some(1), 1),
        "{line}: {error}"
    );
    assert_has(&error, &format!("{file}: "));
    assert_has(&error, cause);
}

fn with(mut bytes: Vec<u8>, at: usize, value: usize) -> Vec<u8> {
    bytes[at..at + 8].copy_from_slice(&words(&[value]));
    bytes
}

/// A compressed bundle of one object of zeros, that says it decodes to `declared` bytes.
fn bomb(size: usize, declared: usize) -> Vec<u8> {
    let header = with(
        bundle(&[("gfx90a", vec![1])], PAGE),
        32 + 24 + 30 + 8,
        size.min(declared - PAGE),
    );
    let plain = header[..PAGE].chain(io::repeat(0).take(size as u64));
    let stream = zstd::encode_all(io::BufReader::with_capacity(1 << 20, plain), -5).unwrap();
    [
        b"CCOB\x03\0\x01\0".to_vec(),
        words(&[32 + stream.len(), declared, 0]),
        stream,
    ]
    .concat()
}

#[test]
fn damaged_bundles() {
    let plain = || bundle_for(&["gfx90a", "gfx942"], 0);
    let entry = 32 + 24 + 30;
    let mut flipped = ccob(&plain(), 2, true);
    flipped[900] ^= 0xff;
    let many: Vec<String> = (0..300).map(|number| format!("gfx{number}")).collect();
    let wordy = ccob(
        &bundle(&vec![("x".repeat(1000).as_str(), vec![]); 4000], 1),
        3,
        false,
    );
    let cases = [
        (with(plain(), 24, 1 << 50), "entries; the limit is 4096"),
        (with(plain(), entry + 16, 1 << 40), "an entry ID of"),
        (with(plain(), entry + 8, 17 << 30), "the limit is 16 GiB"),
        (with(plain(), entry + 8, 1 << 30), "runs past the end"),
        (with(plain(), entry, usize::MAX), "runs past the end"),
        (with(plain(), entry, 8), "overlaps"),
        (with(plain(), entry + 8, 9000), "overlaps"),
        (
            with(ccob(&plain(), 3, false), 8, 1 << 40),
            "compressed size does not fit",
        ),
        (
            with(ccob(&plain(), 3, false), 16, 1 << 60),
            "the limit is 256 GiB",
        ),
        (
            with(ccob(&plain(), 3, false), 16, 1 << 30),
            "does not decode to the size",
        ),
        (
            with(ccob(&plain(), 3, false), 0, 0x1_0009_424f_4343),
            "version 9",
        ),
        (ccob(&code(0, 9000), 3, false), "not a bundle"),
        (flipped, "bundle at offset 0x1000"),
        (bomb(1 << 30, 2 * PAGE), "does not decode to the size"),
        (bomb(1 << 30, (1 << 30) + PAGE), "not enough memory"),
        (wordy.repeat(20), "headers pass the limit"),
        (
            bundle(
                &many
                    .iter()
                    .map(|it| (it.as_str(), vec![1]))
                    .collect::<Vec<_>>(),
                1,
            ),
            "more than 256 processors",
        ),
        (
            bundle_for(&["gfx90a:a+:b+:c+:d+:e+"], 0),
            "more than 4 features",
        ),
    ];
    for (bytes, cause) in cases {
        let sandbox = Sandbox::new();
        // Room for a marker, so that no case stays fat for its size.
        let bytes = [bytes, vec![0; PAGE]].concat();
        let is_many = cause.contains("headers pass");
        sandbox.write("fat/libx.so", library(&[bytes]));
        let before = sandbox.snapshot("fat");
        assert_refused(&sandbox, "pack fat --in-place", "libx.so", cause);
        assert_eq!(sandbox.snapshot("fat"), before);
        if is_many {
            assert_refused(&sandbox, "inspect fat", "libx.so", cause);
        }
    }
}

#[test]
fn damaged_elf_headers() {
    let whole = library(&[bundle_for(&["gfx90a"], 0)]);
    let (sections, wrapper) = (
        oracle::number(&whole, 40, 8),
        oracle::section(&whole, ".hipFatBinSegment").start,
    );
    let cases = [
        (40, usize::MAX - 9, "truncated or damaged"),
        (56, 0x3_ffff_0040_ffff, "truncated or damaged"),
        (64 + 32, 1 << 40, "segment 0 lies outside"),
        (sections + 64 + 32, 1 << 62, "section 1 lies outside"),
        (sections + 64 + 24, 0, "overlaps"),
        (sections + 128 + 24, PAGE, "overlaps"),
        (sections + 64 + 16, 7, "is in no loaded segment"),
        (sections + 128 + 32, 16, "cut short"),
        (wrapper, 0x2_4849_5046, "wrapper at offset"),
        (wrapper + 8, PAGE + 8, "where no bundle starts"),
    ];
    for (at, value, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("fat/libx.so", with(whole.clone(), at, value));
        for line in [
            "pack fat --output out",
            "inspect fat/libx.so",
            "extract fat --output out",
        ] {
            assert_refused(&sandbox, line, "libx.so", cause);
        }
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn truncated_real_binaries() {
    for path in [
        "bfd/bin/pie",
        "compressed/lib/libcase.so",
        "windows/bin/case.dll",
    ] {
        let (sandbox, whole) = (Sandbox::new(), std::fs::read(ZOO.join(path)).unwrap());
        // Before the first HIP name, nothing shows that it was fat.
        for length in (PAGE + PAGE..whole.len())
            .step_by(7919)
            .chain([whole.len() - 1])
        {
            sandbox.write("fat/cut", &whole[..length]);
            assert_refused(
                &sandbox,
                "pack fat --output out",
                "fat/cut",
                "truncated or damaged",
            );
        }
    }
}

#[test]
fn damaged_archives() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed --assume-runtime");
    let whole = sandbox.read(format!("packed/{}", sandbox.archives("packed")[0]));
    let toc = oracle::number(&whole, 8, 8);
    let cases = [
        (whole[..10].to_vec(), "not a kpack archive"),
        (whole[..toc].to_vec(), "truncated"),
        (
            whole[..whole.len() - 3].to_vec(),
            "table of contents is damaged",
        ),
        (
            [&whole[..toc], b"\xdf\xff\xff\xff\xff\xdb\xff\xff\xff\xff"].concat(),
            "table of contents is damaged",
        ),
        (
            [&whole[..toc], b"\x81\xa1x", &[0x91; 100_000]].concat(),
            "table of contents is damaged",
        ),
        (with(whole.clone(), 0, 0x2_4b41_504b), "version 2"),
        (with(whole.clone(), 64, 0xffff_ffff), "or are too many"),
        (with(whole.clone(), 64, 0x7fff_ffff_0000_0001), "do not fit"),
        (with(whole.clone(), 200, 0), "object 0 is damaged"),
    ];
    for (bytes, cause) in cases {
        sandbox.write("x.kpack", bytes);
        assert_refused(&sandbox, "extract x.kpack --output out", "x.kpack", cause);
        assert_refused(&sandbox, "verify x.kpack", "x.kpack", cause);
    }
}

#[test]
fn a_marker_leads_no_write_out_of_the_output() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell(
        "$KPACK pack fat --output deep/packed; mkdir outside; mv deep/packed/lib/kpack outside/k",
    );
    let mut binary = sandbox.read(format!("deep/packed/{LIBRARY}"));
    let at = oracle::section(&binary, ".rocm_kpack_ref").start;
    let name = sandbox
        .archives("outside")
        .remove(0)
        .replace("gfx1030", "@GFXARCH@");
    let marker = kpack_build::Marker {
        search_paths: vec![format!("../../../outside/{name}")],
        kernel_name: "../\n".into(),
        ..Default::default()
    };
    binary[at..][..marker.to_bytes().len()].copy_from_slice(&marker.to_bytes());
    sandbox.write(format!("deep/packed/{LIBRARY}"), binary);

    let before = sandbox.snapshot("");
    let report = sandbox.json("split deep/packed --output out/a/b");
    assert_eq!(outcome(&report, LIBRARY)["archives"], 0);
    sandbox.ok("pack deep/packed --in-place");
    assert_has(
        &sandbox.ok(&format!("inspect deep/packed/{LIBRARY}")),
        "kernel_name: ../\\n\n",
    );
    sandbox.shell("rm -r out/a/b; rmdir out/a out");
    assert_eq!(sandbox.snapshot(""), before);
}

#[test]
fn a_name_never_starts_a_line_of_its_own() {
    let sandbox = Sandbox::new();
    let id = "openmp\ncargo::rustc-link-lib=evil";
    sandbox.write(
        "fat/a\ncargo::warning=b.so",
        library(&[bundle(&[(id, code(0, 900))], PAGE)]),
    );
    for line in [
        "pack fat --output out",
        "pack fat --output out --strict",
        "inspect fat",
        "extract fat --output code",
    ] {
        let result = output(&mut sandbox.kpack(line));
        let printed = text(&[result.stdout, result.stderr].concat());
        assert!(
            printed.contains("cargo") && !printed.contains("\ncargo"),
            "{printed}"
        );
    }
}

#[test]
fn fifos_and_sockets_are_never_opened() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("mkfifo fat/pipe fat/lib/libamdhip64.so.7; ln -s /dev/zero fat/zero");
    let _socket = std::os::unix::net::UnixListener::bind(sandbox.path("fat/socket")).unwrap();
    assert_has(&sandbox.ok("pack fat --output packed"), "Not copied (3)");
    assert!(!sandbox.path("packed/pipe").exists() && sandbox.path("packed/zero").is_symlink());
    sandbox.ok("verify packed --against fat");
    assert_refused(
        &sandbox,
        "inspect fat/pipe",
        "fat/pipe",
        "not a regular file",
    );
    assert_refused(
        &sandbox,
        "pack fat/zero --output out",
        "fat/zero",
        "not a regular file",
    );
    sandbox.ok("pack fat --in-place");
    assert_eq!(sandbox.snapshot("fat")["pipe"], "special");
}
