//! A transport whose server keeps a ledger, and checks the invariants that a server can see.
//!
//! A request's method is its key in the ledger. Every step takes a loom mutex, or loom would not
//! try to put other threads between the steps.

use std::collections::{BTreeMap, VecDeque};
use std::panic::resume_unwind;
use std::process::ExitStatus;
use std::sync::Arc;

use super::HOUR;
use crate::client::{Inbox, Transport};
use crate::connection::{Link, Outgoing, SendError, Stop};
use crate::error::Fault;
use crate::invariant::Invariant::*;
use crate::sync::{Mutex, MutexGuard, Staged};
use crate::wire::RequestId;
use crate::world::{self, Signal};

/// The size of every frame. With equal sizes, a count that lags by one write is off by one call.
const FRAME: usize = 10;

/// How one spawn behaves.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Manner {
    /// Answers everything before the write returns.
    #[default]
    Prompt,
    /// Answers the handshake, and leaves the rest in its pipe until the model serves it.
    Slow,
    /// Does not even answer the handshake.
    Mute,
    FailsToSpawn,
    /// Is needed only if an idle stop took the server before it from under a caller.
    Needless,
    PanicsOnSpawn,
    /// Breaks halfway through the first write after the handshake.
    BreaksMidWrite,
    /// Refuses the first write after the handshake with `WouldBlock`.
    WarmsUp,
    /// Refuses every write after the handshake with `WouldBlock`.
    NeverWarm,
    /// Refuses even the handshake with `WouldBlock`.
    Cold,
    /// Blocks each write after the handshake until its deadline, or until it is closed.
    Clogged,
    /// Like `Slow`, and takes an hour to close.
    SlowToDie,
    /// Like `Slow`, on a link that is not serial and can take back what is unread, as HTTP can.
    Remote,
    /// Like `Remote`, and its link cannot tell whether the first write after the handshake has arrived.
    InDoubt,
}

#[derive(Default)]
pub struct Ledger {
    /// The manners of the coming spawns. After these, servers are prompt.
    pub script: VecDeque<Manner>,
    /// Whether a closed link can tell what was never read.
    pub has_proof: bool,
    pub processes: Vec<Process>,
    pub runs: BTreeMap<String, usize>,
    /// Set by a model once `shutdown` has returned.
    pub client_closed: bool,
}

pub struct Process {
    inbox: Inbox,
    pub manner: Manner,
    pub pipe: VecDeque<Message>,
    /// The methods that it has run, in order.
    pub history: Vec<String>,
    pub stopped: Option<Stop>,
    pub greeted: bool,
    crashed: bool,
    half_written: bool,
}

pub struct Message {
    id: Option<u64>,
    pub method: String,
}

/// A reply that the server has made and the client has not yet been given.
pub struct Reply(Inbox, Message);

impl Reply {
    /// The method of such a notification is the request's id.
    pub fn report_progress(&self) {
        let id = self.1.id.unwrap();
        self.0.message(format!(r#"{{"jsonrpc":"2.0","method":"{id}"}}"#).as_bytes());
    }

    pub fn deliver(&self) {
        if let Self(inbox, Message { id: Some(id), method }) = self {
            inbox.message(
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"{method}"}}"#).as_bytes(),
            );
        }
    }
}

#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<Ledger>>);

impl Server {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock()
    }

    /// The first spawn reads and runs its oldest message, if it lives and has one.
    pub fn run_next(&self) -> Option<Reply> {
        self.ledger().run_next(0)
    }

    /// The first spawn dies, and the transport says so.
    pub fn crash(&self) {
        let inbox = {
            let process = &mut self.ledger().processes[0];
            process.crashed = true;
            process.inbox.clone()
        };
        inbox.fail_connection(Fault::lost("crashed"));
    }

    /// The first spawn dies unnoticed.
    pub fn crash_silently(&self) {
        self.ledger().processes[0].crashed = true;
    }
}

impl Ledger {
    fn run_next(&mut self, spawn: usize) -> Option<Reply> {
        let process = self
            .processes
            .get_mut(spawn)
            .filter(|process| !process.crashed && process.stopped.is_none())?;
        let message = process.pipe.pop_front()?;
        process.history.push(message.method.clone());
        *self.runs.entry(message.method.clone()).or_default() += 1;
        Some(Reply(process.inbox.clone(), message))
    }

    pub fn runs(&self, method: &str) -> usize {
        self.runs.get(method).copied().unwrap_or(0)
    }

    pub fn all_stopped(&self) -> bool {
        self.processes.iter().all(|process| process.stopped.is_some())
    }
}

impl Transport for Server {
    fn name(&self) -> String {
        "fake".to_owned()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let mut ledger = self.ledger();
        OneOpenEpoch.holds(ledger.all_stopped(), "a server was spawned beside another");
        CloseIsFinal.holds(!ledger.client_closed, "a server was spawned after shutdown");
        let manner = ledger.script.pop_front().unwrap_or_default();
        NoIdleStopInUse.holds(manner != Manner::Needless, "a server was stopped under its waiter");
        match manner {
            Manner::FailsToSpawn => return Err(Fault::lost("no spawn")),
            Manner::PanicsOnSpawn => {
                drop(ledger);
                resume_unwind(Box::new(Staged))
            }
            _ => {}
        }
        ledger.processes.push(Process {
            inbox,
            manner,
            pipe: VecDeque::new(),
            history: Vec::new(),
            stopped: None,
            greeted: false,
            crashed: false,
            half_written: false,
        });
        Ok(Box::new(Pipe { server: self.clone(), spawn: ledger.processes.len() - 1 }))
    }
}

struct Pipe {
    server: Server,
    spawn: usize,
}

impl Pipe {
    fn closing(&self) -> Signal {
        Signal::At(std::ptr::from_ref(self).addr())
    }
}

impl Link for Pipe {
    fn send(&self, outgoing: &Outgoing<'_>) -> Result<usize, SendError> {
        let message = Message { id: outgoing.id(), method: outgoing.method().unwrap().to_owned() };
        let hello = message.method == "hello";
        let broken = |written| {
            Err(SendError::Broken { written: Some(written), fault: Fault::lost("broken pipe") })
        };
        let mut ledger = self.server.ledger();
        let process = &mut ledger.processes[self.spawn];
        HandshakeFirstFaultLast
            .holds(hello || process.greeted, "a message came before the handshake");
        HandshakeFirstFaultLast.holds(!process.half_written, "a message followed half a frame");
        if process.crashed || process.stopped.is_some() {
            return broken(0);
        }
        match process.manner {
            Manner::BreaksMidWrite if !hello => {
                process.half_written = true;
                return broken(FRAME / 2);
            }
            Manner::WarmsUp if !hello => {
                process.manner = Manner::Prompt;
                return Err(SendError::WouldBlock);
            }
            Manner::InDoubt if !hello => {
                process.manner = Manner::Remote;
                process.pipe.push_back(message);
                return Err(SendError::InDoubt(Fault::lost("cut")));
            }
            Manner::NeverWarm if !hello => return Err(SendError::WouldBlock),
            Manner::Cold => return Err(SendError::WouldBlock),
            Manner::Clogged if !hello => {
                drop(ledger);
                if !outgoing.is_abandoned()
                    && self.server.ledger().processes[self.spawn].stopped.is_none()
                {
                    world::sleep(self.closing(), Some(outgoing.deadline()));
                }
                return Err(SendError::Abandoned);
            }
            _ => process.pipe.push_back(message),
        }
        process.greeted |= process.manner != Manner::Mute;
        if process.manner == Manner::Prompt || (hello && process.greeted) {
            let reply = ledger.run_next(self.spawn);
            drop(ledger);
            reply.inspect(Reply::deliver);
        }
        Ok(FRAME)
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        let earlier = self.server.ledger().processes[self.spawn].stopped.replace(stop);
        StaleEventsAreInert.holds(earlier.is_none(), "a server was stopped twice");
        world::wake(self.closing());
        if self.server.ledger().processes[self.spawn].manner == Manner::SlowToDie {
            world::sleep(self.closing(), Some(world::now() + HOUR));
        }
        None
    }

    fn is_serial(&self) -> bool {
        !matches!(
            self.server.ledger().processes[self.spawn].manner,
            Manner::Remote | Manner::InDoubt
        )
    }

    fn abandon(&self, id: RequestId) -> bool {
        let process = &mut self.server.ledger().processes[self.spawn];
        let place = process.pipe.iter().position(|message| message.id == Some(id));
        place
            .filter(|_| process.manner == Manner::Remote)
            .map(|at| process.pipe.remove(at))
            .is_some()
    }

    fn unread(&self) -> Option<u64> {
        let ledger = self.server.ledger();
        ledger.has_proof.then(|| (ledger.processes[self.spawn].pipe.len() * FRAME) as u64)
    }
}
