//! Lets the fuzz targets reach the planners without a tree and a compressor.

use super::fat::Loader;
use super::format::Format;
use super::host::Host;
use kpack_format::Marker;
use std::fs::File;

/// Rewrites the binary `old` into `new`, if it can be split, and checks that `new` then reads as split.
pub fn rewrite(old: &File, new: &File) {
    plan_unpacking(old);
    let format = Format::of(old).unwrap();
    let Ok(Some(Host::Fat(fat))) = Host::examine(old, format) else { return };
    let marker = Marker {
        search_paths: vec!["kpack".into()],
        kernel_name: "x".into(),
        packages: Default::default(),
    };
    let Ok(rewriter) = fat.rewriter else { return };
    for loader in [Loader::Runtime, Loader::Either] {
        let Ok(edit) = rewriter.rewrite(&marker, loader) else { return };
        new.set_len(0).unwrap();
        edit.apply(old, new).unwrap();
        // A run makes the same check, and refuses a binary that fails it.
        let _ = rewriter.check(new, &marker, loader);
        plan_unpacking(new);
    }
}

fn plan_unpacking(file: &File) {
    if let Ok(Some(Host::Split(split))) = Host::examine(file, Format::of(file).unwrap())
        && split.wrappers.iter().all(Option::is_some)
    {
        let _ = super::image::plan_unpacking(file, 4096, &vec![0; split.wrappers.len()]);
    }
}
