//! What a release is called.

use super::container::DownloadFormat;
use crate::error::{Error, Result};
use regex::Regex;

/// A separator, numbers with dots, perhaps a word such as `rc1`, and then the end or another separator.
const VERSION: &str =
    r"[-_ ]v?[0-9]+(?:\.[0-9]+)*(?:[-.]?(?:alpha|beta|rc|pre|dev|post)\.?[0-9]*)?($|[-_ ])";

/// The name and the format of the files that [`Packer::split_to_downloads`](crate::Packer::split_to_downloads) writes.
#[derive(Clone, Debug)]
pub struct Release {
    pub(super) name: String,
    pub(super) product: String,
    pub(super) format: DownloadFormat,
}

impl Release {
    /// A release whose files begin with `name`, such as `app-1.0`. Its product is that name without the version.
    pub fn new(name: &str, format: DownloadFormat) -> Self {
        let version = Regex::new(VERSION).expect("it is valid");
        Self {
            name: name.to_owned(),
            product: version.replace(name, "$1").into_owned(),
            format,
        }
    }

    /// Names its product. An installer removes the files of earlier releases of the same product, and no others.
    pub fn product(self, product: &str) -> Self {
        Self {
            product: product.to_owned(),
            ..self
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        for name in [&self.name, &self.product] {
            let is_forbidden = |letter: char| letter.is_control() || "/\\:".contains(letter);
            if name.is_empty() || name.starts_with(['.', '-']) || name.contains(is_forbidden) {
                return Err(
                    Error::settings(format!("{name:?} cannot begin the names of files"))
                        .with_ways(&["Give {name} a value such as app-1.0."]),
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_is_taken_out_of_the_name() {
        for (name, product) in [
            ("app-1.0", "app"),
            ("app-v1.1-rc1", "app"),
            ("My App 2.0-beta", "My App"),
            ("app-1.0-h264", "app-h264"),
            ("app-h264-1.0", "app-h264"),
            ("app-1.0-devel", "app-devel"),
            ("app-3d", "app-3d"),
        ] {
            assert_eq!(Release::new(name, DownloadFormat::Zip).product, product);
        }
    }
}
