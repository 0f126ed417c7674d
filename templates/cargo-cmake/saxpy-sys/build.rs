use kpack_build::{Build, cmake};

// The kernels are in a shared library, and stay there until `cargo kpack install`.
fn main() -> kpack_build::Result<()> {
    let mut project = cmake::Config::new("native");
    let mut build = Build::new();
    project.define("CMAKE_CXX_COMPILER", build.find_hip_compiler());
    // GPU_TARGETS in the environment overrides these.
    build.gpu_targets(["gfx90a", "gfx1030"]);
    build.cmake(&mut project)?;
    Ok(())
}
