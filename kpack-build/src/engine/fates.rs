//! Chooses which fat binaries are split.

use super::item::{Fate, Item};
use super::job::Job;
use super::loading;
use crate::binary::{Fat, Loader, Reason};
use crate::config::DebugData;
use crate::error::{Error, ErrorKind, Result};
use rayon::prelude::*;

pub(super) fn choose(items: &mut [Item], job: &Job<'_>) -> Result<()> {
    let fates: Vec<_> = items
        .par_iter()
        .map(|item| fate_of(item, items, job))
        .collect();
    for (item, fate) in items.iter_mut().zip(fates) {
        if let Some(fate) = fate? {
            item.fate = fate;
        }
    }
    Ok(())
}

/// `None` if the item is no fat binary.
fn fate_of(item: &Item, items: &[Item], job: &Job<'_>) -> Result<Option<Fate>> {
    if item.is_excluded && (item.fat().is_some() || item.damage.is_some()) {
        return Ok(Some(Fate::LeaveFat(Reason::Excluded)));
    }
    let Some(fat) = item.fat() else {
        return Ok(None);
    };
    let rewriter = match &fat.rewriter {
        Ok(rewriter) => rewriter,
        Err(reason) => return Ok(Some(Fate::LeaveFat(reason.clone()))),
    };
    let loader = loading::loader(job.settings);
    if let Some(reason) = reason_in_code(fat, loader, job) {
        return Ok(Some(Fate::LeaveFat(reason)));
    }
    // The real digest is not known yet, so the marker is tried with the longest one.
    let has_debug_archives = job.settings.debug() == DebugData::Separate;
    let marker = job
        .naming
        .marker(&item.names(items), u64::MAX, has_debug_archives)?;
    Ok(Some(match rewriter.rewrite(&marker, loader) {
        Ok(_) => Fate::Split(loader),
        Err(reason) => Fate::LeaveFat(reason),
    }))
}

/// The reason to stay fat that the binary's targets give.
fn reason_in_code(fat: &Fat, loader: Loader, job: &Job<'_>) -> Option<Reason> {
    if loader == Loader::Runtime && fat.has_spirv() {
        return Some(Reason::Spirv);
    }
    if fat.targets().next().is_none() {
        return Some(Reason::unsupported("its bundles are empty"));
    }
    let keeps_code = fat
        .targets()
        .any(|target| job.settings.targets.keeps(target));
    if !keeps_code && !job.naming.serves_other_builds() {
        return Some(Reason::NoSelectedTarget);
    }
    None
}

/// With `strict`, fails if GPU code would stay in the host package.
pub(super) fn refuse_code_in_host(items: &[Item], job: &Job<'_>) -> Result<()> {
    if !job.settings.strict {
        return Ok(());
    }
    for item in items {
        let cause = match (&item.fate, &item.loose) {
            (Fate::LeaveFat(reason), _) if *reason != Reason::Excluded => {
                format!("it would stay fat, because {reason}")
            }
            (_, Some(loose)) => format!("it would stay in the host package with {}", loose.kind),
            _ => continue,
        };
        return Err(Error::at(&item.input.source, cause)
            .of_kind(ErrorKind::Strict)
            .with_ways(&[
                "To accept that for this file, list it under `exclude`.",
                "To accept it for every file, do not use {strict}.",
            ]));
    }
    Ok(())
}
