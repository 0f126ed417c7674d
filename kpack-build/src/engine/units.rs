//! Turns code objects into what archives store: stripped if need be, joined into bundles, and compressed.

use super::loading::ArchiveForm;
use super::plan::{Plan, Unit};
use crate::binary::stream::Payload;
use crate::binary::{debug_size, strip};
use crate::error::Result;
use kpack_format::archive::{Compression, Draft, Encoded, EncodedBundle, Encoder, Extent};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// One compressed bundle in this many also has its first object compressed alone, to estimate what sharing
/// saves.
const SAMPLE_EVERY: usize = 16;

/// A finished [`Unit`].
pub(super) enum EncodedUnit<'a> {
    Object {
        encoded: Encoded,
        size: u64,
        debug_size: u64,
    },
    CompressedBundle(EncodedBundle, Option<Sample>),
    /// The objects of a plain bundle. One may still be in the buffer that it was read into.
    PlainBundle(Vec<HashedCode<'a>>),
}

pub(super) struct HashedCode<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub hash: u128,
}

impl EncodedUnit<'_> {
    pub fn stored_size(&self) -> u64 {
        match self {
            Self::Object { encoded, .. } => encoded.stored_size(),
            Self::CompressedBundle(bundle, _) => bundle.stored_size(),
            Self::PlainBundle(objects) => objects.iter().map(|it| it.bytes.len() as u64).sum(),
        }
    }

    /// The same unit, in a form that can wait for its turn.
    pub fn into_owned(self) -> Result<EncodedUnit<'static>> {
        Ok(match self {
            Self::Object {
                encoded,
                size,
                debug_size,
            } => EncodedUnit::Object {
                encoded,
                size,
                debug_size,
            },
            Self::CompressedBundle(bundle, sample) => EncodedUnit::CompressedBundle(bundle, sample),
            Self::PlainBundle(objects) => {
                let owned = objects.into_iter().map(HashedCode::into_owned);
                EncodedUnit::PlainBundle(owned.collect::<Result<_>>()?)
            }
        })
    }
}

impl HashedCode<'_> {
    fn into_owned(self) -> Result<HashedCode<'static>> {
        let bytes = match self.bytes {
            Cow::Owned(bytes) => bytes,
            Cow::Borrowed(bytes) => {
                let mut copy = Vec::new();
                copy.try_reserve_exact(bytes.len())
                    .map_err(kpack_format::Error::from)?;
                copy.extend_from_slice(bytes);
                copy
            }
        };
        Ok(HashedCode {
            bytes: bytes.into(),
            hash: self.hash,
        })
    }
}

/// The size of a compressed bundle, and an estimate of the size of a frame for each of its objects.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub together: u64,
    pub apart: u64,
}

/// The objects of a bundle that have come so far. They may come from any thread, in any order.
#[derive(Default)]
struct PartialBundle {
    /// A bundle that will be compressed is put together here.
    draft: Option<Draft>,
    /// The objects that are in no draft.
    waiting: BTreeMap<usize, HashedCode<'static>>,
}

pub(super) struct UnitBuilder<'a> {
    plan: &'a Plan<'a>,
    /// For each object, the units that have it.
    units: Vec<Vec<usize>>,
    /// For each unit.
    partial: Vec<Mutex<PartialBundle>>,
    is_sampled: Vec<bool>,
}

/// What each thread keeps from one object to the next.
pub(super) struct Encoders {
    plain: Encoder,
    zstd: Encoder,
}

/// One object, whole or stripped. Its hash is computed once, when it is first needed.
struct Code<'a> {
    bytes: Cow<'a, [u8]>,
    hash: Option<u128>,
}

impl Code<'_> {
    fn hash(&mut self) -> u128 {
        *self
            .hash
            .get_or_insert_with(|| kpack_format::hash(&self.bytes))
    }

    fn hashed(&mut self) -> HashedCode<'_> {
        HashedCode {
            hash: self.hash(),
            bytes: Cow::Borrowed(&self.bytes),
        }
    }
}

impl<'a> UnitBuilder<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let mut units = vec![Vec::new(); plan.objects.len()];
        for (index, unit) in plan.units.iter().enumerate() {
            for &object in &unit.objects {
                units[object].push(index);
            }
        }
        let mut is_sampled = vec![false; plan.units.len()];
        for archive in &plan.archives {
            if archive.processors.len() > 1 && !archive.is_debug {
                for &unit in archive.contents.units.iter().step_by(SAMPLE_EVERY) {
                    is_sampled[unit] = true;
                }
            }
        }
        let partial = plan.units.iter().map(|_| Mutex::default()).collect();
        Self {
            plan,
            units,
            partial,
            is_sampled,
        }
    }

    pub fn encoders(&self) -> Result<Encoders> {
        // A run has only one level.
        let mut compressions = self.plan.bundles.iter().map(|bundle| bundle.compression);
        let zstd = compressions.find(|&compression| compression != Compression::None);
        Ok(Encoders {
            plain: Encoder::new(Compression::None, 1)?,
            zstd: Encoder::new(
                zstd.unwrap_or(Compression::None),
                rayon::current_num_threads(),
            )?,
        })
    }

    /// Adds one `object`, and passes each unit that it completes to `accept`. Returns the hash of the object,
    /// with its debug data if any archive stores that.
    pub fn add(
        &self,
        encoders: &mut Encoders,
        object: usize,
        payload: Payload<'_>,
        accept: impl Fn(usize, EncodedUnit<'_>) -> Result<()>,
    ) -> Result<u128> {
        if let Some(unit) = self.unit_of_only(object) {
            let (bundle, hash) =
                self.compress_alone(&self.plan.units[unit], payload, &mut encoders.zstd)?;
            accept(unit, EncodedUnit::CompressedBundle(bundle, None))?;
            return Ok(hash);
        }

        let bytes = payload.code();
        let mut whole = Code {
            bytes: bytes.into(),
            hash: None,
        };
        let mut stripped = None;
        let mut is_stored_whole = false;
        for &index in &self.units[object] {
            let unit = &self.plan.units[index];
            let code = if unit.is_stripped {
                stripped.get_or_insert_with(|| Code {
                    bytes: strip(bytes),
                    hash: None,
                })
            } else {
                is_stored_whole = true;
                &mut whole
            };
            let is_plain = self.plan.bundles[unit.bundle].compression == Compression::None;
            let encoder = if is_plain {
                &mut encoders.plain
            } else {
                &mut encoders.zstd
            };
            if unit.form == ArchiveForm::Objects {
                let encoded = encoder.encode(&code.bytes)?;
                code.hash = Some(encoded.hash());
                let size = code.bytes.len() as u64;
                let debug_size = debug_size(&*code.bytes);
                accept(
                    index,
                    EncodedUnit::Object {
                        encoded,
                        size,
                        debug_size,
                    },
                )?;
            } else if is_plain {
                if let Some(objects) = self.gather_plain(index, object, code.hashed())? {
                    accept(index, EncodedUnit::PlainBundle(objects))?;
                }
            } else if let Some(draft) = self.gather(index, object, code.hashed())? {
                accept(index, compress(draft, encoder, self.is_sampled[index])?)?;
            }
        }
        match &mut stripped {
            Some(stripped) if !is_stored_whole => Ok(stripped.hash()),
            _ => Ok(whole.hash()),
        }
    }

    /// The unit that has `object`, if that is the only one, and is a compressed bundle of just that
    /// object. Such a bundle can be made in the object's own buffer.
    fn unit_of_only(&self, object: usize) -> Option<usize> {
        let [index] = self.units[object][..] else {
            return None;
        };
        let unit = &self.plan.units[index];
        let is_compressed_bundle = unit.form == ArchiveForm::Bundles
            && self.plan.bundles[unit.bundle].compression != Compression::None;
        let is_only_object = unit.objects.len() == 1 && !self.is_sampled[index];
        if is_compressed_bundle && is_only_object {
            Some(index)
        } else {
            None
        }
    }

    /// Makes the bundle of a `unit` that has one object. Returns the hash of that object too.
    fn compress_alone(
        &self,
        unit: &Unit,
        payload: Payload<'_>,
        encoder: &mut Encoder,
    ) -> Result<(EncodedBundle, u128)> {
        let code = if unit.is_stripped {
            strip(payload.code())
        } else {
            payload.code().into()
        };
        let hash = kpack_format::hash(&code);
        let mut extent = Extent {
            offset: 0,
            size: code.len() as u64,
            debug_size: Some(debug_size(&*code)),
        };
        let buffer = match code {
            Cow::Owned(stripped) => &mut { stripped },
            Cow::Borrowed(_) => {
                extent.offset = payload.place.start as u64;
                payload.buffer
            }
        };
        let id = &self.plan.objects[unit.objects[0]].entry.id;
        Ok((
            EncodedBundle::of_object(id, buffer, extent, hash, encoder)?,
            hash,
        ))
    }

    /// Returns all the objects of the unit at `index`, if this is the last to come.
    fn gather_plain<'b>(
        &self,
        index: usize,
        object: usize,
        code: HashedCode<'b>,
    ) -> Result<Option<Vec<HashedCode<'b>>>> {
        let unit = &self.plan.units[index];
        let mut partial = self.partial[index].lock().unwrap();
        if partial.waiting.len() + 1 < unit.objects.len() {
            partial.waiting.insert(object, code.into_owned()?);
            return Ok(None);
        }
        let mut all: BTreeMap<usize, HashedCode<'b>> = std::mem::take(&mut partial.waiting);
        all.insert(object, code);
        Ok(unit
            .objects
            .iter()
            .map(|object| all.remove(object))
            .collect())
    }

    /// Returns the bundle of the unit at `index`, if this is the last of its objects to come.
    fn gather(&self, index: usize, object: usize, code: HashedCode<'_>) -> Result<Option<Draft>> {
        let unit = &self.plan.units[index];
        let mut partial = self.partial[index].lock().unwrap();
        let mut draft = match partial.draft.take() {
            Some(draft) => draft,
            None => {
                let entries = unit
                    .objects
                    .iter()
                    .map(|&object| self.plan.objects[object].entry);
                let sizes: Vec<_> = entries
                    .map(|entry| (entry.id.as_str(), entry.size))
                    .collect();
                Draft::new(&sizes)?
            }
        };
        if unit.objects[draft.count()] == object {
            draft.push(&code.bytes, code.hash, debug_size(&*code.bytes));
        } else {
            partial.waiting.insert(object, code.into_owned()?);
        }
        while let Some(next) = unit.objects.get(draft.count()) {
            let Some(code) = partial.waiting.remove(next) else {
                partial.draft = Some(draft);
                return Ok(None);
            };
            draft.push(&code.bytes, code.hash, debug_size(&*code.bytes));
        }
        Ok(Some(draft))
    }
}

fn compress(draft: Draft, encoder: &mut Encoder, is_sampled: bool) -> Result<EncodedUnit<'static>> {
    let mut apart = None;
    if is_sampled {
        let first = draft.object(0);
        let ratio = encoder.encode(first)?.stored_size() as f64 / first.len() as f64;
        apart = Some((ratio * draft.size() as f64) as u64);
    }
    let bundle = draft.into_compressed(encoder)?;
    let sample = apart.map(|apart| Sample {
        together: bundle.stored_size(),
        apart,
    });
    Ok(EncodedUnit::CompressedBundle(bundle, sample))
}
