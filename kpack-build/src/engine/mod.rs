//! The one packing engine. Each step reads only the results of earlier ones:
//!
//! `classify → plan → write archives → write host binaries → publish → account`
//!
//! A front end supplies the files, and a [`Layout`] that says where each output goes.

mod account;
mod archives;
mod classify;
mod databases;
mod folders;
mod guard;
mod layout;
pub(crate) mod naming;
mod plan;
mod publish;
mod recover;
mod shared;
pub(crate) mod staged;
mod stale;

#[cfg(feature = "cli")]
pub(crate) use folders::create_folders;
pub(crate) use folders::remove_empty_folders;
pub(crate) use guard::WOULD_REPLACE;
pub(crate) use layout::{Layout, Placement};
pub(crate) use shared::Shared;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::packer::Packer;
use crate::probe::{Runtime, is_runtime};
use crate::report::Report;
use crate::stat::Kind;
use classify::{Item, Role};
use folders::Folders;
use plan::Plan;
use publish::Publisher;
use std::sync::atomic::{AtomicU64, Ordering};

/// `inputs` is called late, since another run may still be changing an in-place tree.
pub(crate) fn run(
    packer: &Packer,
    layout: &Layout,
    inputs: impl FnOnce() -> Result<Vec<Input>>,
) -> Result<Report> {
    let config = &packer.config;
    let lock = || (!packer.dry_run).then(|| staged::lock(&layout.output)).transpose();
    let _early_lock = if layout.in_place() { lock()? } else { None };

    let mut items = classify::classify(inputs()?, config, layout)?;
    if layout.in_place() && !packer.dry_run && recover::finish_hard_links(&items)? {
        let inputs = items.into_iter().map(|item| Input::new(item.input.source, item.input.path));
        items = classify::classify(inputs.collect::<Result<_>>()?, config, layout)?;
    }
    if packer.unpack {
        classify::prepare_to_unpack(&mut items, &layout.tree)?;
    }
    let plan = Plan::new(&items, config, layout)?;
    let runtime = probe(&items, &plan, packer)?;
    if !packer.assume_runtime {
        runtime.require()?;
    }
    if packer.strict {
        refuse_left_fat(&items)?;
    }

    let is_new = !layout.output.exists();
    let _late_lock = if layout.in_place() || matches!(layout.placement, Placement::Artifacts(_)) {
        None
    } else {
        lock()?
    };
    let mut folders = Folders::plan(&items, &plan, layout, is_new);
    let earlier = guard::check(&items, &folders, layout, packer.overwrite)?;
    let progress = Progress::new(packer, &items, &plan, layout);
    let publisher = Publisher::new(&items, &plan, layout, &progress);

    let written = if packer.dry_run {
        archives::write(&plan, config.compression, None, &progress)?
    } else {
        folders.create(!earlier.is_empty())?;
        publisher.reserve_binaries()?;
        let write = || archives::write(&plan, config.compression, Some(layout), &progress);
        let (written, copied) = rayon::join(write, || publisher.copy_plain_files());
        copied?;
        written?
    };
    let named = naming::name(&items, &plan, layout, &written.hashes);
    let stale = stale::find(&items, &plan, layout, &named, &earlier)?;
    let sizes: Vec<u64> = written.archives.iter().map(|archive| archive.size).collect();
    let mut report = account::account(packer, &items, &plan, &named, &sizes, &stale, runtime)?;
    if !packer.dry_run {
        publisher.publish(written.archives, &named, &stale)?;
        folders.finish(&report)?;
        if !earlier.is_empty() && !packer.overwrite {
            report.notes.extend(account::leftovers(&report, layout));
        }
    }
    Ok(report)
}

fn probe(items: &[Item], plan: &Plan<'_>, packer: &Packer) -> Result<Runtime> {
    if plan.binaries.is_empty() {
        return Ok(Runtime::Unknown);
    }
    let binaries = plan.binaries.iter().map(|it| (it.input.source.as_path(), &it.fat.needs));
    let files = items.iter().map(|item| &item.input).filter(|input| input.stat.kind == Kind::File);
    Runtime::probe(
        binaries,
        files
            .map(|input| input.source.as_path())
            .filter(|path| is_runtime(path))
            .chain(packer.runtime_library.as_deref()),
    )
}

fn refuse_left_fat(items: &[Item]) -> Result<()> {
    items.iter().try_for_each(|item| match &item.role {
        Role::LeftFat(reason) if *reason != crate::Reason::Excluded => Err(Error::at(
            &item.input.source,
            format!("it would stay fat, which --strict forbids: {reason}"),
        )),
        _ => Ok(()),
    })
}

/// Counts the bytes that have been compressed or copied.
struct Progress<'a> {
    packer: &'a Packer,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    fn new(packer: &'a Packer, items: &[Item], plan: &Plan<'_>, layout: &Layout) -> Self {
        let copies =
            items.iter().filter(|item| item.is_copied() && !layout.in_place() && !packer.dry_run);
        let sizes = copies.map(|item| item.input.stat.size);
        let total = sizes.chain(plan.objects.iter().map(|object| object.entry.size)).sum();
        Self { packer, done: AtomicU64::new(0), total }
    }

    fn advance(&self, bytes: u64) {
        if let Some(callback) = &self.packer.progress {
            callback(self.done.fetch_add(bytes, Ordering::Relaxed) + bytes, self.total);
        }
    }
}
