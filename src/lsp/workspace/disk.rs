//! Finds out which files changed, by comparing two scans. A watcher's events would come too late
//! for a query that follows a write at once.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::files::read_bytes;
use super::os;
use crate::error::{ErrorKind, Fault};

pub(super) const MAX_ENTRIES: usize = 500_000;
/// Within this time, a second write can leave a file's timestamps as they were.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// The numbers are LSP's `FileChangeType`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Created = 1,
    Changed = 2,
    Deleted = 3,
}

struct Stamp {
    identity: (u64, u64, [Option<SystemTime>; 2]),
    is_file: bool,
    /// A hash of the contents, for a file that changed within the last `CLOCK_TICK`.
    digest: Option<u64>,
}

impl Stamp {
    fn take(path: &Path) -> Option<Self> {
        let it = fs::metadata(path).ok()?;
        let times = [it.modified().ok(), os::changed_at(&it)];
        let fresh = os::changed_at(&it)
            .and_then(|at| at.elapsed().ok())
            .is_some_and(|age| age < CLOCK_TICK);
        let digest = if fresh { digest(path) } else { None };
        Some(Self { identity: (os::serial(&it), it.len(), times), is_file: it.is_file(), digest })
    }

    fn matches(&self, path: &Path, now: &Self) -> bool {
        self.identity == now.identity
            && (self.digest.is_none() || self.digest == now.digest.or_else(|| digest(path)))
    }
}

fn digest(path: &Path) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&read_bytes(path).ok()?);
    Some(hasher.finish())
}

#[derive(Default)]
pub(crate) struct Snapshot(BTreeMap<PathBuf, Stamp>);

impl Snapshot {
    /// `proceed` is asked now and then, and can end the scan.
    pub(crate) fn take(
        root: &Path,
        mut proceed: impl FnMut() -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        let (mut stamps, mut directories, mut seen) = (BTreeMap::new(), vec![root.to_owned()], 0);
        while let Some(directory) = directories.pop() {
            // What we cannot list, a server cannot either.
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MAX_ENTRIES {
                    let why = format!("{} holds over {MAX_ENTRIES} files", root.display());
                    return Err(Fault::new(ErrorKind::TooLarge, why));
                } else if seen % 1024 == 0 {
                    proceed()?;
                }
                let path = entry.path();
                // `node_modules` is too large to scan. Its own stamp changes with each package.
                if entry.file_type().is_ok_and(|it| it.is_dir()) && !path.ends_with("node_modules")
                {
                    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                    if path.join("pyvenv.cfg").exists() {
                        stamps.extend(site_packages(&path));
                    } else if !is_hidden && !is_cache(&path) {
                        directories.push(path);
                    }
                } else if let Some(stamp) = Stamp::take(&path) {
                    stamps.insert(path, stamp);
                }
            }
        }
        Ok(Self(stamps))
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|(_, stamp)| stamp.is_file).map(|(path, _)| path)
    }

    pub(crate) fn changes_since(&self, old: &Self) -> Vec<(PathBuf, Change)> {
        let present = self.0.iter().filter_map(|(path, now)| match old.0.get(path) {
            None => Some((path, Change::Created)),
            Some(then) => (!then.matches(path, now)).then_some((path, Change::Changed)),
        });
        let gone = old.0.keys().filter(|path| !self.0.contains_key(*path));
        let all = present.chain(gone.map(|path| (path, Change::Deleted)));
        all.map(|(path, change)| (path.clone(), change)).collect()
    }

    /// Whether a file is still what a server that started at `start` has been told of.
    pub(crate) fn is_unchanged(&self, path: &Path, start: SystemTime) -> bool {
        match self.0.get(path) {
            Some(then) => Stamp::take(path).is_some_and(|now| then.matches(path, &now)),
            // It was not scanned, so neither it nor, for a link, its target may be newer.
            None => [fs::symlink_metadata(path), fs::metadata(path)].into_iter().all(|it| {
                let touched =
                    it.ok().and_then(|it| Some(os::changed_at(&it)?.max(it.modified().ok()?)));
                touched.is_some_and(|at| at < start)
            }),
        }
    }
}

/// Build caches and Python environments.
pub(super) fn is_cache(directory: &Path) -> bool {
    directory.ends_with("__pycache__")
        || ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"]
            .iter()
            .any(|sign| directory.join(sign).exists())
}

/// Where a Python environment keeps its packages, whose stamp changes with each of them.
fn site_packages(environment: &Path) -> impl Iterator<Item = (PathBuf, Stamp)> {
    let versions = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    let parents = versions.map(|it| it.path()).chain([environment.join("Lib")]);
    parents
        .map(|it| it.join("site-packages"))
        .filter_map(|it| Some((it.clone(), Stamp::take(&it)?)))
}
