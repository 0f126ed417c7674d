//! The dynamic section.

use super::headers::Headers;
use crate::binary::table;
use crate::error::Result;
use kpack_format::RangeReader;
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// The entries before `DT_NULL`.
#[derive(Debug)]
pub(super) struct Dynamic(Vec<Dyn>);

#[derive(Debug)]
pub(super) struct Dyn {
    pub offset: u64,
    d_tag: DynamicTag,
    d_val: u64,
}

impl Dynamic {
    pub fn parse(file: &File, headers: &Headers) -> Result<Self> {
        let mut entries = Vec::new();
        let mut ended = false;
        if let Some(segment) = headers
            .segments
            .iter()
            .find(|s| s.p_type == elf::PT_DYNAMIC)
        {
            table::for_each(file, segment.file_range(), |offset, entry: &Dyn64<LE>| {
                let (d_tag, d_val) = (entry.d_tag.get(LE), entry.d_val.get(LE));
                ended |= d_tag == elf::DT_NULL;
                if !ended {
                    entries.push(Dyn {
                        offset,
                        d_tag,
                        d_val,
                    });
                }
                Ok(())
            })?;
        }
        Ok(Self(entries))
    }

    /// The entry with `d_tag`, if it holds `address`.
    pub fn entry(&self, d_tag: DynamicTag, address: u64) -> Option<&Dyn> {
        self.0
            .iter()
            .find(|entry| entry.d_tag == d_tag && entry.d_val == address)
    }

    /// The address of the first element of an array, unless that is empty.
    pub fn first_slot(&self, array: DynamicTag, size: DynamicTag) -> Option<u64> {
        self.values(array)
            .next()
            .filter(|_| self.values(size).any(|size| size >= 8))
    }

    /// The addresses that two entries give by their start and size. The range is empty without them.
    pub fn range(&self, start: DynamicTag, size: DynamicTag) -> Range<u64> {
        let start = self.values(start).next().unwrap_or(0);
        let size = self.values(size).next().unwrap_or(0);
        start..start.saturating_add(size)
    }

    pub fn has(&self, d_tag: DynamicTag) -> bool {
        self.values(d_tag).next().is_some()
    }

    fn values(&self, d_tag: DynamicTag) -> impl Iterator<Item = u64> {
        self.0
            .iter()
            .filter(move |entry| entry.d_tag == d_tag)
            .map(|entry| entry.d_val)
    }

    /// The strings of the entries with this `tag`.
    pub fn strings(
        &self,
        file: &File,
        headers: &Headers,
        tag: elf::DynamicTag,
    ) -> Result<Vec<String>> {
        let strings = self
            .values(elf::DT_STRTAB)
            .next()
            .and_then(|at| headers.offset_of(at));
        let Some(strings) = strings else {
            return Ok(Vec::new());
        };
        let read = |name: u64| {
            let start = strings + u64::from(name as u32);
            let mut bytes = Vec::new();
            BufReader::with_capacity(256, RangeReader::new(file, start..start + 4096))
                .read_until(0, &mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes)
                .trim_end_matches('\0')
                .to_owned())
        };
        self.values(tag).map(read).collect()
    }
}
