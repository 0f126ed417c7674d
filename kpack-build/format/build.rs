//! Keeps packing fast inside a build script.
//!
//! Cargo compiles a build script's dependencies without optimisation, and a dependency cannot ask for
//! more. Hashing and compressing then take ten times as long. So in such a build, this compiles both
//! once more, optimised, from the C sources that `zstd-sys` ships.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const HASH: &str = r#"
#define XXH_INLINE_ALL
#include "xxhash.h"
void kpack_xxh3_128(const void *bytes, size_t size, uint64_t *halves) {
  XXH128_hash_t hash = XXH3_128bits(bytes, size);
  halves[0] = hash.low64;
  halves[1] = hash.high64;
}
"#;

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(hash_in_c)");
    println!("cargo::rerun-if-changed=build.rs");
    let zstd = PathBuf::from(env::var_os("DEP_ZSTD_INCLUDE").unwrap_or_default());
    // Only a zstd that is compiled from those sources has a root. The system's is optimised already.
    if env::var("OPT_LEVEL").is_ok_and(|it| it == "0")
        && env::var_os("DEP_ZSTD_ROOT").is_some()
        && zstd.join("compress").is_dir()
    {
        compile(&zstd, env::var("OUT_DIR").expect("Cargo sets it").as_ref())?;
        println!("cargo::rustc-cfg=hash_in_c");
    }
    Ok(())
}

fn compile(zstd: &Path, out_dir: &Path) -> io::Result<()> {
    // zstd's copy of xxHash is whole, but turns XXH3 off.
    let header = fs::read_to_string(zstd.join("common/xxhash.h"))?;
    fs::write(out_dir.join("xxhash.h"), header.replace("# define XXH_NO_XXH3", ""))?;
    fs::write(out_dir.join("hash.c"), HASH)?;
    let sources = zstd.join("compress").read_dir()?.map(|entry| Ok(entry?.path()));
    let sources = sources.collect::<io::Result<Vec<_>>>()?;
    cc::Build::new()
        .file(out_dir.join("hash.c"))
        .files(sources.iter().filter(|it| it.extension().is_some_and(|it| it == "c")))
        .include(zstd.join("common"))
        .define("ZSTD_MULTITHREAD", None)
        .define("XXH_PRIVATE_API", None)
        .flag_if_supported("-fvisibility=hidden")
        .opt_level(2)
        .debug(false)
        .warnings(false)
        // The linker then has the compressor, and never takes the same files from `zstd-sys`.
        .link_lib_modifier("+whole-archive")
        .compile("kpack_optimised");
    Ok(())
}
