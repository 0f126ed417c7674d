//! The library, as a Rust program uses it.

use crate::support::wheels::{DEMO, members, zip};
use crate::support::{LIBRARY, Sandbox, oracle};
use kpack_build::{
    CodeFile, Compression, Config, ErrorKind, Format, Outcome, Packer, ProblemKind, Status,
    TargetId,
};
use std::sync::{Arc, Mutex};

#[test]
fn one_file_from_fat_to_split() {
    let sandbox = Sandbox::with_sample();
    let path = sandbox.path("fat").join(LIBRARY);
    let contents = |file: &CodeFile| {
        let objects = file.code_objects().unwrap().into_iter();
        let mut all: Vec<_> = objects
            .map(|it| (it.bundle, it.target.to_string(), file.read(&it).unwrap()))
            .collect();
        all.sort();
        all
    };
    let fat = CodeFile::open(&path).unwrap();
    assert_eq!(
        (fat.format(), fat.is_fat(), fat.marker(), fat.obstacle()),
        (Format::Elf, true, None, None)
    );
    let bundles = (0..).zip(oracle::bundles(&path));
    let mut expected: Vec<_> = bundles
        .flat_map(|(at, it)| it.into_iter().map(move |(target, code)| (at, target, code)))
        .collect();
    expected.sort();
    assert!(contents(&fat) == expected);

    let progress = Arc::new(Mutex::new(Vec::new()));
    let seen = progress.clone();
    let mut packer = Packer::new(Config::default());
    packer
        .jobs(1)
        .on_progress(move |done, total| seen.lock().unwrap().push((done, total)));
    let report = packer.pack(&path, sandbox.path("out")).unwrap();
    assert_eq!(report.files[0].outcome, Outcome::Split { freed: true });
    let total = expected.iter().map(|it| it.2.len() as u64).sum();
    assert_eq!(progress.lock().unwrap().last(), Some(&(total, total)));

    let split = CodeFile::open(sandbox.path("out/libsample.so.1.0")).unwrap();
    assert!(!split.is_fat());
    assert_eq!(split.marker().unwrap().kernel_name, "libsample.so.1.0");
    assert!(contents(&split) == expected);
    assert_eq!(
        CodeFile::open(split.archives()[0]).unwrap().format(),
        Format::Archive
    );
    assert_eq!(
        CodeFile::open(sandbox.path("fat/include/sample.h"))
            .unwrap()
            .format(),
        Format::Other
    );
    assert_eq!(
        CodeFile::open(sandbox.path("fat")).unwrap_err().path(),
        Some(sandbox.path("fat").as_path())
    );
}

#[test]
fn a_file_refuses_the_object_of_another() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    let open = |path: &str| CodeFile::open(sandbox.path(path)).unwrap();
    for tree in ["fat", "packed"] {
        let object = open(&format!("{tree}/{LIBRARY}"))
            .code_objects()
            .unwrap()
            .remove(0);
        assert_eq!(
            open(&format!("{tree}/bin/sample"))
                .read(&object)
                .unwrap_err()
                .kind(),
            ErrorKind::Input
        );
        assert_eq!(
            open(&format!("{tree}/{LIBRARY}"))
                .read(&object)
                .unwrap()
                .len() as u64,
            object.size
        );
    }
}

#[test]
fn an_error_has_a_kind_and_names_no_flag() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("taken/include/sample.h", "the user's own");
    let (fat, out) = (sandbox.path("fat"), sandbox.path("out"));
    let mut strict = Packer::new(Config::parse("targets = ['gfx906']").unwrap());
    for (error, kind) in [
        (
            Packer::default()
                .pack(sandbox.path("gone"), &out)
                .unwrap_err(),
            ErrorKind::Io,
        ),
        (
            Packer::default()
                .pack(&fat, sandbox.path("taken"))
                .unwrap_err(),
            ErrorKind::Occupied,
        ),
        (
            Packer::default().pack(&fat, &fat).unwrap_err(),
            ErrorKind::Occupied,
        ),
        (
            Packer::default().prune(&fat, &out).unwrap_err(),
            ErrorKind::Settings,
        ),
        (
            strict.strict(true).pack(&fat, &out).unwrap_err(),
            ErrorKind::Strict,
        ),
        (
            Config::parse("tragets = []").unwrap_err(),
            ErrorKind::Settings,
        ),
    ] {
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!error.to_string().contains(" --"), "{error}");
    }
}

#[test]
fn an_io_error_is_the_source() {
    let error = CodeFile::open("/no/such/file").unwrap_err();
    let source = std::error::Error::source(&error)
        .unwrap()
        .downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn problems_have_kinds() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    sandbox.shell("cd packed/lib/kpack; rm sample-*gfx942*; truncate -s 99 sample-*gfx90a*");
    let check = kpack_build::verify(sandbox.path("packed"), None, &Config::default()).unwrap();
    let kinds: Vec<_> = check.problems.iter().map(|it| it.kind()).collect();
    assert_eq!(
        kinds,
        [ProblemKind::MissingArchive, ProblemKind::DamagedArchive]
    );
    assert_eq!(
        check.problems[0].path(),
        Some(sandbox.path("packed/bin/sample").as_path())
    );
}

#[test]
fn a_config_without_toml_does_what_its_text_does() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("fat/k/gfx942/a", "data");
    sandbox.write("fat/lib/rocblas/library/T_gfx1030.dat", "data");
    let text = "exclude = ['bin']\narchive.compression = 'none'\nfamilies.mi = ['gfx9*']
        databases = [{ pattern = 'k/{target}' }, { preset = 'rocblas' }]";
    let mut config = Config::default();
    config
        .add_exclude("bin")
        .unwrap()
        .set_compression(Compression::None)
        .unwrap()
        .add_family("mi", ["gfx9*"])
        .unwrap();
    config
        .add_database_pattern("k/{target}")
        .unwrap()
        .add_database_preset("rocblas")
        .unwrap();
    assert!(config.add_family("other", ["gfx1030", "gfx942"]).is_err());
    for (config, output) in [(config, "built"), (Config::parse(text).unwrap(), "parsed")] {
        Packer::new(config)
            .split(sandbox.path("fat"), sandbox.path(output))
            .unwrap();
    }
    assert_eq!(sandbox.snapshot("built"), sandbox.snapshot("parsed"));
}

#[test]
fn merge_prune_and_doctor() {
    let sandbox = Sandbox::with_sample();
    let packer = |targets: &str| {
        Packer::new(
            Config::default()
                .set_targets(targets.parse().unwrap())
                .clone(),
        )
    };
    let shards = ["gfx942", "gfx1030"].map(|gpu| {
        packer(gpu)
            .split(sandbox.path("fat"), sandbox.path(gpu))
            .unwrap();
        sandbox.path(gpu)
    });
    assert_eq!(
        Packer::default()
            .merge(&shards, sandbox.path("all"), &[])
            .unwrap()
            .packages
            .len(),
        3
    );
    assert_eq!(
        packer("gfx942")
            .prune(sandbox.path("fat"), sandbox.path("pruned"))
            .unwrap()
            .binaries
            .len(),
        2
    );
    for (tree, expected) in [("all", Status::Loads), ("pruned", Status::NotBuilt)] {
        let diagnosis =
            kpack_build::doctor(Some(&sandbox.path(tree)), Some(&"gfx1030".parse().unwrap()))
                .unwrap();
        assert_eq!(
            diagnosis.gpus[0].name,
            "gfx1030".parse::<TargetId>().unwrap()
        );
        assert_eq!(diagnosis.gpus[0].binaries[0].status, expected);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn wheels() {
    let sandbox = Sandbox::new();
    members(&sandbox, &["demo/libx.so"], &["gfx90a"]);
    zip(&sandbox, "");
    let report = Packer::default()
        .split_wheels(&[sandbox.path("dist").join(DEMO)], sandbox.path("split"))
        .unwrap();
    assert_eq!(report.projects, ["demo-device", "demo-device-cdna2"]);
    assert_eq!(report.wheels.len(), sandbox.files("split").len());
}
