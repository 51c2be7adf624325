//! The one thread that starts, probes and stops servers. It exists only while there is work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::monitor::Poll;
use super::{Attempt, CallOptions, CallState, Core, Greeting, Inbox, Peer};
use crate::connection::{Connection, Purpose, Stop};
use crate::error::{ErrorKind, Fault, Note};
use crate::lifecycle::{Epoch, Mismatch, Order, Reaped};
use crate::sync::{self, Deadline, after};

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);
const RESPAWNS_PER_START: u32 = 1;
/// Only a transport or a protocol that ignores its deadlines keeps a shutdown waiting this long.
const SHUTDOWN_SLACK: Duration = Duration::from_secs(60);

impl Core {
    pub(super) fn spawn_supervisor(self: &Arc<Self>) {
        // Held over the spawn, so that a shutdown which sees the thread exit finds its handle.
        let mut supervisor = self.supervisor.lock();
        let core = self.clone();
        match sync::spawn("supervisor", move || core.supervise()) {
            Ok(thread) => {
                let previous = supervisor.replace(thread);
                drop(supervisor);
                if let Some(previous) = previous.filter(|previous| !sync::is_current(previous)) {
                    _ = previous.join();
                }
            }
            Err(error) => {
                drop(supervisor);
                let cause =
                    Fault::new(ErrorKind::StartFailed, format!("cannot spawn a thread: {error}"));
                self.report(|guarded, now| guarded.machine.handle_no_supervisor(now, cause));
            }
        }
    }

    pub(super) fn shutdown(self: &Arc<Self>) {
        let deadline = self.update(|guarded, now| {
            let deadline = after(now, self.settings.policy.drain_timeout) + SHUTDOWN_SLACK;
            // A second shutdown changes nothing, but waits for the same end.
            (deadline, guarded.machine.shutdown(now).unwrap_or_default())
        });
        if self.supervisor.lock().as_ref().is_some_and(sync::is_current) {
            return;
        }
        let closed = self.wait_for(|guarded, now| match guarded.machine.is_closed() {
            false if now < deadline => Poll::Pending(Some(deadline)),
            closed => Poll::Ready(closed),
        });
        if closed {
            // Joined under its lock, so that a second shutdown also returns only afterwards.
            self.supervisor.lock().take().map(sync::JoinHandle::join);
            self.dispatcher.finish();
        }
        self.events.close();
    }

    fn supervise(self: &Arc<Self>) {
        loop {
            let (order, connection) = self.poll(|guarded, now| {
                let busy_since =
                    guarded.connection.as_ref().and_then(|connection| connection.busy_since());
                match guarded.machine.poll_order(now, busy_since) {
                    (Order::Wait(until), effects) => (Poll::Pending(until), effects),
                    (order, effects) => (Poll::Ready((order, guarded.connection.clone())), effects),
                }
            });
            match (order, connection) {
                (Order::Exit, _) => return,
                (Order::Start { epoch, deadline }, _) => self.start(epoch, deadline),
                (Order::Probe { .. }, Some(connection)) => self.probe(&connection),
                (Order::Kill { epoch, cause }, connection) => {
                    self.reap(epoch, connection, Stop::Abort, cause);
                }
                (Order::Stop { epoch }, connection) => self.stop(epoch, connection),
                (Order::Probe { .. } | Order::Wait(_), _) => {}
            }
        }
    }

    fn start(self: &Arc<Self>, mut epoch: Epoch, deadline: Instant) {
        for respawns_left in (0..=RESPAWNS_PER_START).rev() {
            let Some(connection) = self.publish(epoch) else { return };
            let greeting = sync::contain(|| self.connect(&connection, deadline))
                .unwrap_or_else(|panic| Err(Fault::panicked("the start", &panic)));
            let outcome = match greeting {
                Ok(Greeting::Ready) => Ok(()),
                Ok(Greeting::Respawn) if respawns_left > 0 => {
                    connection
                        .close(Stop::Abort, Fault::lost("the handshake wants a fresh server"));
                    let mut guarded = self.guarded.lock();
                    guarded.connection = None;
                    let Ok(next) = guarded.machine.handle_respawn(epoch) else { return };
                    epoch = next;
                    continue;
                }
                Ok(Greeting::Respawn) => {
                    Err(Fault::lost("the handshake keeps asking for a fresh server"))
                }
                Err(fault) => Err(fault),
            };
            // The connection does not report a fault during a start, so ask it here, under the
            // lock. A later fault finds the machine Running, and is reported as usual.
            return self.report(|guarded, now| {
                match outcome.err().or_else(|| connection.fault()) {
                    None => guarded.machine.handle_ready(epoch, now),
                    Some(fault) => guarded.machine.handle_fault(epoch, now, fault),
                }
            });
        }
    }

    /// Makes the connection known before there is a server, so that a shutdown can abort the start.
    fn publish(self: &Arc<Self>, epoch: Epoch) -> Option<Arc<Connection>> {
        let core = Arc::downgrade(self);
        let mut connection = Connection::new(epoch, move |fault| {
            let Some(core) = core.upgrade() else { return };
            core.report(|guarded, now| match guarded.machine.is_starting(epoch) {
                // Left to `start`, since the handshake may answer this fault with a respawn.
                true => Err(Mismatch::State),
                false => guarded.machine.handle_fault(epoch, now, fault),
            });
        });
        if self.settings.is_traced {
            let core = Arc::downgrade(self);
            connection.trace = Some(Box::new(move |json| {
                core.upgrade().inspect(|it| it.events.sending(json));
            }));
        }
        let mut guarded = self.guarded.lock();
        guarded.connection = guarded.machine.is_starting(epoch).then(|| Arc::new(connection));
        guarded.connection.clone()
    }

    fn connect(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        deadline: Instant,
    ) -> Result<Greeting, Fault> {
        self.events.count(|counters| counters.starts += 1);
        let inbox = Inbox::new(Peer::new(self, connection), self, deadline);
        connection.attach(self.transport.connect(inbox)?);
        self.without_lease(connection, deadline, |attempt| self.protocol.handshake(attempt))
            .map_err(|fault| match fault.kind() {
                ErrorKind::Timeout => {
                    fault.with_note(Note::Limit(self.settings.policy.start_timeout))
                }
                _ => fault,
            })
    }

    fn probe(self: &Arc<Self>, connection: &Arc<Connection>) {
        self.events.count(|counters| counters.probes += 1);
        let probe = sync::contain(|| self.protocol.probe())
            .map_err(|panic| Fault::panicked("the protocol", &panic));
        self.post(connection, probe.and_then(|probe| self.message(&probe, Some(self.next_id()))));
    }

    fn stop(self: &Arc<Self>, epoch: Epoch, connection: Option<Arc<Connection>>) {
        if let Some(fault) = connection.as_ref().and_then(|connection| connection.fault()) {
            // A server whose start was cut short has done nothing wrong, and may be installing itself.
            let blameless = fault.kind() == ErrorKind::ShutDown;
            let stop = if blameless { Stop::Graceful } else { Stop::Abort };
            return self.reap(epoch, connection, stop, fault);
        }
        if let Some(connection) = &connection {
            let deadline = sync::now() + GOODBYE_TIMEOUT;
            connection.flush(&Deadline::at(deadline));
            // The server is stopped whatever it makes of the goodbye.
            _ = sync::contain(|| {
                self.without_lease(connection, deadline, |attempt| self.protocol.goodbye(attempt))
            });
        }
        let is_closing = self.guarded.lock().machine.is_closing();
        let cause =
            if is_closing { Fault::shut_down() } else { Fault::lost("the server was stopped") };
        self.reap(epoch, connection, Stop::Graceful, cause);
    }

    fn reap(
        self: &Arc<Self>,
        epoch: Epoch,
        connection: Option<Arc<Connection>>,
        stop: Stop,
        cause: Fault,
    ) {
        let (cause, served) = match &connection {
            Some(connection) => connection.close(stop, cause),
            None => (cause, false),
        };
        if let Some(line) =
            connection.as_ref().and_then(|connection| connection.stderr.unfinished_line())
        {
            self.events.stderr(line);
        }
        let reaped = Reaped { cause: Some(cause), served, jitter_percent: sync::jitter_percent() };
        // `connection` outlives the lock, so the link is not dropped under it.
        self.report(|guarded, now| {
            guarded.connection = None;
            guarded.machine.handle_reaped(epoch, now, reaped)
        });
    }

    fn without_lease<T>(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        deadline: Instant,
        talk: impl FnOnce(&mut Attempt<'_>) -> T,
    ) -> T {
        let options = CallOptions::new();
        let mut call = CallState::new(sync::now(), deadline, &options);
        talk(&mut Attempt::new(self, connection, &mut call, &options, Purpose::Greeting))
    }
}
