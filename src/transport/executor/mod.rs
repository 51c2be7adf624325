//! A server that an executor runs for us, perhaps on another machine.
//!
//! ```text
//! send ──▶ input ── process/write ──▶ ┌──────────┐ ──▶ stdin
//!                                     │ executor │      server
//! inbox ◀── output ◀─ process/output ─└──────────┘ ◀── stdout, stderr
//! ```
//!
//! Each epoch has an executor of its own, so losing either process is the same recovery.

mod input;
mod launch;
mod output;
mod remote;
mod rpc;
mod sequence;

use launch::Launch;
use remote::ExecutorLink;

use super::{Fault, Inbox, Link, Process, Transport};
use crate::error::secrets::Secrets;

/// Runs a server through an executor: a program that speaks the protocol of `codex exec-server` on
/// its stdin and stdout, often behind `ssh` or in a container.
///
/// ```
/// use steadfast::{Executor, Process};
///
/// let executor = Process::new("ssh").args(["sandbox", "codex exec-server --listen stdio"]);
/// let server = Process::new("mcp-server-git").current_dir("/srv/repo").env("LANG", "C.UTF-8");
/// let transport = Executor::new(executor, server);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Executor {
    pub(crate) executor: Process,
    pub(crate) server: Process,
}

impl Executor {
    /// `executor` runs on this machine. `server` is described as the executor's machine sees it:
    ///
    /// - It gets the variables set on it, and the executor's basic ones such as `PATH` and `HOME`.
    ///   None of this process's are sent. [`Process::clean_env`] leaves out the executor's too,
    ///   except a `PATH` that is needed to find the program.
    /// - Its directory is the executor's by default, and a relative one starts from there.
    /// - [`Process::watchdog`] has no effect on it.
    pub fn new(executor: Process, server: Process) -> Self {
        Self { executor, server }
    }
}

impl Transport for Executor {
    fn name(&self) -> String {
        self.server.name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let launch = Launch::new(&self.server)?;
        let given = [self.server.named_values(), self.executor.named_values()].concat();
        let inbox = inbox.with_secrets(Secrets::among(&given));
        Ok(Box::new(ExecutorLink::start(&self.executor, &launch, inbox)?))
    }
}
