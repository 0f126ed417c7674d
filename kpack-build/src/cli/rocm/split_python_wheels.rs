//! A wheel split under rocm-kpack's names, with archives that its binaries share.

use super::common::Ignored;
use super::common::{Storage, warn_of_fat};
use crate::cli::common::Common;
use crate::config::{Given, Settings};
use crate::engine::Group;
use crate::error::{Error, Result};
use crate::frontends::wheel::{self, Convention, name_token};
use clap::Args;
use std::path::PathBuf;

const TORCH_DATABASES: [&str; 5] = ["rocblas", "hipblaslt", "hipsparselt", "aotriton", "miopen"];

#[derive(Args, Debug)]
pub(crate) struct SplitPythonWheels {
    /// A wheel, or an unpacked one
    #[arg(long, value_name = "PATH")]
    input: PathBuf,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// A device wheel is <prefix>-<target>
    #[arg(long, value_name = "PREFIX")]
    device_package_prefix: String,
    /// The folder of the wheel whose binaries are split
    #[arg(long, value_name = "DIR")]
    overlay_root: String,
    /// Requirements of each device wheel, where @GFXARCH@ stands for its target
    #[arg(long, num_args = 0.., value_name = "REQUIREMENT", action = clap::ArgAction::Set)]
    device_requires_dist: Vec<String>,
    /// Zip files, or unpacked wheels
    #[arg(long, value_parser = ["wheel", "directory"], default_value = "wheel")]
    output_format: String,
    /// Move the kernel databases that PyTorch bundles
    #[arg(long, value_parser = ["torch-fat"])]
    wheel_type: Option<String>,
    /// The presets of kernel databases to move instead
    #[arg(long, num_args = 0.., value_name = "PRESET", action = clap::ArgAction::Set)]
    databases: Option<Vec<String>>,
    #[arg(long, hide = true)]
    generate_variant_wheel: bool,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    ignored: Ignored,
}

impl SplitPythonWheels {
    pub(super) fn run(self, mut given: Given, common: &Common) -> Result<()> {
        if self.generate_variant_wheel {
            return Err(Error::new(
                "--generate-variant-wheel is not supported: variant wheels are experimental; the host wheel's extras choose the device wheels",
            ));
        }
        if let Some(text) = self
            .device_requires_dist
            .iter()
            .find(|it| it.contains(char::is_control))
        {
            return Err(Error::new(format!(
                "the requirement {text:?} is not one line"
            )));
        }
        let device_prefix =
            name_token(&self.device_package_prefix, "--device-package-prefix")?.to_owned();
        self.storage.add_to(&mut given);
        let of_type = || {
            TORCH_DATABASES
                .iter()
                .filter(|_| self.wheel_type.is_some())
                .map(|it| it.to_string())
                .collect()
        };
        for preset in self.databases.unwrap_or_else(of_type) {
            given.manifest.add_database_preset(&preset)?;
        }
        let root = self
            .overlay_root
            .split(['/', '\\'])
            .filter(|it| !["", "."].contains(it))
            .flat_map(|it| [it, "/"])
            .collect();
        let settings = Settings::resolve(&given)?;
        let report = wheel::split(
            &settings,
            std::slice::from_ref(&self.input),
            &self.output_dir,
            |host| {
                let group = host.name.to_ascii_lowercase().replace('-', "_");

                Convention {
                    device_prefix,
                    root,
                    group: Some(Group {
                        name: group,
                        ..Group::default()
                    }),
                    works_without_extra: false,
                    marks_folders: false,
                    // Callers may collect several builds in one folder.
                    replaces_earlier: false,
                    device_requirements: self.device_requires_dist,
                    as_folders: self.output_format == "directory",
                }
            },
            &|_, _| {},
        )?;
        if common.verbose || settings.dry_run || common.json {
            return common.print(&report);
        }
        warn_of_fat(&report.contents, common);
        Ok(())
    }
}
