//! Replaces the contents of several files: all of them, or none.
//!
//! New and old contents are first written beside each file. After that only renames are left, so a
//! full disk cannot stop an edit halfway, nor the undoing of one.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempPath;

use crate::error::Fault;
use crate::lsp::workspace::{os, read_bytes, stage};
use crate::lsp::{caused, invalid};

/// Held from the last check of the old contents to the last rename. Otherwise two servers that
/// edit one file could both pass the check, and the second would undo the first's edit.
static WRITING: Mutex<()> = Mutex::new(());

pub(crate) struct Rewrite {
    /// Not a link, so that links to it stay links.
    pub(crate) path: PathBuf,
    pub(crate) old: String,
    pub(crate) new: String,
}

#[derive(Debug)]
pub(crate) enum CommitFailure {
    /// The call ended before the first file was replaced.
    Stopped(Fault),
    /// Every file is as it was.
    Clean(Fault),
    /// Some files hold the edit, and the message says where their old contents are.
    Partial(Fault),
}

/// `proceed` can stop it until the first file is replaced. From then on it runs to its end.
pub(crate) fn commit(
    rewrites: &[Rewrite],
    deadline: Instant,
    proceed: impl FnMut() -> Result<(), Fault>,
) -> Result<(), CommitFailure> {
    commit_with(rewrites, deadline, proceed, |from, to| fs::rename(from, to))
}

fn commit_with(
    rewrites: &[Rewrite],
    deadline: Instant,
    mut proceed: impl FnMut() -> Result<(), Fault>,
    mut rename: impl FnMut(&Path, &Path) -> io::Result<()>,
) -> Result<(), CommitFailure> {
    let failed = |path: &Path, error| caused(format!("cannot write {}", path.display()), error);
    let mut staged = Vec::new();
    for rewrite in rewrites {
        proceed().map_err(CommitFailure::Stopped)?;
        let copies = stage_both(rewrite);
        staged.push(copies.map_err(|error| CommitFailure::Clean(failed(&rewrite.path, error)))?);
    }
    let busy = || CommitFailure::Clean(invalid("another edit was still being written"));
    let _writing = WRITING.try_lock_until(deadline).ok_or_else(busy)?;
    for Rewrite { path, old, .. } in rewrites {
        expect(path, old).map_err(|error| CommitFailure::Clean(failed(path, error)))?;
    }
    proceed().map_err(CommitFailure::Stopped)?;
    let mut done = Vec::new();
    for (rewrite, (new, old)) in rewrites.iter().zip(staged) {
        let path = &rewrite.path;
        if let Err(error) = expect(path, &rewrite.old).and_then(|()| rename(&new, path)) {
            return Err(roll_back(done, failed(path, error), rename));
        }
        done.push((rewrite, old));
    }
    Ok(())
}

fn roll_back(
    done: Vec<(&Rewrite, TempPath)>,
    cause: Fault,
    mut rename: impl FnMut(&Path, &Path) -> io::Result<()>,
) -> CommitFailure {
    let mut stuck = Vec::new();
    for (Rewrite { path, new, .. }, mut old) in done {
        if let Err(error) = expect(path, new).and_then(|()| rename(&old, path)) {
            old.disable_cleanup(true);
            let (path, old) = (path.display(), old.display());
            stuck.push(format!("{path} was edited and not restored ({error}): it was as in {old}"));
        }
    }
    if stuck.is_empty() {
        CommitFailure::Clean(cause)
    } else {
        CommitFailure::Partial(cause.remark(stuck.join("; ")))
    }
}

fn expect(path: &Path, contents: &str) -> io::Result<()> {
    if read_bytes(path)? == contents.as_bytes() {
        return Ok(());
    }
    Err(io::Error::other("it changed on disk since it was read"))
}

fn stage_both(Rewrite { path, old, new }: &Rewrite) -> io::Result<(TempPath, TempPath)> {
    // Checked here, since a rename replaces even a read-only file.
    if fs::metadata(path)?.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let copy = |text: &str| stage(path, text.as_bytes(), |file| os::copy_metadata(file, path));
    Ok((copy(new)?, copy(old)?))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Edits three files with a `rename` that fails on the given calls. Returns what is left.
    fn attempt(
        failing: &[usize],
        proceed: impl FnMut() -> Result<(), Fault>,
    ) -> (Result<(), CommitFailure>, Vec<String>) {
        let directory = tempfile::tempdir().unwrap();
        let rewrites = ["a", "b", "c"].map(|name| {
            let path = directory.path().join(name);
            fs::write(&path, name).unwrap();
            Rewrite { path, old: name.to_owned(), new: name.to_uppercase() }
        });
        let mut calls = 0;
        let deadline = Instant::now() + Duration::from_secs(60);
        let outcome = commit_with(&rewrites, deadline, proceed, |from, to| {
            calls += 1;
            if failing.contains(&calls) {
                Err(io::Error::other("no"))
            } else {
                fs::rename(from, to)
            }
        });
        let files = fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut left: Vec<_> = files.map(|path| fs::read_to_string(path).unwrap()).collect();
        left.sort();
        (outcome, left)
    }

    #[test]
    fn a_failure_at_any_file_restores_the_others() {
        let (outcome, left) = attempt(&[], || Ok(()));
        outcome.unwrap();
        assert_eq!(left, ["A", "B", "C"]);
        for call in 1..=3 {
            let (outcome, left) = attempt(&[call], || Ok(()));
            assert!(matches!(outcome, Err(CommitFailure::Clean(_))), "{outcome:?}");
            assert_eq!(left, ["a", "b", "c"]);
        }
    }

    #[test]
    fn a_call_that_ends_while_files_are_staged_leaves_no_trace() {
        for allowed in 0..=3 {
            let mut turns = 0..allowed;
            let proceed = || turns.next().map(drop).ok_or_else(Fault::shut_down);
            let (outcome, left) = attempt(&[], proceed);
            assert!(matches!(outcome, Err(CommitFailure::Stopped(_))), "{outcome:?}");
            assert_eq!(left, ["a", "b", "c"]);
        }
    }

    #[test]
    fn a_failed_restore_keeps_the_old_contents() {
        let (outcome, left) = attempt(&[3, 4], || Ok(()));
        let Err(CommitFailure::Partial(why)) = outcome else { panic!("{outcome:?}") };
        assert!(why.message().contains(".steadfast-"));
        assert_eq!(left, ["A", "a", "b", "c"]);
    }
}
