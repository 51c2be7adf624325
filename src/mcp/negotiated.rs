//! What a handshake settled, and the requests that a call or a start can do without.

use std::time::{Duration, Instant};

use super::ServerInfo;
use super::metadata::Metadata;
use crate::error::{ErrorKind, Fault};
use crate::protocol::Attempt;
use crate::wire::Request;

const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Negotiated {
    pub(super) info: ServerInfo,
    pub(super) metadata: Metadata,
}

impl Negotiated {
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
pub(super) fn optional_timeout(attempt: &Attempt<'_>) -> Duration {
    OPTIONAL_TIMEOUT.min(attempt.deadline().saturating_duration_since(Instant::now()) / 2)
}

/// Makes a request that the call or the start can do without. Its failure is only reported,
/// unless the call, the start or the connection has ended too.
pub(super) fn request_if_possible(
    attempt: &mut Attempt<'_>,
    request: &Request,
) -> Result<(), Fault> {
    let reply =
        attempt.send(request).and_then(|pending| attempt.wait(&pending, optional_timeout(attempt)));
    if let Err(fault) = reply {
        attempt.check()?;
        attempt.peer().skipped(format!("{}: {}", request.method(), fault.message()));
    }
    Ok(())
}
