//! Gives archives that an earlier command has made, as those of shards are, the form that suits the download.

use crate::binary::runtime::FIRST_MAJOR;
use crate::binary::survey::Survey;
use crate::binary::{ResolverAge, Split, open_archive};
use crate::config::{Excludes, Method, Settings};
use crate::error::{At, Result};
use crate::fs::{Phase, Staged};
use crate::paths::parent;
use kpack_format::Processor;
use kpack_format::archive::Compression;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::Path;

/// Changes the archives of the packages in the scratch `folder`, unless the user has chosen their form.
pub(super) fn recode_archives(folder: &Path, best: Method, settings: &Settings) -> Result<()> {
    if settings.compression.is_some() {
        return Ok(());
    }
    let _phase = Phase::start("recoding archives");
    let mut forms = BTreeMap::new();
    // The command that has filled the folder has named the files that cannot be read.
    for file in Survey::of_packages(folder)?
        .code_files(&Excludes::default())
        .into_iter()
        .flatten()
    {
        if let Some(form) = file
            .split()
            .and_then(|split| form_for(split, best, settings))
        {
            forms.extend(
                file.archives()
                    .into_iter()
                    .map(|path| (path.to_owned(), form)),
            );
        }
    }
    Vec::from_iter(forms)
        .into_par_iter()
        .with_max_len(1)
        .try_for_each(|(path, form)| recode(&path, form))
}

/// `None` if the archives of `split` must stay as they are.
fn form_for(split: &Split, best: Method, settings: &Settings) -> Option<Compression> {
    // The first resolver would give HIP compressed bundles without a hash.
    if split.needs.resolver? == ResolverAge::Unhashed {
        return None;
    }
    if best == Method::None {
        return Some(Compression::None);
    }
    // Some releases of HIP do not look for SPIR-V in a compressed bundle.
    let packages = &split.marker.packages;
    let may_have_spirv = packages.is_empty() || packages.contains_key(Processor::SPIRV.as_str());
    let (_, major) = split.needs.hip()?;
    (major >= FIRST_MAJOR && !may_have_spirv).then(|| settings.zstd())
}

fn recode(path: &Path, form: Compression) -> Result<()> {
    let Some(archive) = open_archive(path)
        .ok()
        .filter(|archive| archive.differs_from(form))
    else {
        return Ok(());
    };
    let (staged, file) = Staged::private(parent(path)).at(path)?;
    archive.recode(&file, form).at(path)?;
    file.set_permissions(path.metadata().at(path)?.permissions())
        .at(path)?;
    drop(file);
    staged.publish(path)
}
