use crate::target::TargetId;

/// One entry of a bundle's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The entry ID, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: String,
    /// What the ID says that the payload is.
    pub kind: EntryKind,
    /// The payload's offset in the (decoded) bundle.
    pub offset: u64,
    /// The payload's size.
    pub size: u64,
}

/// What a bundle entry holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// Nothing, as in the host entry.
    Empty,
    /// An AMD GPU code object for HIP.
    Device(TargetId),
    /// SPIR-V, which HIP compiles when no code object fits.
    Spirv,
    /// Anything else, such as OpenMP code.
    Unknown,
}

impl Entry {
    pub(super) fn new(id: String, offset: u64, size: u64) -> Self {
        let kind = if size == 0 {
            EntryKind::Empty
        } else {
            EntryKind::of(&id)
        };
        Self {
            id,
            kind,
            offset,
            size,
        }
    }

    /// The target, if this is a HIP code object or SPIR-V.
    pub fn target(&self) -> Option<&TargetId> {
        self.kind.target()
    }
}

impl EntryKind {
    /// The target, if this is a HIP code object or SPIR-V.
    pub fn target(&self) -> Option<&TargetId> {
        match self {
            Self::Device(target) => Some(target),
            Self::Spirv => Some(TargetId::spirv()),
            _ => None,
        }
    }

    /// What the entry ID `id` announces.
    pub fn of(id: &str) -> Self {
        let Some(("hip" | "hipv4", triple)) = id.split_once('-') else {
            return Self::Unknown;
        };
        if triple.starts_with("spirv") {
            return Self::Spirv;
        }
        // The triple's empty environment field may be left out.
        let target = triple.strip_prefix("amdgcn-amd-amdhsa-").and_then(|rest| {
            rest.strip_prefix('-')
                .or_else(|| rest.starts_with("gfx").then_some(rest))
        });
        target
            .and_then(|target| target.parse().ok())
            .map_or(Self::Unknown, Self::Device)
    }
}
