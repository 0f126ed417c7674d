//! Fills in `install.sh` and `install.ps1` for one release. The user's text goes into them only as quoted data.

use super::index::DownloadIndex;
use crate::config::{HOST, PackageName};
use crate::report::text::{joined, size};
use kpack_format::Processor;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// All but the unreserved characters of RFC 3986.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// In each script, the lines between these two stand for the release.
const START: &str = "# >>> The release\n";
const END: &str = "# <<< The release\n";

/// What both scripts know of the release.
#[derive(Serialize)]
pub(super) struct Installer<'a> {
    name: &'a str,
    product: &'a str,
    has_gpu_code: bool,
    format: String,
    /// The GPUs that all of it runs on.
    gpus_of_release: String,
    /// All that any GPU needs, with `host` last.
    all_packages: Vec<&'a PackageName>,
    packages: BTreeMap<&'a PackageName, Package<'a>>,
    /// By the name of a GPU or of a package.
    choices: BTreeMap<&'a str, Choice<'a>>,
}

#[derive(Serialize)]
struct Package<'a> {
    file: &'a str,
    url_path: String,
    sha256: &'a str,
    size: String,
}

#[derive(Clone, Serialize)]
struct Choice<'a> {
    needs: Vec<&'a PackageName>,
    is_complete: bool,
}

impl<'a> Installer<'a> {
    pub fn new(index: &'a DownloadIndex) -> Self {
        let mut packages = BTreeMap::new();
        for download in &index.files {
            let package = Package {
                file: &download.file,
                url_path: utf8_percent_encode(&download.file, ESCAPED_IN_URLS).to_string(),
                sha256: &download.sha256,
                size: size(download.bytes),
            };
            packages.insert(&download.package, package);
        }
        let mut choices = BTreeMap::new();
        let mut complete_gpus = Vec::new();
        let mut device_packages = BTreeSet::new();
        for (gpu, downloads) in &index.processors {
            let needs: Vec<_> = index
                .needed_by(downloads)
                .map(|download| &download.package)
                .collect();
            device_packages.extend(needs.iter().copied().filter(|package| !package.is_host()));
            choices.insert(
                gpu.as_str(),
                Choice {
                    needs,
                    is_complete: downloads.complete,
                },
            );
            if downloads.complete && *gpu != Processor::SPIRV {
                complete_gpus.push(gpu);
            }
        }
        add_package_choices(index, &mut choices);
        Self {
            name: &index.name,
            product: &index.product,
            has_gpu_code: !index.processors.is_empty(),
            format: index.format.to_string(),
            gpus_of_release: if complete_gpus.is_empty() {
                "no GPU".into()
            } else {
                joined(complete_gpus, " ")
            },
            all_packages: device_packages.into_iter().chain([&HOST]).collect(),
            packages,
            choices,
        }
    }

    pub fn shell_script(&self) -> String {
        let mut lines = vec![
            format!("name={}", quoted(self.name)),
            format!("product={}", quoted(self.product)),
            format!("has_gpu_code={}", flag(self.has_gpu_code)),
            format!("format={}", self.format),
            format!("gpus_of_release={}", quoted(&self.gpus_of_release)),
            format!("all_packages={}", quoted(&joined(&self.all_packages, " "))),
            "describe_package() {\n  case $1 in".into(),
        ];
        for (
            name,
            Package {
                file,
                url_path,
                sha256,
                size,
            },
        ) in &self.packages
        {
            let [file, url_path, size] = [file, url_path.as_str(), size].map(quoted);
            lines.push(format!(
                "    '{name}') file={file} url_path={url_path} sha256={sha256} size={size} ;;"
            ));
        }
        lines.push("  esac\n}\ndescribe_gpu() {\n  case $1 in".into());
        for (name, choice) in &self.choices {
            let needs = quoted(&joined(&choice.needs, " "));
            let is_complete = flag(choice.is_complete);
            lines.push(format!(
                "    '{name}') needs={needs} is_complete={is_complete} ;;"
            ));
        }
        lines.push("    *) return 1 ;;\n  esac\n}\n".into());
        fill_in(include_str!("install.sh"), &lines.join("\n"))
    }

    pub fn powershell_script(&self) -> String {
        // Windows PowerShell reads a script in the system's code page, so this one is all ASCII.
        let mut json = String::new();
        for unit in serde_json::json!(self).to_string().encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if byte.is_ascii() && byte != b'\'' => json.push(byte.into()),
                _ => json += &format!("\\u{unit:04x}"),
            }
        }
        fill_in(
            include_str!("install.ps1"),
            &format!("$Release = ConvertFrom-Json '{json}'\n"),
        )
    }
}

/// The resolver names a missing package, so a user can choose by that name too. It then comes with the fewest others
/// that any GPU has it with. A debug package comes with what its stripped one does.
fn add_package_choices<'a>(index: &'a DownloadIndex, choices: &mut BTreeMap<&'a str, Choice<'a>>) {
    let of_gpus: Vec<Choice<'a>> = choices.values().cloned().collect();
    for package in index.files.iter().map(|download| &download.package) {
        let suits = |choice: &&Choice<'_>| {
            choice
                .needs
                .iter()
                .any(|it| *it == package || it.debug() == *package)
        };
        let mut needs = match of_gpus
            .iter()
            .filter(suits)
            .min_by_key(|choice| choice.needs.len())
        {
            Some(choice) if !package.is_host() => choice.needs.clone(),
            _ => Vec::new(),
        };
        if !needs.contains(&package) {
            needs.push(package);
        }
        choices.entry(package.as_str()).or_insert(Choice {
            needs,
            is_complete: true,
        });
    }
}

/// In the shell script, an empty value means no.
fn flag(is_set: bool) -> &'static str {
    if is_set { "yes" } else { "''" }
}

/// `text` as one word of a POSIX shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn fill_in(script: &str, release: &str) -> String {
    // A checkout on Windows may have other line ends.
    let script = script.replace("\r\n", "\n");
    let (before, rest) = script.split_once(START).expect("the script has this line");
    let (_, after) = rest.split_once(END).expect("the script has this line");
    [before, release, after].concat()
}
