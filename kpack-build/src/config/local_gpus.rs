//! This machine's GPUs. Windows and WSL have no topology to read, so there AMD's tools are asked.

use crate::error::{Error, Result};
use kpack_format::{Gpus, Processor, TargetId};
use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Each prints a line for each GPU that ends in its target. The last comes with the Radeon driver.
const TOOLS: [&str; 5] = [
    "hipInfo",
    "rocminfo",
    "offload-arch",
    "amdgpu-arch",
    "clinfo",
];

/// The processors that `detected` names, or else those that a tool does. It fails if there is none.
pub(crate) fn local_gpus(detected: Gpus) -> Result<Vec<Processor>> {
    match detected {
        Gpus::Known(gpus) if gpus.is_empty() => Err(Error::settings("this machine has no AMD GPU")),
        Gpus::Known(gpus) => Ok(gpus),
        Gpus::Unknown => ask_tools().ok_or_else(|| {
            Error::settings(format!(
                "this machine does not say which GPU it has; tried {}",
                TOOLS.join(", ")
            ))
        }),
    }
}

fn ask_tools() -> Option<Vec<Processor>> {
    // The empty folder stands for `PATH`.
    let mut folders = vec![PathBuf::new()];
    for root in ["HIP_PATH", "ROCM_PATH"]
        .into_iter()
        .filter_map(env::var_os)
    {
        folders.push(Path::new(&root).join("bin"));
    }
    if cfg!(unix) {
        folders.push("/opt/rocm/bin".into());
    }
    for tool in TOOLS {
        for folder in &folders {
            let Ok(output) = Command::new(folder.join(tool))
                .stdin(Stdio::null())
                .output()
            else {
                continue;
            };
            let gpus = processors_in(&String::from_utf8_lossy(&output.stdout));
            log::debug!("{} names these GPUs: {gpus:?}", folder.join(tool).display());
            if !gpus.is_empty() {
                return Some(gpus);
            }
        }
    }
    None
}

fn processors_in(printed: &str) -> Vec<Processor> {
    let mut processors = BTreeSet::new();
    for line in printed.lines() {
        let last_word = line.split_whitespace().last().unwrap_or_default();
        if last_word.starts_with("gfx")
            && let Ok(target) = last_word.parse::<TargetId>()
        {
            processors.insert(target.processor().clone());
        }
    }
    processors.into_iter().collect()
}
