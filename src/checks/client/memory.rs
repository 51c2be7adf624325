//! A transport whose server runs inside `send`, follows a script, and keeps a ledger.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::protocol::{Fault, RequestId};
use crate::transport::{Inbox, Link, Outgoing, SendError, Stop, Transport};
use crate::{CallOptions, CancelToken, Delivery, ErrorKind};

/// How one start goes. When the script has run out, all is well.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Fine,
    Fail,
    Panic,
    CrashInHandshake,
    RejectHandshake,
    AskForRespawn,
    IgnoreHandshake,
}

/// What becomes of one `work` message. When the script has run out, it is served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Serve,
    ReplyTwice,
    ReplyWithError,
    ServeThenCrash,
    /// The reply is still in the pipe when the crash is noticed.
    CrashThenReply,
    RunThenCrash,
    ReadOneByteThenCrash,
    CrashUnread,
    Oversize,
    WouldBlock,
    Refuse {
        retry: bool,
    },
    BrokenPipe,
    /// All but the newline is written, which a server that reads it runs.
    Partial {
        ran: bool,
    },
    /// The link cannot say how much it wrote.
    Doubtful {
        ran: bool,
    },
    Panic {
        ran: bool,
    },
    /// This request fails, and the connection goes on.
    FailAlone {
        ran: bool,
    },
    /// It runs, no reply comes, and the call's token is cancelled if it has one.
    LoseReply,
    /// It waits in the link, which can take it back, and the call's token is cancelled.
    Queue,
    /// The server stops reading.
    Unread,
}

/// The most that a client can know of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Knowledge {
    NeverRan,
    Doubt,
    Answer,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) call: usize,
    pub(super) step: usize,
    pub(super) id: Option<RequestId>,
    pub(super) fate: Fate,
    pub(super) ran: bool,
    pub(super) knowledge: Knowledge,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) starts: VecDeque<Start>,
    pub(super) fates: VecDeque<Fate>,
    /// Like HTTP, as opposed to a pipe.
    pub(super) parallel: bool,
    /// Whether the link cannot count the unread bytes.
    pub(super) no_proof: bool,
    /// While this is set, `send` blocks.
    pub(super) stalled: bool,
    /// Whether probes go unanswered.
    pub(super) frozen: bool,
    /// Whether a link's destructor panics.
    pub(super) brittle: bool,
    tokens: BTreeMap<usize, CancelToken>,

    pub(super) ledger: Vec<Entry>,
    /// Every message given to a link that was alive.
    pub(super) messages: Vec<Value>,
    pub(super) stops: Vec<Stop>,
    pub(super) abandoned: Vec<RequestId>,
    pub(super) stalled_writers: usize,
    /// Noted instead of asserted, since the client would contain a panic.
    pub(super) violations: Vec<&'static str>,
    pub(super) server: Option<Server>,
}

pub(super) struct Server {
    inbox: Inbox,
    start: Start,
    greeted: bool,
    dead: bool,
    unread: usize,
    last_words: Option<Value>,
}

impl World {
    /// The parameters of every message with this method.
    pub(super) fn params_of(&self, method: &str) -> Vec<Value> {
        let matching = self.messages.iter().filter(|message| message["method"] == method);
        matching.map(|message| message["params"].clone()).collect()
    }

    /// The client's answers to the server's requests.
    pub(super) fn answers(&self) -> Vec<&Value> {
        self.messages.iter().filter(|message| message.get("method").is_none()).collect()
    }
}

#[derive(Clone)]
pub(super) struct Memory(Arc<(Mutex<World>, Condvar)>);

impl Memory {
    pub(super) fn new(
        starts: impl IntoIterator<Item = Start>,
        fates: impl IntoIterator<Item = Fate>,
    ) -> Self {
        let (starts, fates) = (starts.into_iter().collect(), fates.into_iter().collect());
        Self(Arc::new((Mutex::new(World { starts, fates, ..World::default() }), Condvar::new())))
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.0.0.lock()
    }

    pub(super) fn until(&self, happened: impl Fn(&World) -> bool) {
        self.0.1.wait_while(&mut self.world(), |world| !happened(world));
    }

    pub(super) fn inbox(&self) -> Inbox {
        self.world().server.as_ref().unwrap().inbox.clone()
    }

    pub(super) fn say(&self, message: Value) {
        say(&self.inbox(), message);
    }

    /// Waits for the ledger's entry at `index`, and returns its id.
    pub(super) fn id_of(&self, index: usize) -> RequestId {
        self.until(|world| world.ledger.len() > index);
        self.world().ledger[index].id.unwrap()
    }

    /// Options with a token that the server cancels if it leaves this call unanswered.
    pub(super) fn cancellable(&self, call: usize) -> CallOptions {
        let token = CancelToken::new();
        self.world().tokens.insert(call, token.clone());
        CallOptions::new().cancel_token(&token)
    }

    pub(super) fn crash(&self) {
        self.world().server.as_mut().unwrap().crash();
    }

    /// Whoever waits looks again once the guard is dropped.
    fn change(&self) -> MutexGuard<'_, World> {
        let world = self.world();
        self.0.1.notify_all();
        world
    }
}

fn say(inbox: &Inbox, mut message: Value) {
    message["jsonrpc"] = json!("2.0");
    inbox.message(message.to_string().as_bytes());
}

impl Transport for Memory {
    fn name(&self) -> String {
        "memory".into()
    }

    fn carries_headers(&self) -> bool {
        self.world().parallel
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let mut world = self.change();
        if world.server.is_some() {
            world.violations.push("two servers at once");
        }
        match world.starts.pop_front().unwrap_or(Start::Fine) {
            Start::Fail => Err(Fault::new(ErrorKind::StartFailed, "scripted")),
            Start::Panic => panic!("scripted"),
            start => {
                let (greeted, dead) = (false, false);
                world.server =
                    Some(Server { inbox, start, greeted, dead, unread: 0, last_words: None });
                Ok(Box::new(Wire { memory: self.clone(), unread: Mutex::new(None) }))
            }
        }
    }
}

struct Wire {
    memory: Memory,
    /// `Some` once it is closed.
    unread: Mutex<Option<u64>>,
}

impl Drop for Wire {
    fn drop(&mut self) {
        let brittle = self.memory.world().brittle;
        assert!(!brittle, "scripted");
    }
}

impl Link for Wire {
    fn send(&self, outgoing: &Outgoing<'_>) -> Result<usize, SendError> {
        let mut guard = self.memory.change();
        guard.stalled_writers += 1;
        while guard.stalled && !outgoing.is_abandoned() {
            self.memory.0.1.wait_for(&mut guard, Duration::from_millis(1));
        }
        guard.stalled_writers -= 1;
        self.memory.0.1.notify_all();
        let world = &mut *guard;
        if world.stalled {
            return Err(SendError::Abandoned);
        }
        let open = self.unread.lock().is_none();
        let Some(server) = world.server.as_mut().filter(|server| open && !server.dead) else {
            return Err(broken(Some(0)));
        };
        let message: Value = serde_json::from_slice(outgoing.body()).unwrap();
        let (id, length) = (outgoing.id(), outgoing.frame().len());
        world.messages.push(message.clone());
        match outgoing.method() {
            Some("hello") => server.greet(id),
            _ if !server.greeted => world.violations.push("a message before the handshake"),
            Some("work") => return world.work(outgoing, &message["params"]),
            Some("ping") if world.frozen => {}
            _ if id.is_some() => say(&server.inbox, json!({ "id": id, "result": null })),
            _ => {}
        }
        Ok(length)
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        let mut world = self.memory.change();
        world.stops.push(stop);
        let Some(server) = world.server.take() else {
            world.violations.push("closed twice");
            return None;
        };
        if let Some(reply) = server.last_words {
            say(&server.inbox, reply);
        }
        *self.unread.lock() = Some(server.unread as u64);
        Some(ExitStatus::default())
    }

    fn is_serial(&self) -> bool {
        !self.memory.world().parallel
    }

    fn unread(&self) -> Option<u64> {
        let no_proof = self.memory.world().no_proof;
        self.unread.lock().filter(|_| !no_proof)
    }

    fn abandon(&self, id: RequestId) -> bool {
        let mut world = self.memory.world();
        world.abandoned.push(id);
        let queued = |entry: &&mut Entry| entry.id == Some(id) && entry.fate == Fate::Queue;
        let entry = world.ledger.iter_mut().find(queued);
        entry.map(|entry| entry.knowledge = Knowledge::NeverRan).is_some()
    }

    fn pid(&self) -> Option<u32> {
        Some(42)
    }
}

fn broken(written: Option<usize>) -> SendError {
    SendError::Broken { written, fault: Fault::lost("broken pipe") }
}

impl Server {
    fn greet(&mut self, id: Option<RequestId>) {
        self.greeted = self.start == Start::Fine;
        match self.start {
            Start::CrashInHandshake => self.crash(),
            Start::IgnoreHandshake => {}
            Start::RejectHandshake => say(&self.inbox, json!({ "id": id, "error": { "code": 1 } })),
            _ => say(&self.inbox, json!({ "id": id, "result": self.greeted })),
        }
    }

    fn crash(&mut self) {
        self.dead = true;
        self.inbox.fail_connection(Fault::lost("crashed"));
    }
}

impl World {
    fn work(&mut self, outgoing: &Outgoing<'_>, params: &Value) -> Result<usize, SendError> {
        use {Fate::*, Knowledge::*};
        let fate = self.fates.pop_front().unwrap_or(Serve);
        let [call, step] = ["call", "step"].map(|name| params[name].as_u64().unwrap() as usize);
        let (id, length) = (outgoing.id(), outgoing.frame().len());
        let if_unread = if self.parallel || self.no_proof { Doubt } else { NeverRan };
        let (ran, knowledge) = match fate {
            Serve | ReplyTwice | ReplyWithError | ServeThenCrash | CrashThenReply => (true, Answer),
            RunThenCrash | Oversize | LoseReply => (true, Doubt),
            Partial { ran: true } | FailAlone { ran: true } => (true, Doubt),
            Doubtful { ran } | Panic { ran } => (ran, Doubt),
            ReadOneByteThenCrash | Queue => (false, Doubt),
            CrashUnread | Unread | Partial { ran: false } => (false, if_unread),
            WouldBlock | Refuse { .. } | BrokenPipe | FailAlone { ran: false } => (false, NeverRan),
        };
        self.ledger.push(Entry { call, step, id, fate, ran, knowledge });

        let server = self.server.as_mut().unwrap();
        let (inbox, reply) = (server.inbox.clone(), json!({ "id": id, "result": step }));
        server.dead =
            matches!(fate, BrokenPipe | Partial { .. } | Doubtful { .. } | Panic { .. } | Oversize);
        server.unread += match fate {
            CrashUnread | Unread => length,
            ReadOneByteThenCrash | Partial { ran: false } => length - 1,
            _ => 0,
        };
        match fate {
            Serve | ServeThenCrash => say(&inbox, reply),
            ReplyTwice => (0..2).for_each(|_| say(&inbox, reply.clone())),
            ReplyWithError => say(&inbox, json!({ "id": id, "error": { "code": 1 } })),
            CrashThenReply => server.last_words = Some(reply),
            Oversize => inbox.decoder().feed(&vec![b' '; inbox.max_message_size() + 1]),
            WouldBlock => return Err(SendError::WouldBlock),
            Refuse { retry } => {
                let fault = Fault::lost("refused");
                return Err(SendError::Refused(if retry { fault } else { fault.permanent() }));
            }
            BrokenPipe => return Err(broken(Some(0))),
            Partial { .. } => return Err(broken(Some(length - 1))),
            Doubtful { .. } => return Err(broken(None)),
            Panic { .. } => panic!("scripted"),
            FailAlone { ran } => {
                let delivery = if ran { Delivery::Unknown } else { Delivery::NotSent };
                inbox.fail_request(id.unwrap(), delivery, Fault::lost("reset"));
            }
            LoseReply | Queue => self.tokens.get(&call).into_iter().for_each(CancelToken::cancel),
            RunThenCrash | ReadOneByteThenCrash | CrashUnread | Unread => {}
        }
        if let ServeThenCrash | CrashThenReply | RunThenCrash | ReadOneByteThenCrash | CrashUnread =
            fate
        {
            server.crash();
        }
        Ok(length)
    }
}
