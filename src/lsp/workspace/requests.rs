//! Requests to a server, and when an answer is worth asking for again.

use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use super::call::ToolCall;
use crate::lsp::{decode, not_ready};
use crate::protocol::Fault;
use crate::{ErrorKind, Request, RpcError};

const CONTENT_MODIFIED: i64 = -32801;
const SERVER_CANCELLED: i64 = -32802;
const MAX_TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// What a request means for its call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It only prepares the call, which can still fail as not sent.
    Lookup,
    Read,
    Write,
}

impl ToolCall<'_, '_> {
    /// Sends a notification that only prepares the call.
    pub(crate) fn notify(&mut self, notification: &Request) -> Result<(), Fault> {
        self.attempt.preparing(|attempt| attempt.notify(notification))
    }

    /// Sends a request, and sends it again a few times if the server asks for that.
    pub(crate) fn request(
        &mut self,
        role: Role,
        method: &'static str,
        params: &Value,
    ) -> Result<Value, Fault> {
        let mut request = Request::new(method).params(params);
        request.set_idempotent(role != Role::Write);
        let mut tries = 0;
        loop {
            let reply = self.exchange(role, &request);
            tries += 1;
            match reply {
                Err(fault) if fault.rpc().is_some_and(is_retriable) => {
                    if tries == MAX_TRIES {
                        let context = format!("not ready: the server gave up {tries} times");
                        return Err(fault.with_kind(ErrorKind::NotReady).context(context));
                    }
                    self.attempt.pause(FIRST_PAUSE * (1 << (tries - 1)))?;
                    self.await_idle()?;
                }
                reply => return decode(method, &reply?),
            }
        }
    }

    /// A lookup that gets an error is taken to have cut its call short, but a tool may go on and
    /// end with a refusal of its own. So after the first answer, every request counts.
    pub(super) fn exchange(
        &mut self,
        role: Role,
        request: &Request,
    ) -> Result<Box<RawValue>, Fault> {
        if role == Role::Lookup && !self.is_answered {
            return self.attempt.lookup(request);
        }
        let reply = self.attempt.request(request);
        self.is_answered |= reply.as_ref().err().is_none_or(|fault| fault.rpc().is_some());
        reply
    }

    /// Sends a request again if the server turns out to have been busy when it answered.
    pub(crate) fn request_stable(
        &mut self,
        role: Role,
        method: &'static str,
        params: &Value,
    ) -> Result<Value, Fault> {
        let mut previous = None;
        for _ in 0..MAX_TRIES {
            let reloads = self.server.reports.lock().reloads;
            let answer = self.request(role, method, params)?;
            let reports = self.server.reports.lock();
            // Some servers report progress for every request, and are never idle as they answer.
            let stable = reports.busy(self.scope).is_none() || previous.as_ref() == Some(&answer);
            if stable && reports.reloads == reloads {
                return Ok(answer);
            }
            drop(reports);
            previous = Some(answer);
            self.await_idle()?;
        }
        Err(not_ready("the server's answer keeps changing"))
    }
}

/// Takes a server's error for an empty answer, where the question is only one way to find out.
pub(crate) fn or_nothing<T: Default>(answer: Result<T, Fault>) -> Result<T, Fault> {
    match answer {
        Err(fault) if fault.kind() == ErrorKind::Server => Ok(T::default()),
        answer => answer,
    }
}

/// Whether the server gave up on a request, and may do better with the same one.
fn is_retriable(error: &RpcError) -> bool {
    let declines = error.data.as_ref().is_some_and(|data| data["retriggerRequest"] == false);
    error.code == CONTENT_MODIFIED || error.code == SERVER_CANCELLED && !declines
}
