//! Says which package to install. HIP itself would say only that there is no code for the GPU.
//!
//! The GPUs are read for this message alone, and never to choose code.

use crate::archives::Catalog;
use crate::folder::Folder;
use crate::process::Process;
use kpack_wire::processor::{KFD_NODES, Version};
use kpack_wire::text::line_after;
use kpack_wire::verdict::{Verdict, advice, hint, judge};

/// Prints one line if none of the machine's GPUs has its code installed, and some package has it.
pub fn print(process: &Process<'_>, catalog: &Catalog<'_>, binary: &[u8]) -> Option<()> {
    let (arena, packages) = (catalog.arena, catalog.marker.packages());
    let environment = arena.read(b"/proc/self/environ").filter(|_| process.trusts_user());
    let variable = |name: &[u8]| line_after(environment?, 0, name);
    let overridden = variable(b"HSA_OVERRIDE_GFX_VERSION=").and_then(Version::of_override);
    let nodes = arena.join(&[
        variable(b"ROCM_KPACK_SYSROOT=").unwrap_or_default(),
        b"/",
        KFD_NODES.as_bytes(),
    ])?;

    let (mut folder, mut line, mut buffer) = (Folder::open(arena, &[nodes])?, None, [0; _]);
    while let Some(node) = folder.next_name() {
        let Some(version) = arena
            .read(arena.join(&[nodes, b"/", node, b"/properties"])?)
            .and_then(Version::of_node)
        else {
            continue;
        };
        let gpu = overridden.unwrap_or(version).name(&mut buffer)?;
        let state = |processor: &[u8]| {
            catalog.state(catalog.marker.shared().get(processor).str().unwrap_or(processor))
        };
        match judge(gpu, |it| !packages.get(it).is_none(), state) {
            Verdict::Served(_) => return None,
            Verdict::Missing(processor) => {
                let advice = arena.join(&advice(
                    processor,
                    [
                        catalog.marker.package_prefix().unwrap_or_default(),
                        packages.get(processor).str()?,
                    ],
                    catalog.marker.wheel(),
                ))?;
                line = arena.join(&hint(binary, gpu, advice));
            }
            Verdict::NotBuilt | Verdict::Damaged(_) => {}
        }
    }
    line.map(crate::sys::warn)
}
