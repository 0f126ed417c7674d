//! What splitting a wheel did.

use crate::config::{Audience, PackageName};
use crate::error::OneLine;
use crate::report::Report;
use crate::report::text::{count, size, table};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// What [`Packer::split_wheels`](crate::Packer::split_wheels) wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WheelReport {
    /// The first wheel of the input that has GPU code. The sizes, extras and `contents` are of this one.
    #[serde(serialize_with = "crate::report::path")]
    pub input: PathBuf,
    /// Every wheel that was written, the host wheels first.
    pub wheels: Vec<WheelFile>,
    /// The extras that the host wheels gain, without the alias for each processor.
    pub extras: Vec<Extra>,
    /// The size of the wheel `input`.
    pub bytes_before: u64,
    /// What became of the members of `input`, at their unpacked sizes.
    pub contents: Report,
    /// The same for the other wheels of the input, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other_contents: BTreeMap<String, Report>,
    /// The new distributions, whose names must be registered with the index.
    pub projects: Vec<String>,
}

/// One wheel of the output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WheelFile {
    /// The file's name in the output folder.
    pub file: String,
    /// The package that the wheel holds. A selector holds none.
    pub package: Option<PackageName>,
    /// The wheel that it was made from.
    #[serde(skip)]
    pub input: PathBuf,
    /// The size of the file.
    pub bytes: u64,
}

/// An extra, by which a user asks for the code of some GPUs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extra {
    /// Its name, such as `device-rdna3`.
    pub name: String,
    /// The GPUs that the extra serves.
    pub processors: Vec<Audience>,
    /// The packages whose device wheels it brings.
    pub packages: Vec<PackageName>,
}

impl WheelReport {
    /// What the user of `extra` downloads for the platform of `input`.
    fn download_size(&self, extra: &Extra) -> u64 {
        let mut bytes = 0;
        for wheel in self.wheels.iter().filter(|wheel| wheel.input == self.input) {
            if wheel
                .package
                .as_ref()
                .is_some_and(|it| it.is_host() || extra.packages.contains(it))
            {
                bytes += wheel.bytes;
            }
        }
        bytes
    }

    /// Warns if the split costs every plain install, and saves no family's users as much as a quarter.
    pub(super) fn note_small_gain(&mut self) {
        let percents = || {
            self.extras
                .iter()
                .map(|extra| 100 * self.download_size(extra) / self.bytes_before.max(1))
        };
        if let (Some(least @ 75..), Some(most)) = (percents().min(), percents().max()) {
            // The notes on a tree speak of unpacked sizes.
            self.contents
                .notes
                .retain(|note| !note.starts_with("splitting "));
            self.contents.notes.push(format!(
                "the split hardly pays: an extra downloads at least {least}% of the original, and a plain install {most}%"
            ));
        }
    }
}

impl fmt::Display for WheelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.contents.fmt_files(f)?;
        for (stem, report) in &self.other_contents {
            writeln!(f, "In {}:", OneLine(stem))?;
            report.fmt_files(f)?;
        }
        let own = || self.wheels.iter().filter(|it| it.input == self.input);
        let host = own().next().expect("it has a host wheel");
        let devices = count(
            own()
                .filter(|it| it.package.as_ref().is_some_and(|it| !it.is_host()))
                .count(),
            "device wheel",
        );
        writeln!(
            f,
            "\nBefore: {}. After: {} in {}, and {devices}.",
            size(self.bytes_before),
            size(host.bytes),
            host.file
        )?;
        writeln!(f, "A user of each extra now downloads:")?;
        let rows = self.extras.iter().map(|extra| {
            let bytes = self.download_size(extra);
            let members = Some(crate::report::text::joined(&extra.processors, " "))
                .filter(|it| !extra.name.ends_with(it));
            [
                format!("[{}]", extra.name),
                size(bytes),
                format!("{}%", 100 * bytes / self.bytes_before.max(1)),
                members.unwrap_or_default(),
            ]
        });
        table(f, &rows.collect::<Vec<_>>(), &[1, 2])?;
        writeln!(
            f,
            "Register these projects, and upload their wheels before the host's:"
        )?;
        self.projects
            .iter()
            .try_for_each(|name| writeln!(f, "  {name}"))?;
        self.other_contents
            .values()
            .flat_map(|it| &it.notes)
            .filter(|it| !self.contents.notes.contains(it))
            .try_for_each(|note| writeln!(f, "Note: {}.", OneLine(note)))?;
        self.contents.fmt_notes(f)
    }
}
