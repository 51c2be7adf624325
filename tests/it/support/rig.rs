//! One test's fault servers: how to start them, what they did, and their end.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::binary;
use super::journal::{self, Entry, Kind};

/// A temporary directory with a journal. Dropping it kills whatever that journal's servers left.
pub struct Rig {
    dir: TempDir,
    flags: Vec<String>,
}

impl Rig {
    /// A rig whose servers get these flags.
    pub fn new(flags: &[&str]) -> Self {
        Self { dir: TempDir::new().unwrap(), flags: Vec::new() }.with(flags)
    }

    /// Adds flags, such as those that need a [`Rig::path`].
    pub fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// Adds a process fault that waits for [`Rig::release`] of `name`.
    pub fn with_held(self, fault: &str, name: &str) -> Self {
        let fault = format!("{fault}={}", self.path(name));
        self.with(&["--fault", &fault])
    }

    pub fn program(&self) -> &'static Path {
        binary::fault_server()
    }

    pub fn args(&self) -> Vec<String> {
        [&["--journal".into(), self.path("journal")], &self.flags[..]].concat()
    }

    /// A path in the rig's directory, as text for flags and arguments.
    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).to_str().unwrap().into()
    }

    /// Creates the file `name`, which lets go of whatever waits for it.
    pub fn release(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// The details of all entries of one kind, oldest first.
    pub fn details(&self, kind: Kind) -> Vec<String> {
        self.entries(kind).map(|entry| entry.detail).collect()
    }

    /// The pid of each start, oldest first.
    pub fn starts(&self) -> Vec<i32> {
        self.entries(Kind::Start).map(|entry| entry.pid).collect()
    }

    /// How often a call with this key was executed.
    pub fn runs(&self, key: &str) -> usize {
        journal::runs(&self.journal(), key)
    }

    /// The most calls that one server had in flight.
    pub fn peak(&self) -> usize {
        self.entries(Kind::Peak).map(|entry| entry.detail.parse().unwrap()).max().unwrap_or(0)
    }

    /// The servers and grandchildren that still run or are frozen. Zombies do not count.
    pub fn survivors(&self) -> Vec<i32> {
        let all = self.entries(Kind::Start).chain(self.entries(Kind::Grandchild));
        all.map(|entry| entry.pid).filter(|&pid| self.owns(pid)).collect()
    }

    /// Signals one of the rig's processes, unless it has ended.
    pub fn signal(&self, pid: i32, signal: Signal) {
        if self.owns(pid) {
            let _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
        }
    }

    /// A pid can be reused, but only the rig's processes name its journal.
    fn owns(&self, pid: i32) -> bool {
        let command_line = if cfg!(target_os = "linux") {
            fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
        } else {
            let args = ["-ww", "-o", "args=", "-p", &pid.to_string()];
            std::process::Command::new("ps").args(args).output().unwrap().stdout
        };
        String::from_utf8_lossy(&command_line).contains(&self.path("journal"))
    }

    fn journal(&self) -> PathBuf {
        self.path("journal").into()
    }

    fn entries(&self, kind: Kind) -> impl Iterator<Item = Entry> {
        journal::read(&self.journal(), kind).into_iter()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for pid in self.survivors() {
            self.signal(pid, Signal::KILL);
        }
    }
}
