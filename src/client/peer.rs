//! What a protocol can do to one server without waiting.

use std::fmt;
use std::sync::{Arc, Weak};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::Core;
use super::dispatcher::JobKind;
use crate::connection::{Abandoned, CallFacts, Connection, OutboundMessage};
use crate::error::{Fault, RpcError};
use crate::lifecycle::Epoch;
use crate::progress::Progress;
use crate::sync;
use crate::wire::{self, Frame, Request, RequestId};

/// A weak handle on one server. No method blocks, and all do nothing once that server is gone.
#[derive(Clone)]
pub struct Peer {
    core: Weak<Core>,
    connection: Weak<Connection>,
    epoch: Epoch,
}

impl Peer {
    pub(super) fn new(core: &Arc<Core>, connection: &Arc<Connection>) -> Self {
        Self {
            core: Arc::downgrade(core),
            connection: Arc::downgrade(connection),
            epoch: connection.epoch,
        }
    }

    /// Which of the client's servers this is, counting from 1.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Queues the answer to a request of the server's.
    pub fn respond(&self, id: &RawValue, answer: Result<impl Serialize, RpcError>) {
        let internal =
            |why: &dyn fmt::Display| RpcError::new(RpcError::INTERNAL_ERROR, why.to_string());
        let answer =
            answer.and_then(|result| to_raw_value(&result).map_err(|error| internal(&error)));
        self.with(|core, connection| {
            let framed = |answer| core.frame(wire::encode_response(id, answer)?);
            // An answer that is too large must not leave the server waiting.
            let refusal;
            let frame = match framed(answer.as_deref()) {
                Err(fault) => {
                    refusal = internal(&fault);
                    framed(Err(&refusal))
                }
                frame => frame,
            };
            core.post(
                connection,
                frame.map(|frame| OutboundMessage {
                    frame: frame.into(),
                    id: None,
                    method: None,
                    headers: Vec::new(),
                    finish_by: None,
                    call: CallFacts::default(),
                }),
            );
        });
    }

    /// Answers a request from a thread of its own, where `work` may block and call the client.
    ///
    /// If `work` panics, or 16 others are still running, the server gets an error.
    pub fn respond_later<T: Serialize>(
        &self,
        id: &RawValue,
        work: impl FnOnce() -> Result<T, RpcError> + Send + 'static,
    ) {
        self.respond_later_if(id, || Some(work()));
    }

    /// Like `respond_later`, with no answer for `None`: the server has taken its request back.
    pub(crate) fn respond_later_if<T: Serialize>(
        &self,
        id: &RawValue,
        work: impl FnOnce() -> Option<Result<T, RpcError>> + Send + 'static,
    ) {
        let (peer, owned_id) = (self.clone(), id.to_owned());
        let question = self.with(|core, _| core.questions.begin());
        let job = move || {
            let _question = question;
            if let Err(panic) =
                sync::contain(|| work().map(|answer| peer.respond(&owned_id, answer)))
            {
                peer.refuse(&owned_id, &Fault::panicked("the handler", &panic));
            }
        };
        if let Some(Err(fault)) =
            self.with(|core, _| core.dispatcher.run(JobKind::Answer, Box::new(job)))
        {
            self.refuse(id, &fault);
        }
    }

    /// Passes a progress report to the call that waits for request `id`.
    pub fn progress(&self, id: RequestId, report: Progress) {
        self.with(|_, connection| connection.progress(id, report));
    }

    /// Ends a stream from [`Attempt::open_stream`](super::Attempt::open_stream).
    pub fn close_stream(&self, id: RequestId) {
        self.with(|core, connection| {
            if let Abandoned::InFlight { .. } = connection.abandon(id, None) {
                core.post_cancel_notice(connection, id);
            }
        });
    }

    fn refuse(&self, id: &RawValue, why: &Fault) {
        self.with(|core, _| core.events.skipped(format!("a request from the server: {why}")));
        self.respond(
            id,
            Err::<(), _>(RpcError::new(
                RpcError::INTERNAL_ERROR,
                "the client could not serve this",
            )),
        );
    }

    pub(super) fn with<T>(
        &self,
        work: impl FnOnce(&Arc<Core>, &Arc<Connection>) -> T,
    ) -> Option<T> {
        Some(work(&self.core.upgrade()?, &self.connection.upgrade()?))
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

impl Core {
    pub(super) fn message(
        &self,
        request: &Request,
        id: Option<RequestId>,
    ) -> Result<OutboundMessage, Fault> {
        let frame = self.frame(request.encode(id)?)?;
        Ok(OutboundMessage {
            frame: frame.into(),
            id,
            method: Some(request.method.clone()),
            headers: request.headers().to_vec(),
            finish_by: None,
            call: CallFacts::default(),
        })
    }

    pub(super) fn post_cancel_notice(&self, connection: &Arc<Connection>, id: RequestId) {
        if let Ok(Some(notice)) = sync::contain(|| self.protocol.cancel_notice(id)) {
            self.post(connection, self.message(&notice, None));
        }
    }

    pub(super) fn post(
        &self,
        connection: &Arc<Connection>,
        message: Result<OutboundMessage, Fault>,
    ) {
        if let Err(fault) = message.and_then(|message| connection.post(message)) {
            self.events.skipped(format!("a message to the server: {fault}"));
        }
    }

    fn frame(&self, json: Vec<u8>) -> Result<Frame, Fault> {
        Frame::new(json, self.framing, self.settings.max_message_size)
    }
}
