//! What is wrong with a file, and where.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct ConfigError(Arc<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{}: {flaw}", file.display())]
struct Details {
    file: PathBuf,
    /// What is wrong, after the server and the key or the position.
    flaw: String,
    key: Option<String>,
    position: Option<(usize, usize)>,
    source: Option<io::Error>,
    lacks_servers: bool,
}

impl Details {
    fn new(file: &Path, flaw: String) -> Self {
        Self {
            file: file.into(),
            flaw,
            key: None,
            position: None,
            source: None,
            lacks_servers: false,
        }
    }
}

/// An error that does not know its file and server yet.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Flaw {
    key: String,
    what: String,
    lacks_servers: bool,
}

impl Flaw {
    pub(super) fn new(what: impl Into<String>) -> Self {
        Self::at("", what)
    }

    pub(super) fn at(key: &str, what: impl Into<String>) -> Self {
        Self { key: key.into(), what: what.into(), lacks_servers: false }
    }

    pub(super) fn no_servers(what: String) -> Self {
        Self { lacks_servers: true, ..Self::new(what) }
    }

    /// Adds the warnings about the same key, since an unset variable is often why a value is bad.
    pub(super) fn explained_by(mut self, warnings: &[Self]) -> Self {
        for warning in warnings.iter().filter(|warning| warning.key == self.key) {
            self.what = format!("{} ({})", self.what, warning.what);
        }
        self
    }
}

impl ConfigError {
    pub(super) fn new(
        file: &Path,
        server: Option<&str>,
        Flaw { key, what, lacks_servers }: Flaw,
    ) -> Self {
        let server = server.map(|name| format!("server {name:?}: ")).unwrap_or_default();
        let key = Some(key).filter(|key| !key.is_empty());
        let at = key.as_ref().map(|key| format!("`{key}`: ")).unwrap_or_default();
        Self(Arc::new(Details {
            key,
            lacks_servers,
            ..Details::new(file, format!("{server}{at}{what}"))
        }))
    }

    pub(super) fn unreadable(file: &Path, source: io::Error) -> Self {
        let details = Details::new(file, format!("cannot be read: {source}"));
        Self(Arc::new(Details { source: Some(source), ..details }))
    }

    pub(super) fn syntax(file: &Path, text: &str, offset: usize, what: String) -> Self {
        let before = text.char_indices().take_while(|(index, _)| *index < offset);
        let (line, column) =
            before.fold((1, 1), |(line, column), (_, character)| match character {
                '\n' => (line + 1, 1),
                _ => (line, column + 1),
            });
        let details = Details::new(file, format!("line {line}, column {column}: {what}"));
        Self(Arc::new(Details { position: Some((line, column)), ..details }))
    }

    /// The path of the key at fault within its server, such as `env.API_KEY` or `args[1]`.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// Whether the file is sound, and only has no list of servers, as an editor's settings may.
    pub fn lacks_servers(&self) -> bool {
        self.0.lacks_servers
    }

    /// The line and the column of a syntax error, in characters from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.position
    }
}
