//! Diagnostics for files and directories, which may take several servers.

mod cargo;
mod collect;
mod tsserver;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Tool;
use super::groups::{Groups, Need};
use super::listing::{DEFAULT_LIMIT, Listing};
use crate::lsp::client::Scope;
use crate::lsp::workspace::{KEPT_OPEN, Location, Pool};
use crate::{CallOptions, Error};

request! {
    /// Checks the text that is on disk now. The most severe findings come first.
    #[serde(rename_all = "camelCase")]
    pub struct DiagnosticsRequest {
        file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        more_paths: Option<Vec<PathBuf>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        severity: Option<Severity>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl DiagnosticsRequest {
    /// Checks a file, or the source files in and below a directory.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { file_path: path.into(), more_paths: None, severity: None, limit: None }
    }

    /// Checks this file or directory too.
    pub fn add_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.more_paths.get_or_insert_default().push(path.into());
        self
    }

    /// Leaves out what is less severe than this.
    pub fn severity(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

/// How severe a diagnostic is. The most severe sorts first.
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
    /// How severe it is.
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

pub(super) fn run(
    pool: &Pool,
    tool: &DiagnosticsRequest,
    options: &CallOptions,
) -> Result<Listing<Diagnostic>, Error> {
    let paths = Vec::from_iter(
        [&tool.file_path].into_iter().chain(tool.more_paths.iter().flatten()).cloned(),
    );
    let groups = Groups::of(pool, DiagnosticsRequest::NAME, Need::Every, &paths)?;
    let (mut found, notes) =
        groups.run(pool, (Scope::File, "checked"), options, |call, group| {
            let (definition, files) =
                (&call.launch.definition, Vec::from_iter(group.files.clone()));
            let mut found = Vec::new();
            for batch in files.chunks(KEPT_OPEN) {
                found.extend(call.diagnose(batch)?);
            }
            call.gaps.extend(call.errors_elsewhere(&files));
            let only = |advice| format!("checked only by {}: {advice}", definition.id);
            call.remarks.extend(group.route.instead_of.as_ref().map(only));
            Ok(found)
        })?;
    found.retain(|diagnostic| tool.severity.is_none_or(|least| diagnostic.severity <= least));
    found.sort();
    found.dedup();
    Ok(Listing::new(found, tool.limit.unwrap_or(DEFAULT_LIMIT), notes))
}
