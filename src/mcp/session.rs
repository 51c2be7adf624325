//! What a handshake settled, and the requests that a session can do without.

use std::time::{Duration, Instant};

use super::ServerInfo;
use super::envelope::Envelope;
use crate::error::{ErrorKind, Fault};
use crate::protocol::Attempt;
use crate::wire::Request;

const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) info: ServerInfo,
    pub(super) envelope: Envelope,
}

impl Session {
    /// A flag within a capability follows a dot, as in `resources.subscribe`.
    pub(super) fn require(&self, capability: &str) -> Result<(), Fault> {
        let declared = match capability.split_once('.') {
            Some((name, flag)) => {
                self.info.capabilities.get(name).is_some_and(|it| it[flag] == true)
            }
            None => self.info.capabilities.get(capability).is_some_and(|it| !it.is_null()),
        };
        declared.then_some(()).ok_or_else(|| {
            let message = format!("the server does not declare the capability `{capability}`");
            Fault::new(ErrorKind::Unsupported, message)
        })
    }
}

/// How long to wait for a reply that the call or the start can do without.
pub(super) fn grace(attempt: &Attempt<'_>) -> Duration {
    GRACE.min(attempt.deadline().saturating_duration_since(Instant::now()) / 2)
}

/// Makes a request that the call or the start can do without. Only their own end is an error.
pub(super) fn request_if_possible(
    attempt: &mut Attempt<'_>,
    request: &Request,
) -> Result<(), Fault> {
    let reply = attempt.send(request).and_then(|pending| attempt.wait(&pending, grace(attempt)));
    if let Err(fault) = reply {
        attempt.check()?;
        attempt.peer().skipped(format!("{}: {}", request.method(), fault.message()));
    }
    Ok(())
}
