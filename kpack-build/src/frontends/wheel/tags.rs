//! The parts of a wheel's file name, and the machines that its tags stand for.

use std::collections::BTreeSet;
use std::fmt;

/// `NAME-VERSION(-BUILD)?-PYTHON-ABI-PLATFORM(-LABEL)?`, without the name. The label is a variant's (PEP 825).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Tags {
    pub version: String,
    pub build: Option<String>,
    pub python: String,
    pub abi: String,
    pub platform: String,
    pub label: Option<String>,
}

/// What environment markers can say of a platform. `None` is any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Machines<'a> {
    sys_platform: Option<&'a str>,
    platform_machine: Option<&'a str>,
}

impl Tags {
    pub fn parse(stem: &str) -> Option<Self> {
        let mut parts = stem.split('-').skip(1).map(str::to_owned).peekable();
        let version = parts.next()?;
        // A build tag begins with a digit, and a Python tag never does.
        let build = parts.next_if(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        let tags = Self {
            version,
            build,
            python: parts.next()?,
            abi: parts.next()?,
            platform: parts.next()?,
            label: parts.next(),
        };
        (parts.next().is_none() && !stem.contains(char::is_whitespace)).then_some(tags)
    }

    /// The same for every Python 3.
    pub fn for_any_python(&self) -> Self {
        Self {
            python: "py3".into(),
            abi: "none".into(),
            ..self.clone()
        }
    }

    /// The tags of a wheel for just the Pythons of `self` and `others`. A wheel for any Python would claim those of a
    /// later run too, whose code may differ.
    pub fn joined<'a>(&self, others: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let join = |field: fn(&Self) -> &str| {
            let mut tags: BTreeSet<&str> = field(self).split('.').collect();
            tags.extend(others.clone().flat_map(|other| field(other).split('.')));
            Vec::from_iter(tags).join(".")
        };
        Self {
            python: join(|tags| &tags.python),
            abi: join(|tags| &tags.abi),
            ..self.clone()
        }
    }

    /// Whether a device wheel with these tags serves a host wheel with `host`.
    pub fn serves(&self, host: &Self) -> bool {
        *self == host.for_any_python()
            || (self.for_any_python() == host.for_any_python()
                && self.joined([host].into_iter()) == self.joined([].into_iter()))
    }

    /// The lines of a `WHEEL` file. Installers go by the file name, so these follow it.
    pub fn lines(&self) -> String {
        let mut text = String::from_iter(self.build.iter().map(|it| format!("Build: {it}\n")));
        for python in self.python.split('.') {
            for abi in self.abi.split('.') {
                text.extend(
                    self.platform
                        .split('.')
                        .map(|platform| format!("Tag: {python}-{abi}-{platform}\n")),
                );
            }
        }
        text
    }

    pub fn machines(&self) -> Machines<'_> {
        let all: Vec<_> = self.platform.split('.').map(Machines::of).collect();
        let common = |field: for<'a> fn(&Machines<'a>) -> Option<&'a str>| {
            field(&all[0]).filter(|first| all.iter().all(|it| field(it) == Some(first)))
        };
        Machines {
            sys_platform: common(|it| it.sys_platform),
            platform_machine: common(|it| it.platform_machine),
        }
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = self
            .build
            .iter()
            .chain([&self.python, &self.abi, &self.platform])
            .chain(&self.label);
        write!(f, "{}", self.version)
            .and_then(|()| rest.into_iter().try_for_each(|part| write!(f, "-{part}")))
    }
}

impl<'a> Machines<'a> {
    fn of(platform: &'a str) -> Self {
        let machine = |names: &[&'a str]| names.iter().copied().find(|it| platform.ends_with(it));
        let (sys_platform, platform_machine) = match platform {
            "win_amd64" => (Some("win32"), Some("AMD64")),
            "win_arm64" => (Some("win32"), Some("ARM64")),
            "win32" => (Some("win32"), None),
            _ if platform.starts_with("macosx") => (Some("darwin"), machine(&["x86_64", "arm64"])),
            // A 32-bit Python may report the 64-bit machine that it runs on.
            _ if platform.contains("linux") => (
                Some("linux"),
                machine(&["x86_64", "aarch64", "ppc64le", "s390x", "riscv64"]),
            ),
            _ => (None, None),
        };
        Self {
            sys_platform,
            platform_machine,
        }
    }

    /// Whether some machine is among both.
    pub fn overlap(&self, other: &Self) -> bool {
        let agree = |a: Option<&str>, b: Option<&str>| a.is_none() || b.is_none() || a == b;
        agree(self.sys_platform, other.sys_platform)
            && agree(self.platform_machine, other.platform_machine)
    }

    /// The environment marker, unless it is every machine.
    pub fn marker(&self) -> Option<String> {
        let machine = self
            .platform_machine
            .map(|it| format!(" and platform_machine == \"{it}\""))
            .unwrap_or_default();
        self.sys_platform
            .map(|it| format!("sys_platform == \"{it}\"{machine}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_build_tag_and_label() {
        for rest in [
            "1.0-py3-none-any",
            "1.0-2b-cp312-abi3-linux_x86_64",
            "1.0-py3-none-linux_x86_64-rocm7",
        ] {
            assert_eq!(
                Tags::parse(&format!("demo-{rest}")).unwrap().to_string(),
                rest
            );
        }
        assert_eq!(
            Tags::parse("demo-1.0-py3-none-linux_x86_64-rocm7")
                .unwrap()
                .lines(),
            "Tag: py3-none-linux_x86_64\n"
        );
        assert_eq!(Tags::parse("demo-1.0"), None);
    }

    #[test]
    fn markers_tell_systems_apart_but_not_c_libraries() {
        let overlap = |a, b| Machines::of(a).overlap(&Machines::of(b));
        assert!(
            overlap("manylinux_2_28_x86_64", "musllinux_1_2_x86_64") && overlap("any", "win_amd64")
        );
        assert!(
            !overlap("linux_x86_64", "linux_aarch64")
                && !overlap("linux_x86_64", "macosx_11_0_x86_64")
        );
    }
}
