//! What is wrong with a file, and where.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// A flaw of a file, or of one server in it. Its text names the file, then the server and the key
/// or else the line and the column. It never quotes a value.
///
/// If the file cannot be read, its source is the [`io::Error`].
///
/// ```
/// use std::{error::Error, io};
/// use steadfast::registry::Config;
///
/// let error = Config::read("no-such-file.json").unwrap_err();
/// let cause = error.source().and_then(|source| source.downcast_ref::<io::Error>());
/// assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
/// ```
#[derive(Clone, Debug)]
pub struct ConfigError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    file: PathBuf,
    position: Option<(usize, usize)>,
    server: Option<String>,
    flaw: Flaw,
    source: Option<Arc<io::Error>>,
}

/// An error that does not know its file and server yet.
#[derive(Clone, Debug)]
pub(super) struct Flaw {
    key: String,
    what: String,
}

impl Flaw {
    pub(super) fn new(what: impl Into<String>) -> Self {
        Self::at("", what)
    }

    pub(super) fn at(key: &str, what: impl Into<String>) -> Self {
        Self { key: key.into(), what: what.into() }
    }
}

impl ConfigError {
    pub(super) fn new(file: &Path, server: Option<&str>, flaw: Flaw) -> Self {
        let server = server.map(Into::into);
        Self(Box::new(Details { file: file.into(), position: None, server, flaw, source: None }))
    }

    pub(super) fn unreadable(file: &Path, source: io::Error) -> Self {
        let mut error = Self::new(file, None, Flaw::new(format!("cannot be read: {source}")));
        error.0.source = Some(Arc::new(source));
        error
    }

    pub(super) fn syntax(file: &Path, text: &str, offset: usize, what: String) -> Self {
        let before = text.char_indices().take_while(|(index, _)| *index < offset);
        let position = before.fold((1, 1), |(line, column), (_, character)| match character {
            '\n' => (line + 1, 1),
            _ => (line, column + 1),
        });
        let mut error = Self::new(file, None, Flaw::new(what));
        error.0.position = Some(position);
        error
    }

    /// The path of the key at fault within its server, such as `env.API_KEY` or `args[1]`.
    pub fn key(&self) -> Option<&str> {
        Some(self.0.flaw.key.as_str()).filter(|key| !key.is_empty())
    }

    /// The line and the column of a syntax error, in characters from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.position
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.0.file.display())?;
        if let Some((line, column)) = self.position() {
            write!(f, "line {line}, column {column}: ")?;
        }
        if let Some(server) = &self.0.server {
            write!(f, "server {server:?}: ")?;
        }
        if let Some(key) = self.key() {
            write!(f, "`{key}`: ")?;
        }
        f.write_str(&self.0.flaw.what)
    }
}

impl std::error::Error for ConfigError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
