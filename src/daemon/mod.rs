//! Shares warm servers between processes, through one daemon for each user.
//!
//! The first client that needs the daemon starts it, and it exits by itself once it is unused.
//! Every [`Delivery`](crate::Delivery) means what it means without it.
//!
//! ```no_run
//! use serde_json::json;
//! use steadfast::daemon::Daemon;
//! use steadfast::lsp::{DiagnosticsRequest, Pool};
//! use steadfast::{Process, mcp};
//!
//! let daemon = Daemon::new("steadfast");
//!
//! let git = mcp::Client::builder(Process::new("mcp-server-git")).daemon(daemon.clone()).build();
//! git.call_tool("git_status", json!({ "repo_path": "." }))?;
//!
//! let pool = Pool::builder().daemon(daemon).build();
//! pool.call(&DiagnosticsRequest::new("src/main.rs"))?;
//! # Ok::<(), steadfast::Error>(())
//! ```
//!
//! `docs/daemon.md` says which clients get the same server, and what the limits are.

// The other modules are what these two sides have in common.
mod client;
mod command;
mod details;
mod directory;
mod hello;
#[cfg(feature = "http")]
mod http_recipe;
mod os;
mod recipe;
mod records;
mod server;
mod sessions;
mod status;
mod verdict;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, io};

use crate::CancelToken;
use crate::system::Environment;
pub use client::Session;
use directory::Directory;
pub use sessions::{SessionState, SessionStatus};
pub use status::{ServerStatus, Status};

/// Where a user's daemon is, and how to start it. Making one does nothing yet.
///
/// ```
/// use steadfast::daemon::Daemon;
///
/// let directory = tempfile::tempdir()?;
/// let daemon = Daemon::new("steadfast").directory(directory.path());
/// assert_eq!(daemon.status()?, None); // only a call starts one
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Daemon {
    executable: PathBuf,
    directory: Option<PathBuf>,
}

impl Daemon {
    /// `executable` is the `steadfast` command, as a path or as a name on `PATH`.
    pub fn new(executable: impl Into<PathBuf>) -> Self {
        let current = env::current_dir().unwrap_or_default();
        let directory = Environment::from_iter(env::vars_os()).state_directory(&current);
        Self { executable: executable.into(), directory }
    }

    /// Takes the place of `STEADFAST_DIR`, and so names a daemon of its own.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// What the daemon hosts, or `None` if none runs. This starts nothing and keeps nothing up.
    pub fn status(&self) -> io::Result<Option<Status>> {
        client::status(self)
    }

    /// Has the daemon finish its calls for up to 5 s, stop its servers and exit, and waits for
    /// that. Returns whether one ran.
    pub fn stop(&self) -> io::Result<bool> {
        client::stop(self)
    }

    /// Makes this process the daemon, as `steadfast daemon run` does.
    ///
    /// Returns when it is stopped, when `stop` is cancelled, or after `idle_timeout` with no
    /// connection and no server. Fails with [`io::ErrorKind::AddrInUse`] if another daemon runs.
    #[doc(hidden)]
    pub fn run(&self, idle_timeout: Duration, stop: &CancelToken) -> io::Result<()> {
        server::run(&self.locate()?, idle_timeout, stop)
    }

    fn locate(&self) -> io::Result<Directory> {
        let unknown = || io::Error::other("set STEADFAST_DIR or HOME, to give the daemon a place");
        Directory::at(self.directory.as_deref().ok_or_else(unknown)?)
    }
}
