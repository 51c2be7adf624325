//! The daemon's life, from taking the lock to letting it go.
//!
//! It ends in this order: the door closes, the socket goes, the servers stop, the lock is
//! released. A client that comes in between is not admitted and finds the lock held, so it waits,
//! and no successor's server meets one of ours.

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

use super::directory::{Directory, Listener};
use super::door::Door;
use super::hello::{self, Welcome};
use super::log::Log;
use super::servers::Servers;
use super::share_lsp;
use crate::sync::Wake;
use crate::{CancelToken, sync};

pub(super) const MAX_GUESTS: usize = 200;
/// The rest are for `status`, `stop` and those yet to say hello.
const MAX_SOCKETS: usize = MAX_GUESTS + 40;
/// How often the daemon looks whether its socket is still there.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// The same with a watch, which misses only the move of a directory further up.
const WATCHED_GLANCE: Timespec = Timespec { tv_sec: 300, tv_nsec: 0 };
const LAST_WORDS: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// After this many in a row, a daemon that serves nobody makes way for one that can.
const MAX_FAILED_ACCEPTS: u32 = 10;

pub(super) struct Host {
    pub(super) door: Door,
    pub(super) log: Log,
    pub(super) mcp: Servers,
    pub(super) lsp: share_lsp::Pools,
    /// Whether the end of a client's input is our own doing.
    pub(super) is_leaving: AtomicBool,
    /// Those who asked for the stop. They are hung up on last.
    pub(super) stoppers: Mutex<Vec<UnixStream>>,
}

pub(super) fn run(place: &Directory, idle: Duration, stop: &CancelToken) -> io::Result<()> {
    place.create()?;
    let Some(lock) = place.lock()? else {
        let why = format!("another daemon holds {}", place.file("lock").display());
        return Err(io::Error::new(io::ErrorKind::AddrInUse, why));
    };
    let host = Arc::new(Host {
        door: Door::new(MAX_GUESTS),
        log: Log::new(place.file("log")),
        mcp: Servers::default(),
        lsp: share_lsp::Pools::new(),
        is_leaving: AtomicBool::new(false),
        stoppers: Mutex::default(),
    });
    stop.watch(Arc::downgrade(&host) as Weak<dyn Wake>);
    if stop.is_cancelled() {
        host.wake();
    }
    let served = place.listen(&lock).and_then(|listener| host.serve(listener, idle));
    match &served {
        Ok(()) => host.log.note("exited"),
        Err(error) => host.log.note(error),
    }
    lock.release();
    served
}

impl Wake for Host {
    fn wake(&self) {
        self.door.close();
    }
}

pub(super) fn full() -> Welcome {
    Welcome::Full(format!("the daemon is at its limit of {MAX_GUESTS} connections"))
}

impl Host {
    fn serve(&self, listener: Listener, idle: Duration) -> io::Result<()> {
        self.log.note(concat!("started, release ", env!("CARGO_PKG_VERSION")));
        let ((closed, open), (present, all_left)) = (io::pipe()?, bounded::<()>(0));
        thread::scope(|scope| {
            let porter = named("porter")
                .spawn_scoped(scope, || self.accept(listener, closed, present, scope))?;
            let has_servers = || self.statuses().iter().any(|it| it.state != crate::State::Idle);
            let was_idle = self.door.close_when_idle(idle, has_servers);
            self.log.note(if was_idle { "stopping, as it is unused" } else { "stopping" });
            drop(open);
            let sockets = porter.join().unwrap_or_default();
            thread::scope(|scope| {
                _ = named("stop").spawn_scoped(scope, || self.lsp.shutdown());
                self.mcp.shutdown();
            });
            // Every call has ended, but its answer may not be written yet.
            self.is_leaving.store(true, SeqCst);
            let hang_up =
                |how| sockets.iter().filter_map(Weak::upgrade).for_each(|it| _ = it.shutdown(how));
            hang_up(Shutdown::Read);
            _ = all_left.recv_timeout(LAST_WORDS);
            hang_up(Shutdown::Both);
            Ok(())
        })
    }

    pub(super) fn statuses(&self) -> Vec<super::ServerStatus> {
        [self.lsp.statuses(), self.mcp.statuses()].concat()
    }

    /// Gives each connection a thread, until `closed` ends. Returns those that may still be open.
    fn accept<'scope>(
        &'scope self,
        listener: Listener,
        closed: PipeReader,
        present: Sender<()>,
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
            _ = poll(
                &mut watched,
                Some(if listener.watch.is_some() { &WATCHED_GLANCE } else { &POLL_INTERVAL }),
            );
            if !watched[0].revents().is_empty() {
                return sockets;
            }
            listener.watch.iter().for_each(|it| _ = rustix::io::read(it, &mut [0_u8; 4096]));
            if !listener.is_reachable() {
                self.log.note("its socket was removed");
                self.door.close();
                return sockets;
            }
            sockets.retain(|socket| socket.strong_count() > 0);
            let accepted = listener.socket.accept().and_then(|(mut socket, _)| {
                if sockets.len() >= MAX_SOCKETS {
                    _ = socket.write_all(&hello::line(&full())?);
                    return Ok(());
                }
                let socket = Arc::new(socket);
                let (weak, present) = (Arc::downgrade(&socket), present.clone());
                let attend = move || {
                    let _present = present;
                    match sync::contain(|| self.attend(socket)) {
                        Ok(Ok(())) => {}
                        Ok(Err(error)) => self.log.note(format_args!("dropped a client: {error}")),
                        Err(_) => self.log.note("dropped a client after a panic"),
                    }
                };
                // Its `EAGAIN` would pass for having nobody to accept.
                named("guest").spawn_scoped(scope, attend).map_err(io::Error::other)?;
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
                self.door.close();
                return sockets;
            }
            // Out of descriptors or threads. The listener stays ready, so this would spin.
            thread::sleep(ACCEPT_PAUSE);
        }
    }
}

pub(super) fn named(role: &str) -> thread::Builder {
    thread::Builder::new().name(format!("steadfast-{role}"))
}
