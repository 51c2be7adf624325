//! Diagnostics for a file or a directory, which may take several servers.

mod cargo;
mod collect;
mod tsserver;

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Tool;
use super::listing::{DEFAULT_LIMIT, Listing};
use crate::lsp::client::Scope;
use crate::lsp::workspace::{KEPT_OPEN, Location, Pool, Route, Snapshot, Target};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

const MAX_FILES: usize = 2000;
const MAX_SKIPS_NAMED: usize = 10;

request! {
    /// Checks the text that is on disk now. The most severe findings come first.
    #[serde(rename_all = "camelCase")]
    pub struct DiagnosticsRequest {
        file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        severity: Option<Severity>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl DiagnosticsRequest {
    /// Checks a file, or the source files in and below a directory.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { file_path: path.into(), severity: None, limit: None }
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
    let (groups, mut notes) = group_by_server(pool, &tool.file_path)
        .map_err(|it| refused(DiagnosticsRequest::NAME, it))?;
    let (mut found, mut options) = (Vec::new(), options.clone());
    // One deadline holds for all the servers.
    options.began.get_or_insert_with(Instant::now);
    for (route, files) in groups {
        let (more, more_notes) = pool.run(&route, Scope::File, &options, |call| {
            let mut found = Vec::new();
            for batch in files.chunks(KEPT_OPEN) {
                found.extend(call.diagnose(batch)?);
            }
            call.gaps.extend(call.errors_elsewhere(&files));
            Ok((found, call.notes()))
        })?;
        options.follows_effect = true;
        found.extend(more);
        notes.extend(more_notes);
        let id = &route.launch.definition.id;
        notes.extend(route.instead_of.map(|advice| format!("checked only by {id}: {advice}")));
    }
    found.retain(|diagnostic| tool.severity.is_none_or(|least| diagnostic.severity <= least));
    found.sort();
    found.dedup();
    Ok(Listing::new(found, tool.limit.unwrap_or(DEFAULT_LIMIT), notes))
}

type Group = (Route, Vec<PathBuf>);

/// The files to check by their server, and notes on those that cannot be checked.
fn group_by_server(pool: &Pool, path: &Path) -> Result<(Vec<Group>, Vec<String>), Fault> {
    let (known, path) = (pool.context.definitions()?, pool.context.resolve(path)?);
    if !path.is_dir() {
        let Target { file, route, .. } =
            pool.target_among(&known, &path, DiagnosticsRequest::NAME)?;
        return Ok((vec![(route, vec![file])], Vec::new()));
    }
    let only = pool.context.named_by_command(&known).map(std::slice::from_ref);
    let is_source = |file: &&PathBuf| {
        only.unwrap_or(&known).iter().any(|definition| definition.language(file).is_some())
    };
    let disk = Snapshot::take(&path, || Ok(()))?;
    let files: Vec<_> = disk.files().filter(is_source).collect();
    if files.len() > MAX_FILES {
        let (path, count) = (path.display(), files.len());
        let why = format!("{path} has {count} source files, over the limit of {MAX_FILES}");
        return Err(Fault::new(ErrorKind::TooLarge, why));
    }
    let (mut groups, mut skipped) = (Vec::<Group>::new(), Vec::new());
    for file in files {
        match pool.target_among(&known, file, DiagnosticsRequest::NAME) {
            Ok(Target { file, route, .. }) => {
                match groups.iter_mut().find(|(other, _)| other.launch == route.launch) {
                    Some((_, files)) if files.contains(&file) => {}
                    Some((_, files)) => files.push(file),
                    None => groups.push((route, vec![file])),
                }
            }
            Err(fault) => skipped.push((file, fault)),
        }
    }
    if groups.is_empty() {
        let none = || invalid(format!("{} has no file in a known language", path.display()));
        return Err(skipped.into_iter().next().map_or_else(none, |(_, fault)| fault));
    }
    let named = skipped.iter().take(MAX_SKIPS_NAMED);
    let mut notes: Vec<_> =
        named.map(|(file, fault)| format!("{} was not checked: {fault}", file.display())).collect();
    if skipped.len() > MAX_SKIPS_NAMED {
        notes.push(format!("{} more files were not checked", skipped.len() - MAX_SKIPS_NAMED));
    }
    Ok((groups, notes))
}
