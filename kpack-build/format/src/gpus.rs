//! Which GPUs a Linux machine has, without starting HIP.

use crate::processor::Processor;
use kpack_wire::kfd::{Gpu, KFD_NODES, Node, Topology, Version, for_each_gpu};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

/// The devices of WSL and of KFD. Either shows that there may be a GPU.
const DEVICES: [&str; 2] = ["dev/dxg", "dev/kfd"];

/// The GPUs that HIP would find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gpus {
    /// These processors, each once. There may be none.
    Known(Vec<Processor>),
    /// There may be a GPU, as on Windows and WSL, but no topology says which.
    Unknown,
}

impl Gpus {
    /// Reads KFD's topology, under `ROCM_KPACK_SYSROOT` if that is set, and follows
    /// `HSA_OVERRIDE_GFX_VERSION` and `HSA_OVERRIDE_GFX_VERSION_<node>`.
    pub fn detect() -> Self {
        Self::with_versions(|gpu| vec![gpu.version()])
    }

    /// Like [`detect`](Self::detect), with what the GPUs are for an older runtime too, which does not read the
    /// variables of single nodes.
    pub fn detect_for_any_runtime() -> Self {
        Self::with_versions(|gpu| vec![gpu.version(), gpu.common])
    }

    fn with_versions(versions_of: impl Fn(Gpu) -> Vec<Version>) -> Self {
        let root = env::var_os("ROCM_KPACK_SYSROOT").map_or_else(|| "/".into(), PathBuf::from);
        let nodes = root.join(KFD_NODES);
        let may_have_gpu = cfg!(windows) || DEVICES.iter().any(|device| root.join(device).exists());
        if !nodes.is_dir() && may_have_gpu {
            return Self::Unknown;
        }
        let mut versions = Vec::new();
        for_each_gpu(&Sysfs { nodes }, |gpu| versions.extend(versions_of(gpu)));
        match versions
            .into_iter()
            .map(processor)
            .collect::<Option<BTreeSet<_>>>()
        {
            Some(processors) => Self::Known(processors.into_iter().collect()),
            None => Self::Unknown,
        }
    }
}

fn processor(version: Version) -> Option<Processor> {
    str::from_utf8(version.name(&mut [0; _])?)
        .ok()?
        .parse()
        .ok()
}

struct Sysfs {
    nodes: PathBuf,
}

impl Topology for Sysfs {
    type Text = Vec<u8>;

    fn node(&self, number: &[u8]) -> Node<Vec<u8>> {
        let node = self.nodes.join(&*String::from_utf8_lossy(number));
        match fs::read(node.join("properties")) {
            Ok(properties) => Node::Properties(properties),
            Err(_) if node.is_dir() => Node::Forbidden,
            Err(_) => Node::Absent,
        }
    }

    fn variable(&self, start: &[u8], end: &[u8]) -> Option<Vec<u8>> {
        Some(env::var_os(str::from_utf8(&[start, end].concat()).ok()?)?.into_encoded_bytes())
    }
}
