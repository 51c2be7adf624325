//! Replaces the contents of several files: all of them, or none.
//!
//! New and old contents are first written beside each file. After that only renames are left, so a
//! full disk cannot stop an edit halfway, nor the undoing of one.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempPath;

use super::files::{read_bytes, stage};
use super::{caused, invalid, os};
use crate::error::Fault;

/// Two servers can edit one file. The second must see the first's write when it checks.
static WRITING: Mutex<()> = Mutex::new(());

pub(super) struct Rewrite {
    /// Not a link, so that links to it stay links.
    pub(super) path: PathBuf,
    pub(super) old: String,
    pub(super) new: String,
}

#[derive(Debug)]
pub(super) enum Failure {
    /// The call ended before the first file was replaced.
    Stopped(Fault),
    /// Every file is as it was.
    Clean(Fault),
    /// Some files hold the edit, and the message says where their old contents are.
    Partial(Fault),
}

/// `proceed` can stop it until the first file is replaced. From then on it runs to its end.
pub(super) fn commit(
    rewrites: &[Rewrite],
    deadline: Instant,
    proceed: impl FnMut() -> Result<(), Fault>,
) -> Result<(), Failure> {
    commit_with(rewrites, deadline, proceed, |from, to| fs::rename(from, to))
}

fn commit_with(
    rewrites: &[Rewrite],
    deadline: Instant,
    mut proceed: impl FnMut() -> Result<(), Fault>,
    mut rename: impl FnMut(&Path, &Path) -> io::Result<()>,
) -> Result<(), Failure> {
    let failed = |path: &Path, error| caused(format!("cannot write {}", path.display()), error);
    let mut staged = Vec::new();
    for rewrite in rewrites {
        proceed().map_err(Failure::Stopped)?;
        let copies = stage_both(rewrite);
        staged.push(copies.map_err(|error| Failure::Clean(failed(&rewrite.path, error)))?);
    }
    let busy = || Failure::Clean(invalid("another edit was still being written"));
    let _writing = WRITING.try_lock_until(deadline).ok_or_else(busy)?;
    for Rewrite { path, old, .. } in rewrites {
        expect(path, old).map_err(|error| Failure::Clean(failed(path, error)))?;
    }
    proceed().map_err(Failure::Stopped)?;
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
) -> Failure {
    let mut stuck = Vec::new();
    for (Rewrite { path, new, .. }, mut old) in done {
        if let Err(error) = expect(path, new).and_then(|()| rename(&old, path)) {
            old.disable_cleanup(true);
            let (path, old) = (path.display(), old.display());
            stuck.push(format!("{path} was edited and not restored ({error}): it was as in {old}"));
        }
    }
    if stuck.is_empty() {
        Failure::Clean(cause)
    } else {
        Failure::Partial(cause.remark(stuck.join("; ")))
    }
}

fn expect(path: &Path, contents: &str) -> io::Result<()> {
    if read_bytes(path)? == contents.as_bytes() {
        return Ok(());
    }
    Err(io::Error::other("it changed on disk since it was read"))
}

fn stage_both(Rewrite { path, old, new }: &Rewrite) -> io::Result<(TempPath, TempPath)> {
    // A rename would replace it all the same.
    if fs::metadata(path)?.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let copy = |text: &str| stage(path, text.as_bytes(), |file| os::imitate(file, path));
    Ok((copy(new)?, copy(old)?))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Edits three files with a `rename` that fails on the given calls. Returns what is left.
    fn attempt(failing: &[usize]) -> (Result<(), Failure>, Vec<String>) {
        attempt_while(failing, || Ok(()))
    }

    fn attempt_while(
        failing: &[usize],
        proceed: impl FnMut() -> Result<(), Fault>,
    ) -> (Result<(), Failure>, Vec<String>) {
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
        let (outcome, left) = attempt(&[]);
        outcome.unwrap();
        assert_eq!(left, ["A", "B", "C"]);
        for call in 1..=3 {
            let (outcome, left) = attempt(&[call]);
            assert!(matches!(outcome, Err(Failure::Clean(_))), "{outcome:?}");
            assert_eq!(left, ["a", "b", "c"]);
        }
    }

    #[test]
    fn a_call_that_ends_while_files_are_staged_leaves_no_trace() {
        for allowed in 0..=3 {
            let mut turns = 0..allowed;
            let proceed = || turns.next().map(drop).ok_or_else(Fault::shut_down);
            let (outcome, left) = attempt_while(&[], proceed);
            assert!(matches!(outcome, Err(Failure::Stopped(_))), "{outcome:?}");
            assert_eq!(left, ["a", "b", "c"]);
        }
    }

    #[test]
    fn a_failed_restore_keeps_the_old_contents() {
        let (outcome, left) = attempt(&[3, 4]);
        assert!(
            matches!(outcome, Err(Failure::Partial(why)) if why.message().contains(".steadfast-"))
        );
        assert_eq!(left, ["A", "a", "b", "c"]);
    }
}
