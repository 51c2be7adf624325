//! What the tools return. Lines count from 1, and characters from 0 in Unicode characters.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::State;

/// Results of one kind, in a stable order.
///
/// ```
/// use steadfast::lsp::{Pool, StatusRequest};
///
/// let servers = Pool::builder().command(["my-server"]).build().call(&StatusRequest::new())?;
/// assert_eq!((servers.total, servers.capped), (1, false));
/// assert_eq!(servers.items[0].id, "my-server");
/// # Ok::<(), steadfast::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The results, up to the tool's limit.
    pub items: Vec<T>,
    /// How many were found.
    pub total: usize,
    /// Whether `items` was cut short at the limit.
    pub capped: bool,
    /// What a reader must know before trusting the list, such as files that were not checked.
    pub notes: Vec<String>,
}

impl<T> Listing<T> {
    pub(super) fn new(mut items: Vec<T>, limit: usize, mut notes: Vec<String>) -> Self {
        let total = items.len();
        items.truncate(limit);
        if total > limit {
            notes.push(format!("capped: this lists {limit} of {total}"));
        }
        Self { items, total, capped: total > limit, notes }
    }
}

/// A stretch of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Location {
    /// An absolute path, or the server's URI for something that is not a file.
    pub file_path: PathBuf,
    /// The first line, from 1.
    pub line: u32,
    /// The first character, from 0.
    pub character: u32,
    /// The last line.
    pub end_line: u32,
    /// The character after the last.
    pub end_character: u32,
}

/// How grave a diagnostic is. The gravest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// The code is wrong. A diagnostic that names no severity counts as this.
    Error,
    /// The code may be wrong.
    Warning,
    /// Worth knowing.
    Information,
    /// A suggestion.
    #[serde(alias = "all")]
    Hint,
}

/// A server's finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How grave it is.
    pub severity: Severity,
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// What is wrong, perhaps in several lines.
    pub message: String,
    /// The name or number of the rule.
    pub code: Option<String>,
    /// The checker that found it.
    pub source: Option<String>,
}

/// Something that has a name in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// LSP's word for it in lower case, such as `function` or `enummember`, or else `unknown`.
    pub kind: String,
    /// The name of what it is part of.
    pub container: Option<String>,
    /// Where it is declared.
    #[serde(flatten)]
    pub location: Location,
}

/// A name that can be renamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Name {
    /// The name as it is now.
    pub name: String,
    /// Where it stands.
    #[serde(flatten)]
    pub location: Location,
}

/// What an edit changed, or in a dry run would change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edited {
    /// Whether any file was written.
    pub applied: bool,
    /// The files whose contents change.
    pub files: Vec<PathBuf>,
    /// The replacements, with positions from before the edit.
    pub edits: Listing<Replacement>,
}

/// One part of an edit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Replacement {
    /// What is replaced.
    #[serde(flatten)]
    pub location: Location,
    /// What takes its place.
    pub new_text: String,
}

/// The user's answer to "may this server be installed?".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Whoever asked may run the install hint.
    Allowed,
    /// It is not to be installed, and the user is not to be asked again.
    Declined,
}

/// One defined server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the config file.
    pub id: String,
    /// The file extensions that it serves.
    pub extensions: Vec<String>,
    /// Its program, if it is installed.
    pub program: Option<PathBuf>,
    /// How to install it.
    pub install_hint: Option<String>,
    /// What the user said about installing it.
    pub decision: Option<Decision>,
    /// The workspaces in which this pool has used it.
    pub workspaces: Vec<Workspace>,
}

/// One server in one workspace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Workspace {
    /// Where the workspace begins.
    pub root: PathBuf,
    /// Where the server is in its lifecycle.
    pub state: State,
    /// Its process, while there is one.
    pub pid: Option<u32>,
    /// How many times it has been started.
    pub epoch: u64,
}
