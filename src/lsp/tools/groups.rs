//! Divides the files in several paths among their servers, and asks each server in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::lsp::client::Scope;
use crate::lsp::workspace::{Definition, Launch, Pool, Route, Snapshot, ToolCall, first_few};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

/// In one directory. Extra servers have the same limit once more.
const MAX_FILES: usize = 2000;

/// Which files of a directory a tool needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Every,
    /// Enough to reach each of its servers.
    Samples,
}

pub(super) struct Groups {
    tool: &'static str,
    need: Need,
    groups: Vec<Group>,
    /// Why some files that were found in a directory have no server, with those files.
    skipped: BTreeMap<String, Vec<PathBuf>>,
    /// The extra servers that some of those files would need. Few users want all of them.
    absent: BTreeSet<String>,
}

pub(super) struct Group {
    pub(super) route: Route,
    pub(super) files: BTreeSet<PathBuf>,
    /// Whether the user named one of the files, and not only a directory.
    is_named: bool,
}

impl Groups {
    /// A file that is named must have a server. Of a directory, at least one file must.
    pub(super) fn of(
        pool: &Pool,
        tool: &'static str,
        need: Need,
        paths: &[PathBuf],
    ) -> Result<Self, Error> {
        let mut groups = Self {
            tool,
            need,
            groups: Vec::new(),
            skipped: BTreeMap::new(),
            absent: BTreeSet::new(),
        };
        let mut fill = || {
            let known = pool.context.definitions()?;
            paths
                .iter()
                .try_for_each(|path| groups.add_path(pool, &known, &pool.context.resolve(path)?))
        };
        fill().map_err(|fault| refused(tool, fault))?;
        Ok(groups)
    }

    /// Leaves out each server whose root lies in that of another of its kind, if it `is_covered`.
    pub(super) fn drop_nested(&mut self, is_covered: impl Fn(&Definition) -> bool) {
        let all: Vec<_> = self.groups.iter().map(|it| it.route.launch.clone()).collect();
        self.groups.retain(|Group { route: Route { launch, .. }, .. }| {
            let is_outer = |it: &Launch| {
                (&it.definition.id, &it.repository) == (&launch.definition.id, &launch.repository)
                    && launch.root.parent().is_some_and(|above| above.starts_with(&it.root))
            };
            !is_covered(&launch.definition) || !all.iter().any(is_outer)
        });
    }

    fn add_path(&mut self, pool: &Pool, known: &[Definition], path: &Path) -> Result<(), Fault> {
        if !path.is_dir() {
            let target = pool.target_among(known, path, self.tool)?;
            self.add(target.route, target.file).is_named = true;
            return Ok(());
        }
        let (mut first_fault, mut any) = (None, false);
        for file in self.select(pool, known, path)? {
            match pool.target_among(known, &file, self.tool) {
                Ok(target) => (_, any) = (self.add(target.route, target.file), true),
                Err(fault) => {
                    match known.iter().find(|it| it.language(&file).is_some()) {
                        Some(it) if it.is_extra && fault.kind() == ErrorKind::NotInstalled => {
                            _ = self.absent.insert(it.id.clone())
                        }
                        _ => self.skipped.entry(fault.to_string()).or_default().push(file),
                    }
                    first_fault.get_or_insert(fault);
                }
            }
        }
        let none = || invalid(format!("{} has no file in a known language", path.display()));
        if any { Ok(()) } else { Err(first_fault.unwrap_or_else(none)) }
    }

    /// The source files in and below a directory. Those of extra servers come last.
    fn select(
        &mut self,
        pool: &Pool,
        known: &[Definition],
        path: &Path,
    ) -> Result<Vec<PathBuf>, Fault> {
        let named = pool.context.named_by_command(known);
        let (mut files, mut extra, mut sampled) = (Vec::new(), Vec::new(), BTreeSet::new());
        let disk = Snapshot::take(path, || Ok(()))?;
        for file in disk.files() {
            let mut servers = named.map_or(known, std::slice::from_ref).iter();
            let Some(server) = servers.find(|it| it.language(file).is_some()) else { continue };
            if self.need == Need::Every || sampled.insert((file.parent(), &server.id)) {
                if server.is_extra { &mut extra } else { &mut files }.push(file.clone());
            }
        }
        let too_many = |files: &[PathBuf]| {
            let (path, count) = (path.display(), files.len());
            let why = format!("{path} has {count} source files, over the limit of {MAX_FILES}");
            (self.need == Need::Every && count > MAX_FILES).then_some(why)
        };
        if files.is_empty() {
            files.append(&mut extra);
        }
        if let Some(why) = too_many(&files) {
            return Err(Fault::new(ErrorKind::TooLarge, why));
        }
        match too_many(&extra) {
            // A server that the user names is for a directory's code, and not for its README too.
            _ if !pool.context.command.is_empty() => {}
            Some(why) => _ = self.skipped.insert(why, extra),
            None => files.append(&mut extra),
        }
        Ok(files)
    }

    fn add(&mut self, route: Route, file: PathBuf) -> &mut Group {
        let at = self.groups.iter().position(|it| it.route.launch == route.launch).unwrap_or_else(
            || {
                self.groups.push(Group { route, files: BTreeSet::new(), is_named: false });
                self.groups.len() - 1
            },
        );
        self.groups[at].files.insert(file);
        &mut self.groups[at]
    }

    /// Runs `work` on each server under one deadline. Returns all that it found, and the notes, in
    /// which `done` says what did not happen to a file.
    pub(super) fn run<T>(
        mut self,
        pool: &Pool,
        (scope, done): (Scope, &str),
        options: &CallOptions,
        mut work: impl FnMut(&mut ToolCall<'_, '_>, &Group) -> Result<Vec<T>, Fault>,
    ) -> Result<(Vec<T>, Vec<String>), Error> {
        let (mut found, mut notes, mut options) = (Vec::new(), Vec::new(), options.clone());
        options.began.get_or_insert_with(Instant::now);
        // Last, so that it is known whether any other server has answered.
        self.groups.sort_by_key(|it| it.route.launch.definition.is_extra);
        for (index, group) in self.groups.iter().enumerate() {
            let outcome = pool
                .run(&group.route, scope, &options, |call| Ok((work(call, group)?, call.notes())));
            let is_optional = group.route.launch.definition.is_extra && !group.is_named;
            let has_others = options.follows_effect || index + 1 < self.groups.len();
            match outcome {
                Ok((more, more_notes)) => {
                    options.follows_effect = true;
                    found.extend(more);
                    notes.extend(more_notes);
                }
                // A server for a project's side files does not cost the answer about its code.
                Err(error) if is_optional && has_others && error.kind() != ErrorKind::Cancelled => {
                    self.skipped.entry(error.to_string()).or_default().extend(group.files.clone());
                }
                Err(error) => return Err(error),
            }
        }
        let note = |(why, files): (&String, &Vec<PathBuf>)| match files.len() - 1 {
            more if more > 0 && self.need == Need::Samples => {
                format!("{} and others were not {done}: {why}", files[0].display())
            }
            0 => format!("{} was not {done}: {why}", files[0].display()),
            more => format!("{} and {more} more were not {done}: {why}", files[0].display()),
        };
        let mut skipped = first_few(&Vec::from_iter(self.skipped.iter().map(note)));
        if !self.absent.is_empty() {
            let servers = Vec::from_iter(self.absent).join(", ");
            skipped.push(format!(
                "files for servers that are not installed were not {done}: {servers}"
            ));
        }
        Ok((found, [skipped, notes].concat()))
    }
}
