//! Tells by their kernels' names whether two builds for different GPUs have their bundles in one order.
//! If not, one build's wrappers would get the other's kernels of another translation unit.

use super::code_file::{CodeFile, DeviceCode};
use crate::error::Result;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;

/// Each unit has a variable with this name and a hash, which differs between builds.
const UNIT_ID: &[u8] = b"__hip_cuid_";

#[derive(Debug)]
pub(crate) struct Kernels {
    /// For each wrapper, the position of its bundle.
    wrappers: Vec<Option<u32>>,
    /// By bundle, the hashes of the names of its kernels and variables.
    names: BTreeMap<u32, HashSet<u128>>,
}

fn names_in(code: &[u8]) -> HashSet<u128> {
    let Ok(object) = ElfFile64::<LittleEndian>::parse(code) else {
        return HashSet::new();
    };
    // A kernel's descriptor is a data symbol too.
    let symbols = object
        .dynamic_symbols()
        .filter(|it| it.kind() == SymbolKind::Data && it.is_definition());
    symbols
        .filter_map(|it| it.name_bytes().ok())
        .filter(|it| !it.starts_with(UNIT_ID))
        .map(kpack_format::hash)
        .collect()
}

impl Kernels {
    /// The way forward from a [`mismatch`](Self::mismatch).
    pub const WAYS: &[&str] =
        &["Build the same sources in the same way, and link the objects in the same order."];

    /// Reads the names from the largest code object of each bundle of a fat or split binary.
    pub fn of(file: &CodeFile) -> Result<Self> {
        let wrappers = match &file.code {
            DeviceCode::Fat(fat) => fat.wrappers.iter().copied().map(Some).collect(),
            DeviceCode::Split(split) => split.wrappers.clone(),
            _ => Vec::new(),
        };
        let mut objects = file.code_objects()?;
        objects.sort_by_key(|it| {
            (
                it.bundle,
                it.extension != "hsaco",
                std::cmp::Reverse(it.size),
            )
        });
        objects.dedup_by_key(|it| it.bundle);
        let names = Mutex::new(BTreeMap::new());
        file.read_each(&objects, |index, code| {
            let found = names_in(code);
            names.lock().unwrap().insert(objects[index].bundle, found);
            Ok(())
        })?;
        Ok(Self {
            wrappers,
            names: names.into_inner().unwrap(),
        })
    }

    /// Why the wrappers of this build must not get the code of the `other` build.
    ///
    /// Names differ legitimately between targets, and a bundle may be empty for some. So only a better
    /// match elsewhere counts against a bundle.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        if self.wrappers != other.wrappers {
            return Some("its wrappers lead to different bundles".into());
        }
        let likeness =
            |theirs: u32, ours: u32| match (other.names.get(&theirs), self.names.get(&ours)) {
                (Some(a), Some(b)) => {
                    let common = a.intersection(b).count();
                    common as f64 / (a.len() + b.len() - common).max(1) as f64
                }
                _ => 0.0,
            };
        let own: HashMap<u32, f64> = self
            .names
            .keys()
            .chain(other.names.keys())
            .map(|&it| (it, likeness(it, it)))
            .collect();
        let mut holders = HashMap::<u128, Vec<u32>>::new();
        for (&position, names) in &self.names {
            names
                .iter()
                .for_each(|&name| holders.entry(name).or_default().push(position));
        }
        other
            .names
            .iter()
            .filter(|(theirs, _)| own[theirs] < 1.0)
            .find_map(|(&theirs, names)| {
                let sharing: HashSet<u32> = names
                    .iter()
                    .filter_map(|name| holders.get(name))
                    .flatten()
                    .copied()
                    .collect();
                // C++ templates put the same kernels in many bundles, so a swap must improve the match at both
                // positions.
                let ours = sharing
                    .into_iter()
                    .filter(|ours| likeness(theirs, *ours) > own[&theirs].max(own[ours]))
                    .min()?;
                Some(format!(
                    "bundle {theirs} of the second has the kernels of bundle {ours} of the first"
                ))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::Kernels;

    fn build(bundles: &[&str]) -> Kernels {
        let names = bundles
            .iter()
            .map(|it| it.bytes().map(u128::from).collect());
        Kernels {
            wrappers: Vec::new(),
            names: (0..).zip(names).collect(),
        }
    }

    #[test]
    fn only_a_better_match_elsewhere_is_a_mismatch() {
        // Each letter is a kernel.
        let cases: [(&[&str], &[&str], bool); 7] = [
            (&["ab", "cd"], &["ab", "cd"], false),
            (&["ab", "cd"], &["cd", "ab"], true),
            (&["ab", "cd"], &["wx", "yz"], false),
            (&["abpq", "cdrs"], &["cwxy", "atuv"], true),
            (&["", "k"], &["k", "k"], false),
            (&["", "k"], &["k", ""], true),
            (&["a", "abcdef"], &["ab", "abcdeg"], false),
        ];
        for (first, second, is_mismatch) in cases {
            assert_eq!(
                build(first).mismatch(&build(second)).is_some(),
                is_mismatch,
                "{first:?} {second:?}"
            );
        }
    }
}
