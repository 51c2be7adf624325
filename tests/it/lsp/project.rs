//! A workspace in a temporary directory, with a home of its own.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use steadfast::lsp::{self, Location, Pool, Position, Workspace};
use tempfile::TempDir;

use crate::support::eventually;

pub struct Project {
    _directory: TempDir,
    pub root: PathBuf,
    /// Outside the root: the config file, saved decisions and the mock's journal.
    pub home: PathBuf,
}

impl Project {
    /// Its root has a name that must be escaped in a URI.
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::named("my pröject #1", files)
    }

    pub fn named(root: &str, files: &[(&str, &str)]) -> Self {
        let directory = tempfile::Builder::new().prefix("lsp").tempdir().unwrap();
        let base = directory.path().canonicalize().unwrap();
        let (root, home) = (base.join(root), base.join("home"));
        let project = Self { _directory: directory, root, home };
        fs::create_dir(&project.root).unwrap();
        fs::create_dir(&project.home).unwrap();
        project.configure("");
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn configure(&self, toml: &str) {
        fs::write(self.home.join("lsp.toml"), toml).unwrap();
    }

    pub fn env(&self) -> [(&str, PathBuf); 2] {
        [("STEADFAST_DIR", self.home.clone()), ("STEADFAST_LSP_CONFIG", self.home.join("lsp.toml"))]
    }

    pub fn builder(&self) -> lsp::Builder {
        let builder = Pool::builder().current_dir(&self.root);
        self.env().into_iter().fold(builder, |builder, (name, value)| builder.env(name, value))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    /// Every place where `word` stands in these files, found without a server.
    pub fn occurrences(&self, files: &[&str], word: &str) -> Vec<(String, u32, u32)> {
        let mut found = Vec::new();
        for file in files {
            for (text, line) in self.read(file).trim_start_matches('\u{feff}').lines().zip(1..) {
                let character = |(offset, _)| text[..offset].chars().count() as u32;
                let characters = text.match_indices(word).map(character);
                found.extend(characters.map(|character| (file.to_string(), line, character)));
            }
        }
        found.sort();
        found
    }

    /// The last place where `word` stands in `file`.
    pub fn at(&self, file: &str, word: &str) -> Position {
        let (file, line, character) = self.occurrences(&[file], word).pop().unwrap();
        Position::new(file, line, character)
    }

    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap().to_str().unwrap().to_owned()
    }

    pub fn places<'a>(
        &self,
        all: impl IntoIterator<Item = &'a Location>,
    ) -> Vec<(String, u32, u32)> {
        let mut places: Vec<_> =
            all.into_iter().map(|it| (self.name(&it.file_path), it.line, it.character)).collect();
        places.sort();
        places
    }
}

/// `steadfast lsp` starts a daemon in the project's home.
#[cfg(feature = "cli")]
impl Drop for Project {
    fn drop(&mut self) {
        _ = steadfast::daemon::Daemon::new("steadfast").directory(&self.home).stop();
    }
}

pub fn workspaces(pool: &Pool) -> Vec<Workspace> {
    let servers = pool.call(&lsp::StatusRequest::new()).unwrap().items;
    servers.into_iter().flat_map(|server| server.workspaces).collect()
}

/// Kills the pool's one server, and waits until the pool has noticed.
pub fn kill(pool: &Pool) {
    let pid = workspaces(pool)[0].pid.unwrap();
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    eventually("the server is gone", || workspaces(pool)[0].pid != Some(pid));
}
