//! Puts the lifecycle and its connections to work.
//!
//! | File | Thread | Job |
//! |---|---|---|
//! | `monitor` | any | The state lock, and the effects of a transition |
//! | `supervisor` | its own | Starts, probes, stops and reaps servers |
//! | `retry`, `attempt`, `exchange`, `record` | the caller's | Leases, requests, and the verdict on a call |
//! | `late` | the transport's | The outcome of a call that has already failed |
//! | `call_handle` | its own | A call that does not block its caller |
//! | `guard` | the caller's | Binding calls to one server, and restarts |
//! | `mirror` | the caller's | State replay |
//! | `internal_ops` | the caller's, or its own | Waiting for a handler, and talking without a lease |
//! | `inbox`, `peer` | the transport's | What comes from the server, and answers to it |
//!
//! Locks are taken in this order: the state, a connection's table, then a leaf such as a cancel
//! token or the event queues.

mod attempt;
mod builder;
mod call_handle;
mod dispatcher;
mod events;
mod exchange;
mod guard;
mod handle;
mod inbox;
mod input_time;
#[cfg_attr(not(feature = "proxy"), allow(dead_code))]
mod internal_ops;
mod late;
mod mirror;
mod monitor;
mod options;
mod peer;
mod queue;
pub(crate) mod record;
mod retry;
mod supervisor;
mod traits;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use attempt::Attempt;
pub use builder::Builder;
#[allow(unused_imports, reason = "only some builds reroute a client")]
pub(crate) use builder::Reroute;
use builder::Settings;
pub use call_handle::CallHandle;
use dispatcher::Dispatcher;
use events::Events;
pub use events::{Counters, Event};
pub use guard::ServerGuard;
use handle::Owner;
pub use handle::{Client, PinGuard, WeakClient};
pub use inbox::{Decoder, Inbox};
use input_time::QuestionClock;
pub use mirror::Mirror;
use monitor::Guarded;
pub use options::CallOptions;
pub use peer::Peer;
use retry::CallState;
pub use traits::{Greeting, Incoming, Protocol, Transport};
#[allow(unused_imports, reason = "only some builds pass events on")]
pub(crate) use {events::Subscriber, guard::RelayOrder, queue::Queue};

use crate::lifecycle::Machine;
use crate::sync::{Condvar, JoinHandle, Mutex};
use crate::wire::{Framing, RequestId};

/// What the handles, the supervisor and the transport's threads share.
struct Core {
    name: String,
    settings: Settings,
    transport: Box<dyn Transport>,
    protocol: Arc<dyn Protocol>,
    framing: Framing,
    guarded: Mutex<Guarded>,
    changed: Condvar,
    supervisor: Mutex<Option<JoinHandle<()>>>,
    dispatcher: Dispatcher,
    events: Events,
    questions: QuestionClock,
    /// Only uniqueness matters, so this orders nothing and needs no model.
    last_id: AtomicU64,
}

impl Core {
    fn new(
        name: String,
        transport: Box<dyn Transport>,
        protocol: Arc<dyn Protocol>,
        settings: Settings,
    ) -> Self {
        Self {
            guarded: Mutex::new(Guarded {
                machine: Machine::new(settings.policy.clone()),
                connection: None,
            }),
            changed: Condvar::default(),
            supervisor: Mutex::new(None),
            dispatcher: Dispatcher::default(),
            events: Events::new(name.clone(), settings.is_traced),
            questions: QuestionClock::default(),
            last_id: AtomicU64::new(0),
            framing: protocol.framing(),
            name,
            settings,
            transport,
            protocol,
        }
    }

    fn next_id(&self) -> RequestId {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}
