//! An MCP server that fails on request and keeps a [`journal`] of what it really did.
//!
//! | Flag | Meaning | Default |
//! |---|---|---|
//! | `--journal FILE` | Append to this journal | none |
//! | `--era legacy\|modern\|dual` | `initialize`, 2026-07-28, or both | `legacy` |
//! | `--protocol-version V` | The answer to `initialize` | `2025-11-25` |
//! | `--ttl-ms N` | The `ttlMs` of modern listings | 60000 |
//! | `--page-size N` | Tools per page | all |
//! | `--unix PATH`, `--tcp PORT` | Serve a socket and print its address; TCP is loopback, 0 picks a port | stdio |
//! | `--fault NAME[=VALUE]` | A [`ProcessFault`](faults::ProcessFault); repeatable | |
//! | `--call-fault NAME[=VALUE]`, `--on-call N` | A [`CallFault`](faults::CallFault) for each process's Nth call | N is 1 |
//! | `--first-starts N` | Both kinds of fault flag apply to the journal's first N starts only | all |
//! | `--lifetime SECONDS` | Exit 4 after this long, so that a failed test leaks nothing | 120 |
//!
//! Words after `--` are ignored, except by the `env` tool. [`tools`] lists the tools and the
//! arguments with which a call chooses its own fault. A crash exits 3, and bad usage exits 2.
//! A stopped process cannot count its lifetime, so whoever freezes one must also kill it.
//!
//! Another example can carry this server and start it by executing itself:
//!
//! ```ignore
//! #[path = "fault_server/server/mod.rs"]
//! mod server;
//!
//! if std::env::args().nth(1).as_deref() == Some("serve") {
//!     server::run(std::env::args().skip(2).collect());
//! }
//! ```

mod faults;
pub mod journal;
mod json;
mod options;
mod session;
mod tools;
mod wire;

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::{fs::FileTypeExt, net::UnixListener, process::CommandExt};
use std::path::Path;
use std::process::{Command, Stdio, exit};
use std::sync::atomic::AtomicUsize;
use std::time::Duration;
use std::{env, fs, thread};

use nix::sys::signal::{SigSet, Signal};

use faults::ProcessFault;
use journal::{Journal, Kind};
use options::{Listen, Options};
use session::Session;
use wire::Wire;

/// What all connections of one process share.
struct Server {
    options: Options,
    journal: Journal,
    calls: AtomicUsize,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
    added_tools: AtomicUsize,
}

/// Serves until the process ends. `args` must be the tail of the process's own arguments.
pub fn run(args: Vec<String>) -> ! {
    if let Err(error) = start(args) {
        eprintln!("fault server: {error}");
        exit(2);
    }
    exit(0)
}

fn start(args: Vec<String>) -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options::parse(args)?;
    let journal = Journal::open(&options.journal)?;
    let spent = |limit| journal::count(&options.journal, Kind::Start, "") >= limit;
    if options.grandchild.is_some() || options.first_starts.is_some_and(spent) {
        options.faults.clear();
        options.call_fault = None;
    }
    let server: &'static Server = Box::leak(Box::new(Server {
        options,
        journal,
        calls: AtomicUsize::new(0),
        in_flight: AtomicUsize::new(0),
        peak: AtomicUsize::new(0),
        added_tools: AtomicUsize::new(0),
    }));
    // Before the first thread, so that all of them inherit the mask.
    if server.has(ProcessFault::IgnoreShutdown) {
        SigSet::from(Signal::SIGTERM).thread_block()?;
    }
    spawn("lifetime", || {
        thread::sleep(server.options.lifetime);
        exit(4)
    });
    match &server.options.grandchild {
        Some(release) => server.be_grandchild(release)?,
        None => server.serve()?,
    }
    Ok(())
}

impl Server {
    fn has(&self, wanted: ProcessFault) -> bool {
        self.options.faults.iter().any(|fault| fault.kind == wanted)
    }

    fn serve(&'static self) -> io::Result<()> {
        self.journal.record(Kind::Start, "");
        for fault in &self.options.faults {
            match fault.kind {
                ProcessFault::ExitOnStart => crash("told to exit on start"),
                ProcessFault::SlowStart => thread::sleep(fault.millis()),
                ProcessFault::HoldStart => await_file(&fault.value),
                ProcessFault::FreezeOnStart => freeze(),
                ProcessFault::Grandchild => self.leave(Grandchild::Idle)?,
                ProcessFault::GrandchildReads => self.leave(Grandchild::Reads(&fault.value))?,
                _ => {}
            }
        }
        match &self.options.listen {
            Listen::Stdio => Session::new(self, Wire::stdio()).serve(io::stdin().lock()),
            Listen::Tcp(port) => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port))?;
                self.accept(&listener.local_addr()?.to_string(), || {
                    let (stream, _) = listener.accept()?;
                    stream.set_nodelay(true)?;
                    Ok(stream.into())
                })?;
            }
            Listen::Unix(path) => {
                // A crash leaves the socket file behind.
                if fs::metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
                    fs::remove_file(path)?;
                }
                let listener = UnixListener::bind(path)?;
                self.accept(path, || Ok(listener.accept()?.0.into()))?;
            }
        }
        if self.has(ProcessFault::IgnoreShutdown) {
            linger();
        }
        Ok(())
    }

    fn accept(
        &'static self,
        address: &str,
        next: impl Fn() -> io::Result<OwnedFd>,
    ) -> io::Result<()> {
        self.journal.record(Kind::Listen, address);
        println!("{address}");
        loop {
            let socket = fs::File::from(next()?);
            let session = Session::new(self, Wire::socket(socket.try_clone()?));
            spawn("connection", || session.serve(BufReader::new(socket)));
        }
    }

    /// Starts a copy of this program, and returns once that is in the journal.
    fn leave(&self, grandchild: Grandchild) -> io::Result<()> {
        let mut command = Command::new(env::current_exe()?);
        let leading = env::args().len() - self.options.args.len();
        command.args(env::args().take(leading).skip(1)).arg("--as-grandchild");
        match grandchild {
            Grandchild::Idle => command.arg("").stdin(Stdio::null()).stdout(Stdio::null()),
            Grandchild::HoldsStdout => command.arg("").stdin(Stdio::null()),
            Grandchild::Reads(release) => {
                command.arg(release).stdout(Stdio::null()).process_group(0)
            }
        };
        let (mut ready, stderr) = io::pipe()?;
        command.args(&self.options.args).stderr(stderr).spawn()?;
        drop(command);
        io::copy(&mut ready, &mut io::stderr()).map(drop)
    }

    fn be_grandchild(&'static self, release: &str) -> io::Result<()> {
        self.journal.record(Kind::Grandchild, "");
        rustix::stdio::dup2_stderr(wire::null())?;
        if release.is_empty() {
            linger();
        }
        await_file(release);
        Session::new(self, Wire::stdio()).initialized().serve(io::stdin().lock());
        Ok(())
    }
}

enum Grandchild<'a> {
    Idle,
    HoldsStdout,
    /// Leaves the process group, and serves stdin once this file exists.
    Reads(&'a str),
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    if let Err(error) = thread::Builder::new().name(name.into()).spawn(work) {
        crash(&format!("no thread for {name}: {error}"));
    }
}

fn crash(reason: &str) -> ! {
    wire::to_stderr(format!("fault server: {reason}\n").as_bytes());
    exit(3)
}

fn freeze() {
    if let Err(error) = nix::sys::signal::raise(Signal::SIGSTOP) {
        crash(&format!("cannot freeze: {error}"));
    }
}

/// Waits for a signal or the end of the lifetime.
fn linger() -> ! {
    loop {
        thread::park();
    }
}

fn await_file(path: &str) {
    while !Path::new(path).exists() {
        thread::sleep(Duration::from_millis(2));
    }
}
