//! What splitting a wheel did.

use crate::config::{Audience, PackageName};
use crate::report::Report;
use crate::report::text::{size, table};
use serde::Serialize;
use std::fmt;

#[derive(Debug, Serialize)]
pub(crate) struct WheelReport {
    /// The host's first.
    pub wheels: Vec<WheelFile>,
    pub extras: Vec<Extra>,
    pub bytes_before: u64,
    /// Of the members, at their unpacked sizes.
    pub contents: Report,
}

#[derive(Debug, Serialize)]
pub(crate) struct WheelFile {
    pub file: String,
    pub package: PackageName,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Extra {
    pub name: String,
    pub processors: Vec<Audience>,
    /// The packages whose device wheels it brings.
    pub packages: Vec<PackageName>,
}

impl fmt::Display for WheelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.contents.fmt_files(f)?;
        let (host, devices) =
            (&self.wheels[0], crate::report::text::count(self.wheels.len() - 1, "device wheel"));
        writeln!(
            f,
            "\nBefore: {}. After: {} in {}, and {devices}.",
            size(self.bytes_before),
            size(host.bytes),
            host.file
        )?;
        writeln!(f, "A user of each extra now downloads:")?;
        let rows = self.extras.iter().map(|extra| {
            let needed = self
                .wheels
                .iter()
                .filter(|it| it.package.is_host() || extra.packages.contains(&it.package));
            let bytes: u64 = needed.map(|it| it.bytes).sum();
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
        self.contents.fmt_notes(f)
    }
}
