//! Whether an archive is the one that a binary looks for. Its name alone proves nothing.

use super::read::Archive;
use crate::error::{Error, ErrorKind, Result};
use crate::marker::Marker;
use crate::target::TargetId;
use kpack_wire::seal::Misfit;

fn foreign(cause: String) -> Result<()> {
    Err(Error::new(ErrorKind::Invalid, cause))
}

impl<S> Archive<S> {
    /// Fails if the archive does not belong to the binary with this `marker`, or is not for the `target` in its
    /// name.
    pub fn check_owner(&self, marker: &Marker, target: Option<&TargetId>) -> Result<()> {
        let own = String::from_utf8_lossy(self.header.processor());
        let processor = target.map_or(&*own, |it| it.processor());
        let lists = |processor: &str| {
            self.targets()
                .iter()
                .any(|it| it.split(':').next() == Some(processor))
        };
        let is_listed = || marker.processors_in(processor).into_iter().all(lists);
        match self.header.misfit(marker.identity, processor.as_bytes()) {
            Some(Misfit::Identity) => foreign(format!(
                "it does not belong to this build of {}",
                marker.kernel_name
            )),
            Some(Misfit::Processor) => {
                foreign(format!("it holds the code for {own}, not {processor}"))
            }
            None if target.is_some() && !is_listed() => {
                foreign(format!("it holds no code for {processor}"))
            }
            None => Ok(()),
        }
    }

    /// Like [`check_owner`](Self::check_owner). It also fails if the archive is from a build with another
    /// number of `bundles`.
    pub fn check_fit(
        &self,
        marker: &Marker,
        target: Option<&TargetId>,
        bundles: u32,
    ) -> Result<()> {
        self.check_owner(marker, target)?;
        let prefix = format!("{}#", marker.kernel_name);
        let keys = self.names_from(&prefix).filter_map(Marker::split_key);
        let indices: Vec<u32> = keys
            .filter(|key| key.0 == marker.kernel_name)
            .map(|key| key.1)
            .collect();
        // Only our markers list packages. Their archives list every bundle, and so does each sealed one.
        let is_own =
            !marker.packages.is_empty() && target.is_some_and(|it| it.features().next().is_none());
        let listed = match self.header.is_sealed() {
            true if marker.identity.is_some() && !indices.is_empty() => self.header.bundles(),
            is_sealed if is_own || (is_sealed && !indices.is_empty()) => indices.len() as u32,
            _ => bundles,
        };
        match indices
            .iter()
            .map(|index| index.saturating_add(1))
            .fold(listed, u32::max)
        {
            count if count == bundles && listed == bundles => Ok(()),
            count => foreign(format!(
                "it has {count} bundles of {}, which has {bundles}",
                marker.kernel_name
            )),
        }
    }
}
