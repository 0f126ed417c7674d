//! Makes an ordinary offload bundle of a wrapper's code, for a HIP runtime without kpack.

use crate::cache::{Archive, Cache};
use crate::error::Error;
use crate::gpus::Gpus;
use kpack_format::archive::Entry;
use kpack_format::bundle::Shape;
use kpack_format::target::generic_of;
use kpack_format::{Marker, TargetId, lookup};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// A bundle whose code has been found, but not yet decoded.
#[derive(Debug)]
pub struct Rebundled {
    layout: Shape,
    objects: Vec<(Arc<Archive>, Entry)>,
}

impl Cache {
    /// Gathers the code that `gpus` can run of the wrapper that holds `index` in `binary`. Only HIP
    /// knows a GPU's features, so every variant for its processor is in it.
    pub fn rebundle(
        &self,
        marker: &Marker,
        binary: &Path,
        index: u32,
        gpus: &Gpus,
    ) -> Result<Rebundled, Error> {
        let is_wanted = |name: &str| match gpus {
            Gpus::Known(processors) => {
                processors.iter().any(|it| it == name || generic_of(it) == Some(name))
            }
            Gpus::Unknown => true,
        };
        let installed = || {
            let all = self.finder.archives(marker, binary.parent().unwrap_or(binary)).into_iter();
            all.filter(|it| it.processor().is_none_or(|it| is_wanted(it)))
                .map(|it| it.real)
                .collect()
        };
        let is_idle = self.disabled || *gpus == Gpus::Known(Vec::new());
        let archives = if is_idle { Vec::new() } else { self.open_all(installed) };

        let key = Marker::key(&marker.kernel_name, index);
        let mut found: BTreeMap<TargetId, (&Arc<Archive>, &Entry)> = BTreeMap::new();
        for archive in &archives {
            for (listed, entry) in archive.entries_of(&key) {
                entry.target(listed).map(|target| found.entry(target).or_insert((archive, entry)));
            }
        }
        let mut targets: Vec<&TargetId> = found.keys().collect();
        lookup::sort_for_bundle(&mut targets, |target| target);
        if let Gpus::Known(processors) = gpus {
            let mut chosen = BTreeSet::new();
            for processor in processors {
                chosen.extend(
                    lookup::close(processor, &[targets.clone()])?
                        .into_iter()
                        .filter_map(|it| it.objects[0]),
                );
            }
            targets = chosen.into_iter().map(|position| targets[position]).collect();
        }
        let sizes = targets
            .iter()
            .map(|target| Ok((*target, found[target].0.object_size(found[target].1)?)));
        let layout = Shape::new(&sizes.collect::<Result<Vec<_>, Error>>()?);
        Ok(Rebundled {
            layout,
            objects: targets.iter().map(|it| (found[it].0.clone(), found[it].1.clone())).collect(),
        })
    }
}

impl Rebundled {
    /// The size of the bundle.
    pub fn size(&self) -> u64 {
        self.layout.size
    }

    /// Decodes the bundle into `buffer`, which holds [`size`](Self::size) zeros.
    pub fn write(&self, buffer: &mut [u8]) -> Result<(), Error> {
        if (buffer.len() as u64) < self.size() {
            return Err(Error::InvalidArgument);
        }
        buffer[..self.layout.header.len()].copy_from_slice(&self.layout.header);
        for ((archive, entry), range) in self.objects.iter().zip(&self.layout.payloads) {
            archive.read_exact(entry, &mut buffer[range.start as usize..range.end as usize])?;
        }
        Ok(())
    }
}
