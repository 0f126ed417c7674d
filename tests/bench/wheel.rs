//! `wheel`, beside `unzip`.

use crate::Options;
use crate::corpus::{BITSANDBYTES, CUPY, JAX};
use crate::measure::{Contender, scratch};
use std::ffi::OsStr;

pub fn cases(options: &Options) {
    options.case("wheel JAX", || {
        vec![
            options.ours("`wheel`", &[&"wheel", &JAX.file(), &"--output=out"]),
            Contender::new("`cp`", "cp", &[&JAX.file(), &"out"]),
        ]
    });
    for (name, source, root) in [
        ("CuPy", CUPY, "cupy"),
        ("bitsandbytes", BITSANDBYTES, "bitsandbytes"),
    ] {
        options.case(&format!("wheel {name}"), || {
            // Upstream unpacks beside its input.
            let wheel = scratch("wheel").join(source.file().file_name().unwrap());
            std::fs::copy(source.file(), &wheel).unwrap();
            let flags: [&dyn AsRef<OsStr>; 8] = [
                &"--input",
                &wheel,
                &"--output-dir=out",
                &"--device-package-prefix=device",
                &"--overlay-root",
                &root,
                &"-j",
                &options.jobs,
            ];
            let adapter: [&dyn AsRef<OsStr>; 2] = [&"rocm", &"split_python_wheels"];
            let mut all = vec![
                options.ours(
                    "`wheel`",
                    &[&"wheel", &wheel, &"--output=out", &"--assume-runtime"],
                ),
                options.ours(
                    "`rocm split_python_wheels`",
                    &[&adapter[..], &flags[..6]].concat(),
                ),
                Contender::new("`unzip`", "unzip", &[&"-q", &wheel]),
            ];
            // It knows no generic targets, which bitsandbytes has.
            all.extend(
                options
                    .upstream("split_python_wheels", &flags)
                    .filter(|_| name == "CuPy"),
            );
            all
        });
    }
}
