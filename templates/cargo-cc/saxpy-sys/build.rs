use kpack_build::{Build, cc};

// The kernels are linked into the program, and stay there until `cargo kpack install`.
fn main() -> kpack_build::Result<()> {
    let mut sources = cc::Build::new();
    sources.file("hip/saxpy.hip");
    // GPU_TARGETS in the environment overrides these.
    Build::new()
        .gpu_targets(["gfx90a", "gfx1030"])
        .compile(&mut sources, "saxpy")
}
