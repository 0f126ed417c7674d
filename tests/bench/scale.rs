//! Each kind of large input beside a tenth of it.

use crate::corpus::cached;
use crate::measure::Contender;
use crate::{Options, synthetic};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use synthetic::PAGE;

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];

/// A tree with one library of `count` bundles.
fn library(count: usize, object_size: usize) -> PathBuf {
    cached(&format!("{count}-bundles-of-{object_size}"), |folder| {
        let mut objects = TARGETS.map(|target| {
            (
                target,
                synthetic::code(0, object_size.min(PAGE * 16))
                    .repeat(object_size.div_ceil(PAGE * 16)),
            )
        });
        let stride = synthetic::bundle(&objects, PAGE).len().next_multiple_of(PAGE);
        let pointers: Vec<usize> = (0..count).map(|index| PAGE + index * stride).collect();
        let (head, tail) = synthetic::frame(count * stride, &pointers);
        let mut file = File::create(folder.join("libx.so")).unwrap();
        file.write_all(&head).unwrap();
        for index in 0..count {
            objects
                .iter_mut()
                .for_each(|(_, code)| code[..8].copy_from_slice(&(index as u64).to_le_bytes()));
            let mut bundle = synthetic::bundle(&objects, PAGE);
            bundle.resize(stride, 0);
            file.write_all(&bundle).unwrap();
        }
        file.write_all(&tail).unwrap();
    })
}

fn tree(count: usize) -> PathBuf {
    cached(&format!("{count}-files"), |folder| {
        for index in 0..count {
            let path = folder.join(format!("share/group-{}/part-{}", index / 5000, index / 100));
            fs::create_dir_all(&path).unwrap();
            fs::write(path.join(format!("file-{index}.txt")), synthetic::code(index, 200)).unwrap();
        }
        fs::write(
            folder.join("libx.so"),
            synthetic::library(&[synthetic::bundle_for(&TARGETS, 0)]),
        )
        .unwrap();
    })
}

pub fn cases(options: &Options) {
    let pack = |label: &str, tree: &PathBuf| options.ours(label, &[&"pack", tree, &"--output=out"]);
    options.case("scale: a binary of 5.4 GB", || {
        vec![pack("`pack`", &library(160, 8 << 20)), pack("a tenth of it", &library(16, 8 << 20))]
    });
    options.case("scale: 10,000 bundles", || {
        vec![pack("`pack`", &library(10_000, 4000)), pack("a tenth of it", &library(1000, 4000))]
    });
    options.case("scale: 200,000 files", || {
        let large = tree(200_000);
        vec![
            pack("`pack`", &large),
            pack("a tenth of it", &tree(20_000)),
            Contender::new("`cp -a`", "cp", &[&"-a", &large, &"out"]),
        ]
    });
}
