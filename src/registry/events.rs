//! One stream of events for all of a registry's servers.

use std::sync::Arc;

use crossbeam_channel::{Receiver, TrySendError};
use parking_lot::Mutex;

use crate::client::Subscriber;
use crate::{Event, mcp};

type Named = (String, Event);

#[derive(Default)]
pub(super) struct Events(Mutex<Subscribers>);

#[derive(Default)]
struct Subscribers {
    all: Vec<Subscriber<Named>>,
    is_closed: bool,
}

impl Events {
    pub(super) fn subscribe(&self) -> Receiver<Named> {
        let (subscriber, receiver) = Subscriber::new();
        let mut subscribers = self.0.lock();
        if !subscribers.is_closed {
            subscribers.all.push(subscriber);
        }
        receiver
    }

    pub(super) fn close(&self) {
        *self.0.lock() = Subscribers { all: Vec::new(), is_closed: true };
    }

    /// Passes on the client's events for as long as anybody else holds `name`.
    pub(super) fn follow(self: &Arc<Self>, name: &Arc<str>, client: &mcp::Client) {
        let (events, name) = (self.clone(), Arc::downgrade(name));
        client.observe(move |event| {
            let Some(name) = name.upgrade() else { return false };
            events.0.lock().all.retain_mut(|subscriber| {
                let sent = subscriber.send_as(event, |event| (name.to_string(), event));
                !matches!(sent, Err(TrySendError::Disconnected(_)))
            });
            true
        });
    }
}
