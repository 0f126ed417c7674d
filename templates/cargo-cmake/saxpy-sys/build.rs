use kpack_build::{Build, cmake};

// The kernels are in a shared library, which is split here.
fn main() -> kpack_build::Result<()> {
    let mut project = cmake::Config::new("native");
    let compiler = std::env::var("HIPCXX").unwrap_or("hipcc".into());
    println!("cargo::rerun-if-env-changed=HIPCXX");
    project.define("CMAKE_CXX_COMPILER", compiler);
    // GPU_TARGETS in the environment overrides these.
    Build::new()
        .gpu_targets(["gfx90a", "gfx1030"])
        .cmake(&mut project)?;
    Ok(())
}
