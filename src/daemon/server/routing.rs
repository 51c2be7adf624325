//! One MCP server with several clients: whose turn it is, and who hears what the server says.
//!
//! | From the server | Goes to |
//! |---|---|
//! | Progress, changes, the withdrawal of a request | Every client's relay, which keeps only its own |
//! | Requests, log messages, stderr, all else | The one client whose calls are running, or nobody |

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::binding::Binding;
use super::log::Log;
use crate::client::Subscriber;
use crate::daemon::verdict::Verdict;
use crate::mcp::{self, Asked, AskedQueue, Era, Origin, ProxiedHost};
use crate::proxy::upstream::{Feed, Relayed, Upstream, Work};
use crate::serve::{self, Call, ErrorObject};
use crate::sync::{self, JoinHandle};
use crate::wire::mcp::{CLIENT_CAPABILITIES, identity};
use crate::{CallOptions, Error, Event};

/// A server may still be working on a call that has timed out or was cancelled, so the next call
/// waits for its answer. But a server that does stop sends none, and so the wait ends after this.
const LINGER: Duration = Duration::from_secs(5);
const NOBODY: &str = "this server is shared, and no one client is there to be asked";
const FOR_ALL: [&str; 5] = [
    "notifications/progress",
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
];

/// What a client's greeting declares, and a server is told only as it starts.
#[derive(Clone, PartialEq, serde::Serialize)]
pub(super) struct HostCapabilities {
    pub(super) capabilities: Value,
    /// `None` for the newest, which a server is asked for anyway.
    older_version: Option<&'static str>,
}

pub(super) struct SharedServer {
    pub(super) client: mcp::Client,
    /// The answer to `roots/list`.
    roots: Option<Value>,
    /// Whether there is only ever one client, which may then hear everything.
    is_private: bool,
    /// `None` unless it is a session's.
    binding: Option<Arc<Binding>>,
    feed: Feed,
    /// Held from taking an event to queueing it, which never blocks.
    routing: Mutex<Routing>,
    router: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Routing {
    last_id: u64,
    clients: Vec<Queues>,
    /// The client of each running call.
    running: Vec<u64>,
    /// How many of the server's replacements any client has been told of.
    replacements_told: u64,
}

/// The sending ends of one client's [`Feed`].
struct Queues {
    id: u64,
    events: Subscriber,
    requests: AskedQueue,
}

/// One client's use of a shared server.
pub(super) struct Attachment {
    id: u64,
    shared: Arc<SharedServer>,
    feed: Feed,
    log: Arc<Log>,
}

impl HostCapabilities {
    pub(super) fn newest(capabilities: Value) -> Self {
        Self { capabilities, older_version: None }
    }

    /// Leaves out `roots.listChanged`, since a client whose roots change moves to another server.
    pub(super) fn of(greeting: &[u8]) -> Self {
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

impl SharedServer {
    pub(super) fn new(
        client: mcp::Client,
        HostCapabilities { capabilities, older_version }: HostCapabilities,
        roots: Option<Value>,
        is_private: bool,
        binding: Option<Arc<Binding>>,
    ) -> io::Result<Arc<Self>> {
        let (feed, asked) = Feed::new(client.events());
        let origin = Origin { identity: identity(), capabilities, legacy_version: older_version };
        client.set_proxied_host(Some(ProxiedHost { origin, asked }));
        client.watch_lists_from_start();
        let (routing, router) = (Mutex::default(), Mutex::default());
        let shared = Arc::new(Self { client, roots, is_private, binding, feed, routing, router });
        let own = shared.clone();
        *shared.router.lock() = Some(sync::spawn("router", move || {
            let mut any = own.feed.select();
            while own.route(&mut own.routing.lock()) {
                any.ready();
            }
        })?);
        Ok(shared)
    }

    pub(super) fn attach(self: &Arc<Self>, log: Arc<Log>) -> Arc<Attachment> {
        let (events, received) = Subscriber::new();
        let (feed, requests) = Feed::new(received);
        let mut routing = self.routing.lock();
        routing.last_id += 1;
        let id = routing.last_id;
        routing.clients.push(Queues { id, events, requests });
        Arc::new(Attachment { id, shared: self.clone(), feed, log })
    }

    pub(super) fn is_unused(&self) -> bool {
        self.routing.lock().clients.is_empty()
    }

    pub(super) fn shutdown(&self) {
        self.client.shutdown();
        let router = self.router.lock().take();
        router.map(JoinHandle::join);
    }

    /// Routes what has come so far, so that a change to the running calls applies only to the rest.
    fn routed(&self) -> MutexGuard<'_, Routing> {
        let mut routing = self.routing.lock();
        self.route(&mut routing);
        routing
    }

    /// Queues all that has come so far. Returns false once the client is shut down.
    fn route(&self, Routing { clients, running, .. }: &mut Routing) -> bool {
        let runs_alone = |it: &Queues| !running.is_empty() && running.iter().all(|id| *id == it.id);
        let owner = clients.iter().position(|it| self.is_private || runs_alone(it));
        let mut requests = Vec::new();
        let route_event = |event: Event| {
            let is_for_all = match &event {
                Event::Notification { method, .. } => FOR_ALL.contains(&method.as_str()),
                Event::Transition(_)
                | Event::UpdatesMissed { .. }
                | Event::LateReply { .. }
                | Event::Lagged => true,
                _ => false,
            };
            for (index, client) in clients.iter_mut().enumerate() {
                if is_for_all || owner == Some(index) {
                    _ = client.events.send(&event);
                }
            }
        };
        let is_open = self.feed.drain(route_event, |asked| requests.push(asked));
        for asked in requests {
            match (asked, &self.roots, owner) {
                (Asked::Withdrawal { epoch, id }, ..) => clients.iter().for_each(|client| {
                    client.requests.send(Asked::Withdrawal { epoch, id: id.clone() });
                }),
                (Asked::Request { peer, id, method, .. }, Some(roots), _)
                    if method == "roots/list" =>
                {
                    peer.respond(&id, Ok(roots));
                }
                (request, _, Some(owner)) => clients[owner].requests.send(request),
                (request, _, None) => request.refuse(NOBODY),
            }
        }
        is_open
    }
}

impl Upstream for Attachment {
    fn client(&self) -> &mcp::Client {
        &self.shared.client
    }

    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn host_is_client(&self) -> bool {
        true
    }

    fn bound_epoch(&self) -> Option<u64> {
        self.shared.binding.as_ref().map(|binding| binding.epoch())
    }

    fn restart(&self) -> Result<(), Error> {
        match &self.shared.binding {
            Some(binding) => binding.restart(self.client()),
            None => self.client().restart(),
        }
    }

    fn replacements_told(&self) -> u64 {
        self.shared.routing.lock().replacements_told
    }

    fn note_told(&self, replacements: u64) {
        let told = &mut self.shared.routing.lock().replacements_told;
        *told = replacements.max(*told);
    }

    fn run(&self, operation: &str, options: &CallOptions, work: Work) -> Result<Relayed, Error> {
        self.client().run(operation, options, |attempt| {
            // A modern server over HTTP is told to stop only by closing the stream of its answer,
            // after which no answer can come.
            let is_modern = || self.client().server_info().is_some_and(|it| it.era == Era::Modern);
            if attempt.has_fixed_server() || !is_modern() {
                attempt.set_linger(LINGER);
            }
            self.shared.routed().running.push(self.id);
            let _running = RunningCall(self);
            work(attempt)
        })
    }

    fn encode_error(&self, call: &Call, error: &Error) -> ErrorObject {
        self.log.failed_call(error);
        // A call with a guard of its own may have failed for that.
        let binding = self
            .shared
            .binding
            .as_ref()
            .filter(|_| call.extras.is_none_or(|it| it.epoch.is_none()));
        Verdict::encode(call, binding.map(|it| it.explain(error)).as_ref().unwrap_or(error), None)
    }

    /// The client would see these for itself, if the server were its own.
    fn encode_event(&self, event: &Event) -> Option<Value> {
        match event {
            Event::Transition(_) => Some(json!({ "restarted": true })),
            Event::Stderr { line } => Some(json!({ "stderr": line })),
            _ => None,
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.shared.routing.lock().clients.retain(|client| client.id != self.id);
        self.feed.requests.try_iter().for_each(|asked| asked.refuse(NOBODY));
    }
}

struct RunningCall<'a>(&'a Attachment);

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        let running = &mut self.0.shared.routed().running;
        running.iter().position(|id| *id == self.0.id).map(|index| running.swap_remove(index));
    }
}
