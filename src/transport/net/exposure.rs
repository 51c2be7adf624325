//! Whether a server may act on a request's body. This is where `NotSent` is proved.
//!
//! Each part of a body needs [`Exposure::permit`] before it is written, under the lock that a
//! withdrawal takes. So either the withdrawal sees that, or no byte ever leaves. loom checks this file.

use crate::sync::Mutex;

#[derive(Clone, Copy, Default, PartialEq)]
enum Body {
    /// No server has it, or the last one's refusal proves that it did not act on it.
    #[default]
    Unsent,
    PartlySent,
    Sent,
}

#[derive(Default)]
struct State {
    body: Body,
    /// Whether a server got the body and redirected it. It may have acted on it, whatever the next
    /// one says.
    was_redirected: bool,
    /// Whether nothing more may be written.
    is_revoked: bool,
}

#[derive(Default)]
pub(crate) struct Exposure(Mutex<State>);

impl Exposure {
    /// Whether the next part of the body may be written.
    #[must_use]
    pub(crate) fn permit(&self, is_last: bool) -> bool {
        let mut state = self.0.lock();
        if !state.is_revoked {
            state.body = if is_last { Body::Sent } else { Body::PartlySent };
        }
        !state.is_revoked
    }

    pub(crate) fn note_redirect(&self) {
        let mut state = self.0.lock();
        state.was_redirected = state.body != Body::Unsent;
    }

    /// Notes that the last server's refusal proves that it did not act on the body.
    pub(crate) fn note_not_run(&self) {
        let mut state = self.0.lock();
        if !state.was_redirected {
            state.body = Body::Unsent;
        }
    }

    /// This is final only after a revocation, or once the sender has stopped.
    pub(crate) fn is_unsent(&self) -> bool {
        self.0.lock().body == Body::Unsent
    }

    /// Lets nothing more leave. Returns whether the request is `NotSent`.
    pub(crate) fn revoke(&self) -> bool {
        let mut state = self.0.lock();
        state.is_revoked = true;
        state.body == Body::Unsent
    }

    /// Revokes only if that makes the request `NotSent`.
    pub(crate) fn withdraw(&self) -> bool {
        self.revoke_if(Body::Unsent)
    }

    /// Revokes only if the server has the whole body, whose reply is then still worth hearing.
    pub(crate) fn keep(&self) -> bool {
        self.revoke_if(Body::Sent)
    }

    fn revoke_if(&self, expected: Body) -> bool {
        let mut state = self.0.lock();
        state.is_revoked |= state.body == expected;
        state.body == expected
    }
}
