//! The source files of a repository, of which a server may see only a part.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

use super::call::ToolCall;
use super::disk::{MAX_ENTRIES, is_cache};
use crate::protocol::Fault;
use crate::system::real_path;

impl ToolCall<'_, '_> {
    /// The files that are in the server's languages or can use their symbols, without those that
    /// Git ignores, installed packages, caches and nested repositories.
    pub(crate) fn sources(&mut self) -> Result<BTreeSet<PathBuf>, Fault> {
        let (root, mut sources) = (&self.launch.root, BTreeSet::new());
        // The repository may ignore the whole project, as one for a user's dotfiles does.
        if !self.walk(&self.launch.repository, &mut sources)? {
            self.walk(root, &mut sources)?;
        }
        // Git does not ignore a file that it tracks, whatever pattern that matches.
        let top = &self.launch.repository;
        for file in self.tracked_but_matched()?.into_iter().filter(|it| self.is_source(it)) {
            let mut above = file.ancestors().skip(1).take_while(|it| it != top);
            let is_plain = file.is_file() && real_path(&file).is_ok_and(|real| real == file);
            if is_plain && !above.any(is_foreign) {
                sources.insert(file);
            }
        }
        Ok(sources)
    }

    fn is_source(&self, file: &Path) -> bool {
        let definition = &self.launch.definition;
        definition.language(file).is_some() || definition.is_related(file)
    }

    /// Returns whether it came by the root.
    fn walk(&mut self, top: &Path, sources: &mut BTreeSet<PathBuf>) -> Result<bool, Fault> {
        let mut walk = WalkBuilder::new(top);
        walk.standard_filters(false).git_ignore(true).git_exclude(true).require_git(false);
        let is_own = |it: &DirEntry| {
            !(it.file_type().is_some_and(|it| it.is_dir()) && is_foreign(it.path()))
        };
        let mut has_root = false;
        for (seen, entry) in walk.filter_entry(is_own).build().enumerate() {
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
                    if self.is_source(&file) {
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

fn is_foreign(directory: &Path) -> bool {
    [".git", ".hg", ".jj", ".svn", "node_modules"].iter().any(|name| directory.ends_with(name))
        || is_cache(directory)
        || directory.join(".git").exists()
}
