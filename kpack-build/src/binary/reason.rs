use serde::Serialize;
use std::fmt;

/// Why a file with device code stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "reason", content = "detail")]
#[non_exhaustive]
pub enum Reason {
    /// An `exclude` pattern matches the file.
    Excluded,
    /// `targets` keeps none of its code.
    NoSelectedTarget,
    /// The binary holds SPIR-V and gets no resolver. HIP itself never loads SPIR-V from an archive.
    Spirv,
    /// The binary needs the resolver and cannot take it. The text says why.
    NoResolver(String),
    /// The bundle entry with this ID is not HIP code for an AMD GPU.
    UnknownEntry(String),
    /// No wrapper registers its device code, or one of its bundles, with HIP.
    NoWrappers,
    /// Something other than a wrapper points into its bundles.
    OtherReference,
    /// The binary is signed.
    Signed,
    /// The file is an object file or a static library.
    NotLinked,
    /// The binary has a trait that the rewrite does not handle. The text names it.
    Unsupported(String),
}

impl Reason {
    pub(crate) fn unsupported(what: impl Into<String>) -> Self {
        Self::Unsupported(what.into())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Excluded => write!(f, "`exclude` matches it"),
            Self::NoSelectedTarget => write!(f, "`targets` keeps none of its code"),
            Self::Spirv => {
                write!(
                    f,
                    "it holds SPIR-V, which only the resolver loads from an archive"
                )
            }
            Self::NoResolver(cause) => write!(f, "it cannot take the resolver: {cause}"),
            Self::UnknownEntry(id) => write!(f, "it holds an entry of an unknown kind, {id:?}"),
            Self::NoWrappers => write!(f, "it has device code that no wrapper registers with HIP"),
            Self::OtherReference => {
                write!(f, "something other than a wrapper points into its bundles")
            }
            Self::Signed => write!(f, "it is signed; sign it after packing instead"),
            Self::NotLinked => write!(f, "it is not linked yet; pack what it is linked into"),
            Self::Unsupported(what) => f.write_str(what),
        }
    }
}
