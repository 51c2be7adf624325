//! The least protocol that uses every hook.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::protocol::{Attempt, Fault, Greeting, Incoming, Mirror, Peer, Protocol, RequestId};
use crate::{Request, RpcError};

#[derive(Default)]
pub(super) struct Toy {
    pub(super) settings: Mirror<u8, u8>,
    pub(super) ended_streams: Mutex<Vec<(RequestId, bool)>>,
    /// Handlers of the server's request `later` wait for this.
    pub(super) turnstile: Arc<Mutex<()>>,
}

impl Toy {
    pub(super) fn sync(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.settings.sync(attempt, |attempt, key, held, wanted| {
            attempt.notify(&Request::new("set").params((key, held, wanted)))
        })
    }
}

impl Protocol for Toy {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        if attempt.request(&Request::new("hello"))?.get() == "false" {
            return Ok(Greeting::Respawn);
        }
        self.sync(attempt).map(|()| Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::Request { id, method: "echo", params } => peer.respond(id, Ok(params)),
            Incoming::Request { id, method: "later", params } => {
                let (turnstile, panics) = (self.turnstile.clone(), params.is_some());
                peer.respond_later(id, move || {
                    assert!(!panics, "scripted");
                    drop(turnstile.lock());
                    Ok::<_, RpcError>(true)
                });
            }
            Incoming::Request { .. } => panic!("scripted"),
            Incoming::Notification { params, .. } => {
                let (id, report) = serde_json::from_str(params.unwrap().get()).unwrap();
                peer.progress(id, report);
            }
            Incoming::StreamEnded { id, outcome } => {
                self.ended_streams.lock().push((id, outcome.is_ok()));
            }
            Incoming::Gap => {}
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("cancel").params([id]))
    }

    fn goodbye(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        attempt.request(&Request::new("bye")).map(drop)
    }
}
