use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, as one line that names the file and the cause. A few list ways forward below it.
#[derive(Clone)]
pub struct Error {
    path: Option<PathBuf>,
    /// Line and column.
    position: Option<(usize, usize)>,
    cause: String,
    ways: &'static [&'static str],
}

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { path: None, position: None, cause: cause.to_string(), ways: &[] }
    }

    pub(crate) fn with_ways(self, ways: &'static [&'static str]) -> Self {
        Self { ways, ..self }
    }

    pub(crate) fn at(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::new(cause).or_at(path)
    }

    /// Names the file, unless a step nearer to the cause already has.
    pub(crate) fn or_at(mut self, path: impl AsRef<Path>) -> Self {
        self.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Speaks of `original` where it spoke of its `copy`, which the user does not know.
    #[cfg(feature = "cli")]
    pub(crate) fn relocated(self, copy: &Path, original: &Path) -> Self {
        let path = self.path.map(|path| {
            path.strip_prefix(copy)
                .map_or(path.clone(), |it| original.components().chain(it.components()).collect())
        });
        let cause =
            self.cause.replace(&copy.display().to_string(), &original.display().to_string());
        Self { path, cause, ..self }
    }

    /// Points at the byte `offset` of the file's `text`.
    pub(crate) fn pointing(mut self, text: &str, offset: usize) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line = before.rsplit('\n').next().unwrap_or_default();
        self.position = Some((before.matches('\n').count() + 1, line.chars().count() + 1));
        self
    }

    /// The file at fault, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_ref().map(|path| path.display().to_string());
        let place = match (path, self.position) {
            (Some(path), Some((line, column))) => format!("{path}:{line}:{column}: "),
            (Some(path), None) => format!("{path}: "),
            (None, Some((line, column))) => format!("line {line}, column {column}: "),
            (None, None) => String::new(),
        };
        write!(f, "{}{}", OneLine(place), OneLine(&self.cause))?;
        self.ways.iter().try_for_each(|way| write!(f, "\n  {way}"))
    }
}

/// The same as `Display`, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        kpack_format::Error::from(error).into()
    }
}

impl From<kpack_format::Error> for Error {
    fn from(error: kpack_format::Error) -> Self {
        Self::new(error)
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
            if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) }
        }
        f.pad(&text)
    }
}
