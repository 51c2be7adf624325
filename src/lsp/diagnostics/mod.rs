//! Diagnostics for a file or a directory, which may take several servers.

mod cargo;
mod collect;
mod tsserver;

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::disk::Snapshot;
use super::documents::KEPT_OPEN;
use super::heard::Reach;
use super::pool::{Route, Target};
use super::tools::DEFAULT_LIMIT;
use super::{Diagnostic, DiagnosticsRequest, Listing, Pool, Tool, invalid, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

const MAX_FILES: usize = 2000;
const MAX_SKIPS_NAMED: usize = 10;

pub(super) fn run(
    pool: &Pool,
    tool: &DiagnosticsRequest,
    options: &CallOptions,
) -> Result<Listing<Diagnostic>, Error> {
    let (groups, mut notes) =
        survey(pool, &tool.file_path).map_err(refused::<DiagnosticsRequest>)?;
    let (mut found, mut options) = (Vec::new(), options.clone());
    // One deadline holds for all the servers.
    options.began.get_or_insert_with(Instant::now);
    for (route, files) in groups {
        let checked =
            pool.session::<DiagnosticsRequest, _>(&route, Reach::File, &options, |session| {
                let mut found = Vec::new();
                for batch in files.chunks(KEPT_OPEN) {
                    found.extend(session.diagnose(batch)?);
                }
                Ok((found, session.notes().into_iter().chain(session.errors_elsewhere(&files))))
            });
        let (more, remarks) = checked?;
        options.follows_effect = true;
        found.extend(more);
        notes.extend(remarks);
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
fn survey(pool: &Pool, path: &Path) -> Result<(Vec<Group>, Vec<String>), Fault> {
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
