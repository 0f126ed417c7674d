//! Which GPUs a Linux machine has, without starting HIP.

use kpack_format::Processor;
use std::path::{Path, PathBuf};
use std::{env, fs};

const NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

/// The devices of WSL and of KFD. Either shows that there may be a GPU.
const DEVICES: [&str; 2] = ["dev/dxg", "dev/kfd"];

/// The GPUs that HIP would find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gpus {
    /// These processors, each once. There may be none.
    Known(Vec<Processor>),
    /// There is a GPU, but nothing says which.
    Unknown,
}

impl Gpus {
    /// Reads KFD's topology, under `ROCM_KPACK_SYSROOT` if that is set, and follows
    /// `HSA_OVERRIDE_GFX_VERSION`.
    pub fn detect() -> Self {
        let root = env::var_os("ROCM_KPACK_SYSROOT").map_or_else(|| "/".into(), PathBuf::from);
        let Ok(nodes) = root.join(NODES).read_dir() else {
            return if DEVICES.iter().any(|it| root.join(it).exists()) {
                Self::Unknown
            } else {
                Self::Known(Vec::new())
            };
        };
        let mut processors = Vec::new();
        for version in nodes.flatten().filter_map(|node| gpu_version(&node.path())) {
            match overridden("HSA_OVERRIDE_GFX_VERSION") {
                Some(processor) => processors.push(processor),
                // Old kernels do not say.
                None if version == 0 => return Self::Unknown,
                None => processors.extend(processor(
                    version / 10_000 % 100,
                    version / 100 % 100,
                    version % 100,
                )),
            }
        }
        // Only newer runtimes read these, and they number the nodes in their own way. So they add.
        let per_node = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        if !processors.is_empty() {
            processors.extend(
                per_node
                    .filter(|it| it.starts_with("HSA_OVERRIDE_GFX_VERSION_"))
                    .filter_map(|it| overridden(&it)),
            );
        }
        processors.sort();
        processors.dedup();
        Self::Known(processors)
    }
}

/// `None` for a CPU, and for a GPU that this container may not use.
fn gpu_version(node: &Path) -> Option<u32> {
    let text = fs::read_to_string(node.join("properties")).ok()?;
    let property = |name: &str| {
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
    };
    (property("simd_count")? > 0).then(|| property("gfx_target_version").unwrap_or(0))
}

fn overridden(variable: &str) -> Option<Processor> {
    let numbers: Vec<u32> = env::var(variable)
        .ok()?
        .split('.')
        .map(|it| it.trim().parse().ok())
        .collect::<Option<_>>()?;
    let [major, minor, stepping] = numbers[..] else { return None };
    processor(major, minor, stepping)
}

fn processor(major: u32, minor: u32, stepping: u32) -> Option<Processor> {
    format!("gfx{major}{minor:x}{stepping:x}").parse().ok()
}
