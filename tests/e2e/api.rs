//! The library, as a Rust program uses it.

use crate::support::{LIBRARY, Sandbox, oracle};
use kpack_build::{CodeFile, Config, Format, Outcome, Packer};
use std::sync::{Arc, Mutex};

#[test]
fn one_file_from_fat_to_split() {
    let sandbox = Sandbox::with_sample();
    let path = sandbox.path("fat").join(LIBRARY);
    let contents = |file: &CodeFile| {
        let objects = file.code_objects().unwrap().into_iter();
        let mut all: Vec<_> =
            objects.map(|it| (it.bundle, it.target.to_string(), file.read(&it).unwrap())).collect();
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
    packer.jobs(1).on_progress(move |done, total| seen.lock().unwrap().push((done, total)));
    let report = packer.pack(&path, sandbox.path("out")).unwrap();
    assert_eq!(report.files[0].outcome, Outcome::Split { freed: true });
    let total = expected.iter().map(|it| it.2.len() as u64).sum();
    assert_eq!(progress.lock().unwrap().last(), Some(&(total, total)));

    let split = CodeFile::open(sandbox.path("out/libsample.so.1.0")).unwrap();
    assert!(!split.is_fat());
    assert_eq!(split.marker().unwrap().kernel_name, "libsample.so.1.0");
    assert!(contents(&split) == expected);
    assert_eq!(CodeFile::open(split.archives()[0]).unwrap().format(), Format::Archive);
    assert_eq!(
        CodeFile::open(sandbox.path("fat/include/sample.h")).unwrap().format(),
        Format::Other
    );
    assert_eq!(
        CodeFile::open(sandbox.path("fat")).unwrap_err().path(),
        Some(sandbox.path("fat").as_path())
    );
}
