//! The one error type, which names a file, a cause and the ways forward.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text is one line that names the file and the cause, and any ways forward below that.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    path: Option<PathBuf>,
    /// Line and column.
    position: Option<(usize, usize)>,
    cause: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// A way names a setting in braces, as in `{overwrite}`, so that each front end can spell it.
    ways: &'static [&'static str],
}

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Reading or writing failed. The error's `source` is usually the [`std::io::Error`].
    Io,
    /// An input is damaged, or is not what the call takes.
    Input,
    /// An archive of a split binary is not there.
    MissingArchive,
    /// The manifest or another setting is wrong.
    Settings,
    /// The output would replace or enter something that an earlier run did not write.
    Occupied,
    /// GPU code would stay in the host package, and the `strict` setting forbids that.
    Strict,
    /// No run gives this kind, since the resolver serves a HIP runtime without kpack.
    Runtime,
    /// The shards of a merge disagree.
    Conflict,
    /// CMake, Cargo or a compiler failed.
    Build,
}

impl Error {
    /// An error of the kind [`ErrorKind::Input`].
    pub(crate) fn new(cause: impl Display) -> Self {
        let (path, position, source) = (None, None, None);
        Self(Box::new(Inner {
            kind: ErrorKind::Input,
            path,
            position,
            cause: cause.to_string(),
            source,
            ways: &[],
        }))
    }

    pub(crate) fn settings(cause: impl Display) -> Self {
        Self::new(cause).of_kind(ErrorKind::Settings)
    }

    pub(crate) fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn with_ways(mut self, ways: &'static [&'static str]) -> Self {
        self.0.ways = ways;
        self
    }

    pub(crate) fn at(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::new(cause).or_at(path)
    }

    /// Names the file, unless a step nearer to the cause already has.
    pub(crate) fn or_at(mut self, path: impl AsRef<Path>) -> Self {
        self.0.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Makes the error name `original` in place of `copy`, a scratch folder that the user does not know.
    pub(crate) fn relocated(mut self, copy: &Path, original: &Path) -> Self {
        if let Some(rest) = self.path().and_then(|it| it.strip_prefix(copy).ok()) {
            self.0.path = Some(original.components().chain(rest.components()).collect());
        }
        self.0.cause = self
            .0
            .cause
            .replace(&copy.display().to_string(), &original.display().to_string());
        self
    }

    /// Points at the byte `offset` of the file's `text`.
    pub(crate) fn pointing(mut self, text: &str, offset: usize) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line = before.rsplit('\n').next().unwrap_or_default();
        self.0.position = Some((before.matches('\n').count() + 1, line.chars().count() + 1));
        self
    }

    /// The file at fault, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file and the cause, without the ways forward.
    pub(crate) fn first_line(&self) -> String {
        self.clone().with_ways(&[]).to_string()
    }

    /// The error's text, in which `spell` gives the words for a setting such as `assume-runtime`.
    pub(crate) fn text(&self, spell: impl Fn(&str) -> String) -> String {
        let place = match (self.path().map(Path::display), self.0.position) {
            (Some(path), Some((line, column))) => format!("{path}:{line}:{column}: "),
            (Some(path), None) => format!("{path}: "),
            (None, Some((line, column))) => format!("line {line}, column {column}: "),
            (None, None) => String::new(),
        };
        let mut text = format!("{}{}", OneLine(place), OneLine(&self.0.cause));
        for way in self.0.ways {
            let parts = way.split(['{', '}']).enumerate();
            text += "\n  ";
            text.extend(parts.map(|(at, part)| {
                if at % 2 == 1 {
                    spell(part)
                } else {
                    part.to_owned()
                }
            }));
        }
        text
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(|name| format!("the `{}` setting", name.replace('-', "_"))))
    }
}

/// The same as `Display`, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::new("the data ends early"),
            _ => Self::new(&error).of_kind(ErrorKind::Io),
        }
        .caused_by(error)
    }
}

impl From<kpack_format::Error> for Error {
    fn from(error: kpack_format::Error) -> Self {
        let is_io = error.kind() == kpack_format::ErrorKind::Io;
        Self::new(&error)
            .of_kind(if is_io {
                ErrorKind::Io
            } else {
                ErrorKind::Input
            })
            .caused_by(error)
    }
}

/// Adds the file's name to an error.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| error.into().or_at(path))
    }
}

/// Shows control characters as escapes, so that a name from a file cannot start a line of its own,
/// which Cargo or a terminal would obey.
pub(crate) struct OneLine<T>(pub T);

impl<T: Display> Display for OneLine<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for c in self.0.to_string().chars() {
            if c.is_control() {
                text.extend(c.escape_default())
            } else {
                text.push(c)
            }
        }
        f.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_front_end_spells_a_setting_and_no_name_starts_a_line() {
        let error = Error::at("a\n{b}", "no").with_ways(&["Use {in-place}."]);
        assert_eq!(
            error.to_string(),
            "a\\n{b}: no\n  Use the `in_place` setting."
        );
        assert_eq!(
            error.text(|it| format!("--{it}")),
            "a\\n{b}: no\n  Use --in-place."
        );
    }
}
