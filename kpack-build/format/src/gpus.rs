//! Which GPUs a Linux machine has, without starting HIP.

use crate::processor::Processor;
use kpack_wire::processor::{KFD_NODES, Version};
use std::path::PathBuf;
use std::{env, fs};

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
        let Ok(nodes) = root.join(KFD_NODES).read_dir() else {
            return if DEVICES.iter().any(|it| root.join(it).exists()) {
                Self::Unknown
            } else {
                Self::Known(Vec::new())
            };
        };
        let mut processors = Vec::new();
        // A container may not read the properties of a GPU that it may not use.
        let properties =
            nodes.flatten().filter_map(|node| fs::read(node.path().join("properties")).ok());
        for version in properties.filter_map(|it| Version::of_node(&it)) {
            let Some(gpu) = overridden("HSA_OVERRIDE_GFX_VERSION").or_else(|| processor(version))
            else {
                return Self::Unknown;
            };
            processors.push(gpu);
        }
        // Only newer runtimes read the per-node overrides, and they number the nodes in their own way. So
        // these processors are added, and replace none.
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

fn overridden(variable: &str) -> Option<Processor> {
    processor(Version::of_override(env::var_os(variable)?.as_encoded_bytes())?)
}

fn processor(version: Version) -> Option<Processor> {
    str::from_utf8(version.name(&mut [0; _])?).ok()?.parse().ok()
}
