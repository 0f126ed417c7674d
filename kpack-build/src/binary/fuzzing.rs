//! Lets the fuzz targets reach the planners without a tree and a compressor.

use super::code_file::DeviceCode;
use super::fat::Loader;
use super::format::Format;
use kpack_format::Marker;
use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use std::fs::File;

/// Rewrites the binary `old` into `new`, if it can be split, and checks that `new` then reads as split.
pub fn rewrite(old: &File, new: &File) {
    plan_unpacking(old);
    let format = Format::of(old).unwrap();
    let Ok(DeviceCode::Fat(fat)) = DeviceCode::of(old, format) else {
        return;
    };
    let marker = Marker {
        search_paths: vec!["kpack".into()],
        kernel_name: "x".into(),
        ..Default::default()
    };
    let Ok(rewriter) = fat.rewriter else { return };
    for loader in [Loader::Runtime, Loader::Resolver] {
        let Ok(edit) = rewriter.rewrite(&marker, loader) else {
            return;
        };
        new.set_len(0).unwrap();
        edit.apply(old, new).unwrap();
        // A run refuses a binary that fails this check, which only a damaged one may.
        let checked = rewriter.check(new, &marker, loader);
        assert!(checked.is_ok() || !is_sound(old), "{checked:?}");
        plan_unpacking(new);
    }
}

/// Whether no two of the binary's sections or segments share a byte, in the file or in memory.
fn is_sound(file: &File) -> bool {
    let data = ReadCache::new(file);
    let Ok(binary) = object::File::parse(&data) else {
        return false;
    };
    let in_file = binary.sections().filter_map(|it| it.file_range());
    let in_memory = binary
        .sections()
        .filter(|it| it.address() != 0)
        .map(|it| (it.address(), it.size()));
    let segments = binary.segments().map(|it| (it.address(), it.size()));
    let are_apart = |mut ranges: Vec<(u64, u64)>| {
        ranges.retain(|range| range.1 > 0);
        ranges.sort_unstable();
        ranges
            .windows(2)
            .all(|pair| pair[0].0.saturating_add(pair[0].1) <= pair[1].0)
    };
    are_apart(in_file.chain([(0, 64)]).collect())
        && are_apart(in_memory.collect())
        && are_apart(segments.collect())
}

fn plan_unpacking(file: &File) {
    if let Ok(DeviceCode::Split(split)) = DeviceCode::of(file, Format::of(file).unwrap())
        && split.wrappers.iter().all(Option::is_some)
    {
        let _ = super::image::plan_unpacking(file, 4096, &vec![0; split.wrappers.len()]);
    }
}
