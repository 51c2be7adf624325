//! One server with several hosts, each in a [`Seat`], and who gets to hear what it says.
//!
//! | From the server | Goes to |
//! |---|---|
//! | Progress, changes, the withdrawal of a request | Every seat, whose relay keeps only its own |
//! | Requests, log messages, stderr, all else | The one seat whose calls are running, or nobody |

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, bounded};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::failure::Judge;
use super::notices::BACKLOG;
use super::relay::Relay;
use crate::mcp::{self, Asked, Origin, ProxiedHost};
use crate::sync::{self, JoinHandle};
use crate::wire::mcp::{CLIENT_CAPABILITIES, identity};
use crate::{Event, RpcError, serve};

const FOR_ALL: [&str; 5] = [
    "notifications/progress",
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
];

/// What a host's first line declares, and a server is told only as it starts.
#[derive(Clone, PartialEq)]
pub(crate) struct Terms {
    pub(crate) capabilities: Value,
    /// `None` for the newest, which a server is asked for anyway.
    older_version: Option<&'static str>,
}

/// What all hosts of one server have in common.
pub(crate) struct Tenancy {
    /// Whether there is only ever one, which may then hear everything.
    pub(crate) is_private: bool,
    pub(crate) terms: Terms,
    /// The answer to `roots/list`.
    pub(crate) roots: Option<Value>,
}

pub(crate) struct Shared {
    pub(crate) client: mcp::Client,
    tenancy: Tenancy,
    events: Receiver<Event>,
    questions: Receiver<Asked>,
    /// Held from taking an event to queueing it, which never blocks.
    room: Mutex<Room>,
    router: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Room {
    last_id: u64,
    seats: Vec<Queues>,
    /// The seat of each running call.
    turns: Vec<u64>,
}

struct Queues {
    id: u64,
    events: Sender<Event>,
    questions: Sender<Asked>,
}

/// One host's place at a shared server.
pub(crate) struct Seat(pub(super) Arc<Place>);

pub(super) struct Place {
    id: u64,
    pub(super) shared: Arc<Shared>,
    pub(super) events: Receiver<Event>,
    pub(super) asked: Sender<Asked>,
    pub(super) questions: Receiver<Asked>,
}

impl Terms {
    /// Changes of roots are not announced to a shared server.
    pub(crate) fn of(greeting: &[u8]) -> Self {
        let params = &serde_json::from_slice::<Value>(greeting).unwrap_or_default()["params"];
        let modern = params["_meta"][CLIENT_CAPABILITIES].as_object();
        let mut all = params["capabilities"].as_object().or(modern).cloned().unwrap_or_default();
        if let Some(Value::Object(roots)) = all.get_mut("roots") {
            roots.remove("listChanged");
        }
        let [asked, newest] = [&params["protocolVersion"], &Value::Null].map(serve::legacy_version);
        Self { capabilities: all.into(), older_version: (asked != newest).then_some(asked) }
    }
}

impl Shared {
    pub(crate) fn new(client: mcp::Client, tenancy: Tenancy) -> io::Result<Arc<Self>> {
        let (asked, questions) = bounded(BACKLOG);
        let Terms { capabilities, older_version } = tenancy.terms.clone();
        let origin = Origin { identity: identity(), capabilities, legacy_version: older_version };
        client.set_proxied_host(Some(ProxiedHost { origin, asked }));
        client.watch_lists_from_start();
        let (events, room, router) = (client.events(), Mutex::default(), Mutex::default());
        let shared = Arc::new(Self { client, tenancy, events, questions, room, router });
        let routing = shared.clone();
        *shared.router.lock() = Some(sync::spawn("router", move || routing.keep_routing())?);
        Ok(shared)
    }

    pub(crate) fn seat(self: &Arc<Self>) -> Seat {
        let ((told, events), (asked, questions)) = (bounded(BACKLOG), bounded(BACKLOG));
        let mut room = self.room.lock();
        room.last_id += 1;
        let id = room.last_id;
        room.seats.push(Queues { id, events: told, questions: asked.clone() });
        Seat(Arc::new(Place { id, shared: self.clone(), events, asked, questions }))
    }

    pub(crate) fn is_vacant(&self) -> bool {
        self.room.lock().seats.is_empty()
    }

    pub(crate) fn shutdown(&self) {
        self.client.shutdown();
        let router = self.router.lock().take();
        router.map(JoinHandle::join);
    }

    fn keep_routing(&self) {
        let mut any = Select::new();
        any.recv(&self.events);
        any.recv(&self.questions);
        while self.route(&self.room.lock()) {
            any.ready();
        }
    }

    /// Queues all that has come so far. Returns false once the client is shut down.
    fn route(&self, room: &Room) -> bool {
        let owns_all = |seat: &&Queues| {
            self.tenancy.is_private
                || (!room.turns.is_empty() && room.turns.iter().all(|id| *id == seat.id))
        };
        let owner = room.seats.iter().find(owns_all);
        // Counted first, so that a request follows the notifications that came before it.
        let asked = self.questions.len();
        for _ in 0..self.events.len().max(1) {
            let event = match self.events.try_recv() {
                Ok(event) => event,
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return false,
            };
            let is_for_all = match &event {
                Event::Notification { method, .. } => FOR_ALL.contains(&method.as_str()),
                Event::Transition(_) | Event::UpdatesMissed { .. } | Event::Lagged => true,
                _ => false,
            };
            match is_for_all {
                true => room.seats.iter().for_each(|seat| seat.tell(&event)),
                false => owner.iter().for_each(|seat| seat.tell(&event)),
            }
        }
        for asked in self.questions.try_iter().take(asked) {
            match (asked, &self.tenancy.roots, owner) {
                (Asked::Withdrawal { epoch, id }, ..) => room.seats.iter().for_each(|seat| {
                    _ = seat.questions.try_send(Asked::Withdrawal { epoch, id: id.clone() });
                }),
                (Asked::Request { peer, id, method, .. }, Some(roots), _)
                    if method == "roots/list" =>
                {
                    peer.respond(&id, Ok(roots));
                }
                (request, _, Some(seat)) => {
                    seat.questions.try_send(request).unwrap_or_else(|it| refuse(it.into_inner()));
                }
                (request, _, None) => refuse(request),
            }
        }
        true
    }
}

fn refuse(asked: Asked) {
    if let Asked::Request { peer, id, .. } = asked {
        let why = "this server is shared, and no one client is there to be asked";
        peer.respond(&id, Err::<(), _>(RpcError::new(RpcError::INTERNAL_ERROR, why)));
    }
}

impl Queues {
    /// The last place is kept for the warning, so that a gap is never silent.
    fn tell(&self, event: &Event) {
        let is_full = self.events.len() >= BACKLOG - 1;
        _ = self.events.try_send(if is_full { Event::Lagged } else { event.clone() });
    }
}

impl Place {
    /// Runs a call that has its turn. What the server says before and after is not this seat's.
    pub(super) fn during_turn<T>(&self, call: impl FnOnce() -> T) -> T {
        struct Turn<'a>(&'a Place);
        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                let mut room = self.0.settled_room();
                let index = room.turns.iter().position(|id| *id == self.0.id);
                index.map(|index| room.turns.swap_remove(index));
            }
        }
        self.settled_room().turns.push(self.id);
        let _turn = Turn(self);
        call()
    }

    fn settled_room(&self) -> MutexGuard<'_, Room> {
        let room = self.shared.room.lock();
        self.shared.route(&room);
        room
    }
}

impl Seat {
    /// Like [`Proxy::serve`](super::Proxy::serve), in the server's own era, with `judge`'s errors.
    pub(crate) fn serve(
        &self,
        input: impl BufRead,
        output: impl Write + Send,
        max_message_size: usize,
        judge: Judge<'_>,
    ) -> io::Result<()> {
        Relay::seated(&self.0, Box::new(output), judge).serve(input, max_message_size)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.shared.room.lock().seats.retain(|seat| seat.id != self.0.id);
        self.0.questions.try_iter().for_each(refuse);
    }
}
