//! Turns code objects into what archives store: stripped if need be, joined, and compressed.

use super::plan::{Plan, Unit};
use crate::binary::{debug_size, strip};
use crate::error::Result;
use kpack_format::archive::{Compression, Encoded, Encoder, Extent};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// One shared frame in this many is also compressed object by object, to estimate what sharing saves.
const SAMPLE_EVERY: usize = 16;

/// A finished [`Unit`].
pub(super) struct Made {
    pub encoded: Encoded,
    /// Where each of the unit's objects lies before compression.
    pub extents: Vec<Extent>,
    pub sample: Option<Sample>,
}

/// The size of a shared frame, and an estimate of the size of a frame for each of its objects.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub together: u64,
    pub apart: u64,
}

/// The objects of a shared frame that have come so far. They may come from any thread, in any order.
#[derive(Default)]
struct Gathered {
    bytes: Vec<u8>,
    extents: Vec<Extent>,
    early: BTreeMap<usize, Vec<u8>>,
}

impl Gathered {
    fn append(&mut self, code: &[u8]) {
        self.extents.push(extent(self.bytes.len(), code));
        self.bytes.extend(code);
    }
}

fn extent(offset: usize, code: &[u8]) -> Extent {
    Extent { offset: offset as u64, size: code.len() as u64, debug_size: Some(debug_size(code)) }
}

pub(super) struct Maker<'a> {
    plan: &'a Plan<'a>,
    /// For each object, the units that have it.
    units: Vec<Vec<usize>>,
    /// For each unit.
    gathered: Vec<Mutex<Gathered>>,
    compressions: Vec<Compression>,
    is_sampled: Vec<bool>,
}

/// What each thread keeps from one object to the next.
pub(super) struct Encoders {
    plain: Encoder,
    zstd: Encoder,
}

impl<'a> Maker<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let mut units = vec![Vec::new(); plan.objects.len()];
        for (index, unit) in plan.units.iter().enumerate() {
            unit.objects.iter().for_each(|&object| units[object].push(index));
        }
        let (mut compressions, mut is_sampled) =
            (vec![Compression::None; plan.units.len()], vec![false; plan.units.len()]);
        for archive in &plan.archives {
            for (position, &unit) in archive.units.iter().enumerate() {
                compressions[unit] = archive.compression;
                is_sampled[unit] |= archive.processors.len() > 1
                    && !archive.is_debug
                    && position % SAMPLE_EVERY == 0;
            }
        }
        Self {
            plan,
            units,
            gathered: plan.units.iter().map(|_| Mutex::default()).collect(),
            compressions,
            is_sampled,
        }
    }

    pub fn encoders(&self) -> Result<Encoders> {
        let zstd = self
            .compressions
            .iter()
            .copied()
            .find(|&it| it != Compression::None)
            .unwrap_or(Compression::None);
        Ok(Encoders {
            plain: Encoder::new(Compression::None, 1)?,
            zstd: Encoder::new(zstd, rayon::current_num_threads())?,
        })
    }

    /// Adds one `object`, and passes each unit that it completes to `accept`. Returns the hash of the object,
    /// with its debug data if any archive stores that.
    pub fn take(
        &self,
        encoders: &mut Encoders,
        object: usize,
        whole: &[u8],
        accept: impl Fn(usize, Made) -> Result<()>,
    ) -> Result<u128> {
        let units = || self.units[object].iter().map(|&index| (index, &self.plan.units[index]));
        let stripped =
            if units().any(|(_, it)| it.is_stripped) { strip(whole) } else { whole.into() };
        let fullest = if units().all(|(_, it)| it.is_stripped) { &stripped } else { whole };
        let mut hash = None;
        for (index, unit) in units() {
            let code = if unit.is_stripped { &stripped } else { whole };
            let encoder = if self.compressions[index] == Compression::None {
                &mut encoders.plain
            } else {
                &mut encoders.zstd
            };
            if unit.objects.len() == 1 {
                let encoded = encoder.encode(code)?;
                hash = hash.or(std::ptr::eq(code, fullest).then(|| encoded.hash()));
                accept(index, Made { encoded, extents: vec![extent(0, code)], sample: None })?;
            } else if let Some(Gathered { bytes, extents, .. }) =
                self.gather(index, unit, object, code)
            {
                let (encoded, first) =
                    (encoder.encode_together(&bytes)?, &bytes[..extents[0].size as usize]);
                let alone = self.is_sampled[index].then(|| encoder.encode(first)).transpose()?;
                let apart = alone.map(|it| {
                    (it.stored_size() as f64 * bytes.len() as f64 / first.len() as f64) as u64
                });
                let sample = apart.map(|apart| Sample { together: encoded.stored_size(), apart });
                accept(index, Made { encoded, extents, sample })?;
            }
        }
        Ok(hash.unwrap_or_else(|| kpack_format::hash(fullest)))
    }

    /// Returns all the objects of the unit, if this is the last to come.
    fn gather(&self, index: usize, unit: &Unit, object: usize, code: &[u8]) -> Option<Gathered> {
        let mut gathered = self.gathered[index].lock().unwrap();
        if unit.objects[gathered.extents.len()] != object {
            gathered.early.insert(object, code.to_vec());
            return None;
        }
        if gathered.extents.is_empty() {
            gathered.bytes.reserve_exact(code.len() * unit.objects.len() / 8 * 9);
        }
        gathered.append(code);
        while let Some(next) = unit.objects.get(gathered.extents.len()) {
            let code = gathered.early.remove(next)?;
            gathered.append(&code);
        }
        Some(std::mem::take(&mut gathered))
    }
}
