//! The kinds of GPU in this machine. They never choose the code: HIP gets all that is installed.

use super::process::Process;
use super::sys::{self, File};
use crate::loaded::Catalog;
use crate::loaded::resolve::GpuKind;
use crate::loaded::search::folder_of;
use kpack_wire::kfd::{self, KFD_NODES, Node, Topology};

/// The most kinds of GPU that are told apart.
const MAX_KINDS: usize = 16;

/// Each kind, once.
pub fn gpus<'a>(process: &Process<'a>, _: &Catalog<'a>) -> Option<&'a mut [GpuKind<'a>]> {
    let kinds = process.arena.slice::<GpuKind<'_>>(MAX_KINDS)?;
    let mut count = 0;
    kfd::for_each_gpu(process, |gpu| {
        let mut buffer = [0; _];
        let Some(name) = gpu.version().name(&mut buffer) else {
            return;
        };
        if kinds.iter().any(|kind| kind.name == name) {
            return;
        }
        let Some(kind) = kinds.get_mut(count) else {
            return;
        };
        let Some(name) = process.arena.join(&[name]) else {
            return;
        };
        kind.name = name;
        count += 1;
    });
    kinds.get_mut(..count)
}

impl<'a> Topology for Process<'a> {
    type Text = &'a [u8];

    fn node(&self, number: &[u8]) -> Node<&'a [u8]> {
        let root = self
            .variable(b"ROCM_KPACK_SYSROOT", b"")
            .unwrap_or_default();
        let path = self.arena.join(&[
            root,
            b"/",
            KFD_NODES.as_bytes(),
            b"/",
            number,
            b"/properties",
        ]);
        let path = path.unwrap_or_default();
        if let Ok(properties) = sys::read_all(self.arena, path) {
            return Node::Properties(properties);
        }
        if File::reach(self.arena, &[folder_of(path)]).is_ok() {
            return Node::Forbidden;
        }
        Node::Absent
    }

    fn variable(&self, start: &[u8], end: &[u8]) -> Option<&'a [u8]> {
        Process::variable(self, start, end)
    }
}
