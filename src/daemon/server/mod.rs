//! The daemon's own side: its life, from taking the lock to releasing it.
//!
//! It ends in this order: admission closes, the socket goes, the servers stop, the lock is
//! released. A client that comes in between is not admitted and finds the lock held, so it waits,
//! and the next daemon's servers never overlap with ours.

mod admission;
mod binding;
mod connection;
mod log;
mod lsp_pool;
mod mcp_pool;
mod routing;
mod session_log;
mod sessions;

use std::io::{self, PipeReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, Scope};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::details::{Facts, tell_apart};
use super::directory::{Directory, Listener};
use super::hello::{self, Welcome};
use super::records::Records;
use crate::sync::Wake;
use crate::sync::threads::{self, named};
use crate::transport::fd;
use crate::{CancelToken, sync};

/// Beyond this many unused servers of a kind, the one that was used longest ago is stopped.
const MAX_UNUSED: usize = 32;
const MAX_CLIENTS: usize = 200;
/// The rest are for `status`, `stop` and those yet to say hello.
const MAX_SOCKETS: usize = MAX_CLIENTS + 40;
/// How often the daemon looks whether its socket is still there.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// The same with a watch, which misses only the move of a directory further up.
const WATCHED_POLL_INTERVAL: Timespec = Timespec { tv_sec: 300, tv_nsec: 0 };
/// How long an exiting daemon goes on writing its last answers.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// After this many in a row, a daemon that serves nobody makes way for one that can.
const MAX_FAILED_ACCEPTS: u32 = 10;

struct DaemonServer {
    admission: admission::Admission,
    log: Arc<log::Log>,
    mcp: mcp_pool::McpPool,
    lsp: lsp_pool::LspPool,
    sessions: sessions::Sessions,
    /// Set before the daemon itself ends its clients' input.
    is_exiting: AtomicBool,
    /// Those who asked for the stop. Their sockets close last, which tells them that it is done.
    stoppers: Mutex<Vec<UnixStream>>,
}

pub(super) fn run(directory: &Directory, idle: Duration, stop: &CancelToken) -> io::Result<()> {
    directory.create()?;
    let Some(lock) = directory.lock()? else {
        let why = format!("another daemon holds {}", directory.file("lock").display());
        return Err(io::Error::new(io::ErrorKind::AddrInUse, why));
    };
    let daemon = Arc::new(DaemonServer {
        admission: admission::Admission::new(MAX_CLIENTS),
        log: Arc::new(log::Log::new(directory.file("log"))),
        mcp: mcp_pool::McpPool::new(),
        lsp: lsp_pool::LspPool::new(),
        sessions: sessions::Sessions::new(Records::of(directory)),
        is_exiting: AtomicBool::new(false),
        stoppers: Mutex::default(),
    });
    stop.watch(Arc::downgrade(&daemon) as Weak<dyn Wake>);
    if stop.is_cancelled() {
        daemon.wake();
    }
    let served = directory.listen(&lock).and_then(|listener| daemon.serve(listener, idle));
    match &served {
        Ok(()) => daemon.log.note("exited"),
        Err(error) => daemon.log.note(error),
    }
    lock.release();
    served
}

impl Wake for DaemonServer {
    fn wake(&self) {
        self.admission.close();
    }
}

fn full() -> Welcome {
    Welcome::Full(format!("the daemon is at its limit of {MAX_CLIENTS} connections"))
}

impl DaemonServer {
    fn serve(&self, listener: Listener, idle: Duration) -> io::Result<()> {
        self.log.note(concat!("started, release ", env!("CARGO_PKG_VERSION")));
        let ((closed, open), (connected, all_left)) = (io::pipe()?, bounded::<()>(0));
        thread::scope(|scope| {
            let acceptor = named("acceptor")
                .spawn_scoped(scope, || self.accept(listener, closed, connected, scope))?;
            let has_servers = || self.statuses().iter().any(|it| it.state != crate::State::Idle);
            let was_idle = self.admission.close_when_idle(idle, has_servers);
            self.log.note(if was_idle { "stopping, as it is unused" } else { "stopping" });
            drop(open);
            let sockets = acceptor.join().unwrap_or_default();
            let pools: [&(dyn Fn() + Sync); 3] =
                [&|| self.lsp.shutdown(), &|| self.mcp.shutdown(), &|| self.sessions.shutdown()];
            threads::each("stop", &pools, |shutdown| shutdown());
            // Every call has ended, but its answer may not be written yet.
            self.is_exiting.store(true, SeqCst);
            let hang_up =
                |how| sockets.iter().filter_map(Weak::upgrade).for_each(|it| _ = it.shutdown(how));
            hang_up(Shutdown::Read);
            _ = all_left.recv_timeout(FLUSH_TIMEOUT);
            hang_up(Shutdown::Both);
            Ok(())
        })
    }

    fn statuses(&self) -> Vec<super::ServerStatus> {
        let sessions = self.sessions.statuses().into_iter().map(|it| (it, Facts::default()));
        tell_apart(
            self.lsp.statuses().into_iter().chain(self.mcp.statuses()).chain(sessions).collect(),
        )
    }

    /// Gives each connection a thread, until `closed` ends. Returns those that may still be open.
    fn accept<'scope>(
        &'scope self,
        listener: Listener,
        closed: PipeReader,
        connected: Sender<()>,
        scope: &'scope Scope<'scope, '_>,
    ) -> Vec<Weak<UnixStream>> {
        let mut sockets: Vec<Weak<UnixStream>> = Vec::new();
        let mut failures = 0_u32;
        loop {
            let mut watched = vec![
                PollFd::new(&closed, PollFlags::IN),
                PollFd::new(&listener.socket, PollFlags::IN),
            ];
            watched.extend(listener.watch.iter().map(|it| PollFd::new(it, PollFlags::IN)));
            let interval =
                if listener.watch.is_some() { WATCHED_POLL_INTERVAL } else { POLL_INTERVAL };
            _ = poll(&mut watched, Some(&interval));
            if !watched[0].revents().is_empty() {
                return sockets;
            }
            listener.watch.iter().for_each(|it| _ = rustix::io::read(it, &mut [0_u8; 4096]));
            if !listener.is_reachable() {
                self.log.note("its socket was removed");
                self.admission.close();
                return sockets;
            }
            sockets.retain(|socket| socket.strong_count() > 0);
            let accepted =
                fd::without_spawns(|| listener.socket.accept()).and_then(|(mut socket, _)| {
                    if sockets.len() >= MAX_SOCKETS {
                        _ = socket.write_all(&hello::line(&full())?);
                        return Ok(());
                    }
                    let socket = Arc::new(socket);
                    let (weak, connected) = (Arc::downgrade(&socket), connected.clone());
                    let serve = move || {
                        let _connected = connected;
                        match sync::contain(|| self.serve_connection(socket)) {
                            Ok(Ok(())) => {}
                            Ok(Err(error)) => {
                                self.log.note(format_args!("dropped a client: {error}"))
                            }
                            Err(_) => self.log.note("dropped a client after a panic"),
                        }
                    };
                    // Wrapped, since a failed spawn's `EAGAIN` would be taken for an empty backlog.
                    named("connection").spawn_scoped(scope, serve).map_err(io::Error::other)?;
                    sockets.push(weak);
                    Ok(())
                });
            let Some(error) = accepted.err().filter(|it| it.kind() != io::ErrorKind::WouldBlock)
            else {
                failures = 0;
                continue;
            };
            failures = failures.saturating_add(1);
            if failures == 1 {
                self.log.note(format_args!("cannot accept a client: {error}"));
            } else if failures >= MAX_FAILED_ACCEPTS && sockets.is_empty() {
                self.admission.close();
                return sockets;
            }
            // Out of descriptors or threads. The listener stays ready, so this would spin.
            thread::sleep(ACCEPT_PAUSE);
        }
    }
}
