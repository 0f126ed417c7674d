//! The GPUs of a Linux machine, as the kernel driver lists them and as HIP's variables rename them.

use crate::text::{decimal, line_after, number, take_until};

/// Where the kernel driver describes each CPU and GPU, in a file `<number>/properties`.
pub const KFD_NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

const OVERRIDE: &[u8] = b"HSA_OVERRIDE_GFX_VERSION";
const NODE_OVERRIDE: &[u8] = b"HSA_OVERRIDE_GFX_VERSION_";

/// What reading one node's `properties` gives.
#[derive(Debug)]
pub enum Node<T> {
    /// There is no such node.
    Absent,
    /// The file cannot be read, as in a container that may not use this GPU.
    Forbidden,
    /// The file's contents.
    Properties(T),
}

/// Reads a machine's nodes and a process's environment.
pub trait Topology {
    /// The contents of a file, or the value of a variable.
    type Text: AsRef<[u8]>;

    /// The node whose `number` has these digits.
    fn node(&self, number: &[u8]) -> Node<Self::Text>;

    /// The variable whose name is `start` and then `end`.
    fn variable(&self, start: &[u8], end: &[u8]) -> Option<Self::Text>;
}

/// One GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// What it is for a runtime that does not read the variables of single nodes: its own version, or that of
    /// `HSA_OVERRIDE_GFX_VERSION`.
    pub common: Version,
    /// The version of its `HSA_OVERRIDE_GFX_VERSION_<node>`.
    pub per_node: Option<Version>,
}

impl Gpu {
    /// What HIP takes it for.
    pub fn version(self) -> Version {
        self.per_node.unwrap_or(self.common)
    }
}

/// Calls `visit` with each GPU that the process may use.
pub fn for_each_gpu(topology: &impl Topology, mut visit: impl FnMut(Gpu)) {
    let mut digits = [0; _];
    // The runtime numbers only the nodes that it may use.
    let mut forbidden = 0;
    for node in 0..u32::MAX {
        let properties = match topology.node(decimal(node, &mut digits)) {
            Node::Properties(properties) => properties,
            Node::Forbidden => {
                forbidden += 1;
                continue;
            }
            // Node 0 is a CPU, which a made-up machine may leave out.
            Node::Absent if node == 0 => continue,
            Node::Absent => return,
        };
        let Some(own) = Version::of_node(properties.as_ref()) else {
            continue;
        };
        let number = decimal(node - forbidden, &mut digits);
        let per_node = Version::of_override(topology, NODE_OVERRIDE, number);
        let common = Version::of_override(topology, OVERRIDE, b"").unwrap_or(own);
        visit(Gpu { common, per_node });
    }
}

/// The number after `name` in a node's `properties`, or 0.
fn property(properties: &[u8], name: &[u8]) -> u64 {
    let digits = line_after(properties, b'\n', name).unwrap_or_default();
    number(digits, 10).unwrap_or(0)
}

/// A processor as the kernel driver gives it: 90010 is version 9.0.10, or `gfx90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    /// From the variable whose name is `start` and then `end`. Its value is like `10.3.0`.
    fn of_override(topology: &impl Topology, start: &[u8], end: &[u8]) -> Option<Self> {
        let value = topology.variable(start, end)?;
        let mut text = value.as_ref();
        let mut version = 0;
        for _ in 0..3 {
            let part = number(take_until(&mut text, b'.'), 10)?;
            if part >= 100 {
                return None;
            }
            version = 100 * version + part;
        }
        Some(Self(version))
    }

    /// From the `properties` of one of [`KFD_NODES`]. It gives `None` for a CPU.
    fn of_node(properties: &[u8]) -> Option<Self> {
        if property(properties, b"simd_count ") == 0 {
            return None;
        }
        Some(Self(property(properties, b"gfx_target_version ")))
    }

    /// Writes its name into `buffer`. It gives `None` for a GPU that an old kernel does not name.
    pub fn name(self, buffer: &mut [u8; 7]) -> Option<&[u8]> {
        let digit = |value: u64| b"0123456789abcdef"[value as usize & 0xf];
        let major = self.0 / 10_000;
        let minor = self.0 / 100 % 100;
        let stepping = self.0 % 100;
        *buffer = [
            b'g',
            b'f',
            b'x',
            digit(major / 10),
            digit(major % 10),
            digit(minor),
            digit(stepping),
        ];
        match major {
            0 => None,
            1..10 => {
                buffer[1..4].copy_from_slice(b"gfx");
                Some(&buffer[1..])
            }
            _ => Some(buffer),
        }
    }
}
