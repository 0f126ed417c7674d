//! What a run does for the binaries of its input that are split already.

use super::item::{Adopted, Item, Role};
use super::job::Job;
use crate::binary::installation;
use crate::config::Targets;
use crate::error::{At, Error, Result};
use crate::fs::portable;
use crate::report::text::count;
use rayon::prelude::*;

/// The faults that keep those binaries from finding their code.
pub(super) fn faults(items: &[Item]) -> Vec<Error> {
    let installed: Vec<_> =
        items.iter().filter_map(|item| Some(&item.already_split()?.installed)).collect();
    installation::faults(&installed, &Targets::default())
}

/// Plans the edits that renew each binary's resolver. With `renames`, its marker then also names the packages
/// that this run puts its archives in.
pub(super) fn plan_updates(items: &mut [Item], job: &Job<'_>, renames: bool) -> Result<()> {
    items.par_iter_mut().try_for_each(|item| {
        let Role::Split(binary) = &mut item.role else { return Ok(()) };
        let old = &binary.split.marker;
        let mut marker = old.clone();
        if renames {
            for (processor, package) in &mut marker.packages {
                let new = Adopted::package_of(old, old.label(processor), job.settings);
                *package = new.at(&item.input.source)?.into();
            }
            job.delivery.describe(&mut marker);
        }
        binary.edit = binary.split.plan_update(&item.input, marker)?;
        Ok(())
    })
}

/// Says which binaries have got a new resolver, and which should have and cannot.
pub(super) fn notes(items: &[Item]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut renewed = 0;
    for item in items {
        match item.already_split() {
            Some(binary) if !binary.split.needs.has_old_resolver() => {}
            Some(binary) if binary.edit.is_some() => renewed += 1,
            Some(_) => notes.push(format!(
                "{} cannot be changed, so it keeps an earlier release's resolver; pack its fat original again",
                portable(&item.input.path)
            )),
            None => {}
        }
    }
    if renewed > 0 {
        notes.push(format!("the resolver is renewed in {}", count(renewed, "binary")));
    }
    notes
}
