//! The source files of a repository, of which a server may see only a part.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

use super::call::ToolCall;
use super::disk::{MAX_ENTRIES, is_cache};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// The files that are in the server's languages or can use their symbols, without those that
    /// Git ignores, installed packages, caches and nested repositories.
    pub(crate) fn sources(&mut self) -> Result<BTreeSet<PathBuf>, Fault> {
        let (root, mut sources) = (&self.launch.root, BTreeSet::new());
        // The repository may ignore the whole project, as one for a user's dotfiles does.
        if !self.walk(&self.launch.repository, &mut sources)? {
            self.walk(root, &mut sources)?;
        }
        Ok(sources)
    }

    /// Returns whether it came by the root.
    fn walk(&mut self, top: &Path, sources: &mut BTreeSet<PathBuf>) -> Result<bool, Fault> {
        let mut walk = WalkBuilder::new(top);
        walk.standard_filters(false).git_ignore(true).git_exclude(true).require_git(false);
        let (definition, mut has_root) = (&self.launch.definition, false);
        for (seen, entry) in walk.filter_entry(|it| !is_foreign(it)).build().enumerate() {
            if seen > MAX_ENTRIES {
                self.gaps.push(format!("{} holds over {MAX_ENTRIES} files", top.display()));
                return Ok(false);
            } else if seen % 1024 == 0 {
                self.attempt.check()?;
            }
            match entry {
                // A link would open one file under two names.
                Ok(entry) if entry.file_type().is_some_and(|it| it.is_file()) => {
                    let file = entry.into_path();
                    if definition.language(&file).is_some() || definition.is_related(&file) {
                        sources.insert(file);
                    }
                }
                Ok(entry) => has_root |= entry.path() == self.launch.root,
                Err(error) => self.gaps.push(format!("cannot list {error}")),
            }
        }
        Ok(has_root)
    }
}

fn is_foreign(entry: &DirEntry) -> bool {
    let path = entry.path();
    entry.file_type().is_some_and(|it| it.is_dir())
        && ([".git", ".hg", ".jj", ".svn", "node_modules"].iter().any(|name| path.ends_with(name))
            || is_cache(path)
            || path.join(".git").exists())
}
