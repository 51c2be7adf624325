//! Finds out which era a server speaks, including the old servers that exit on an unknown method.
//!
//! | The server's answer to `server/discover` | What follows |
//! |---|---|
//! | A result with our revision | Modern |
//! | "Unsupported version" that lists ours | Once more |
//! | Any other answer, or a failure on the way | `initialize` |
//! | Silence | `initialize` too. If that is refused, the server is modern and was only slow |
//! | It exits, or says to slow down | A fresh start, with `initialize` first |

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::metadata::Metadata;
use super::revision::{no_common_version, offers, offers_legacy, supported_versions};
use super::{Era, Mcp, ServerInfo};
use crate::error::{ErrorKind, Fault};
use crate::protocol::Attempt;
use crate::wire::Request;
use crate::wire::json::value;
use crate::wire::mcp::{HEADER_MISMATCH, LEGACY, MISSING_CAPABILITY, MODERN, legacy};

const DISCOVER_SILENCE: Duration = Duration::from_secs(2);

impl Mcp {
    /// Returns `None` if the server died of the probe, so that a fresh one is needed.
    pub(super) fn greet(&self, attempt: &mut Attempt<'_>) -> Result<Option<ServerInfo>, Fault> {
        match self.forced_era {
            Some(Era::Legacy) => return self.initialize(attempt).map(Some),
            Some(Era::Modern) => return self.discover(attempt).map(Some),
            None => {}
        }
        // The remembered era is taken out, so that it is forgotten if this handshake fails. For a
        // proxy's legacy host, `initialize` always comes first.
        let remembered = std::mem::take(&mut *self.skip_probe.lock());
        let skip_probe = remembered || self.host_version().is_some();
        let greeted =
            if skip_probe { self.initialize_first(attempt) } else { self.discover_first(attempt) };
        let died_of_probe = !skip_probe
            && greeted.as_ref().is_err_and(|it| attempt.is_connection_lost() && !is_modern(it));
        *self.skip_probe.lock() = match &greeted {
            Ok(info) => info.era == Era::Legacy,
            Err(fault) => died_of_probe || (!skip_probe && fault.kind() == ErrorKind::RateLimited),
        };
        if died_of_probe { Ok(None) } else { greeted.map(Some) }
    }

    pub(super) fn metadata(&self, attempt: &Attempt<'_>, version: &str) -> Metadata {
        Metadata::new(self.introduction(Era::Modern), attempt, version, None)
    }

    fn discover_first(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        let probe = attempt.send(&self.discover_request(attempt))?;
        let outcome = match attempt.wait(&probe, DISCOVER_SILENCE) {
            Ok(Some(result)) => discovered(&result),
            Ok(None) => {
                return self.initialize(attempt).or_else(|refusal| {
                    match refusal.rpc().map(|_| attempt.wait(&probe, DISCOVER_SILENCE)) {
                        Some(Ok(Some(result))) => discovered(&result),
                        _ => Err(refusal),
                    }
                });
            }
            // Servers behind one address can differ for a while.
            Err(fault) if supported_versions(&fault).is_some_and(|it| offers(it, MODERN)) => {
                self.discover(attempt)
            }
            Err(fault) => Err(fault),
        };
        outcome.or_else(|first| {
            if !may_go_on(attempt, &first) {
                return Err(first);
            }
            self.initialize(attempt).map_err(|second| more_telling(first, second))
        })
    }

    fn initialize_first(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        self.initialize(attempt).or_else(|refusal| match refusal.rpc() {
            None if refusal.kind() != ErrorKind::InvalidReply => Err(refusal),
            _ => {
                self.discover(attempt).map_err(|it| if it.retry().is_some() { it } else { refusal })
            }
        })
    }

    fn discover(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        discovered(&attempt.request(&self.discover_request(attempt))?)
    }

    fn discover_request(&self, attempt: &Attempt<'_>) -> Request {
        self.metadata(attempt, MODERN).request("server/discover")
    }

    fn initialize(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        let (identity, capabilities) = self.introduction(Era::Legacy);
        let mut hello = Request::new("initialize")
            .params(json!({ "capabilities": capabilities, "clientInfo": identity }));
        let (mut version, mut untried) =
            (self.host_version().unwrap_or(LEGACY[0]), LEGACY.to_vec());
        let result = loop {
            hello.set("protocolVersion", version);
            untried.retain(|it| *it != version);
            // A server should answer with a revision of its own, but some refuse and name it.
            match attempt.request(&hello) {
                Ok(result) => break value(&result),
                Err(refusal) => match untried.iter().find(|it| is_named_in(&refusal, it)) {
                    Some(named) if may_go_on(attempt, &refusal) => version = named,
                    _ => return Err(refusal),
                },
            }
        };
        let offered = &result["protocolVersion"];
        let version = legacy(offered).ok_or_else(|| no_common_version(offered))?;
        attempt
            .notify(&self.metadata(attempt, version).notification("notifications/initialized"))?;
        Ok(ServerInfo::from_result(Era::Legacy, version, &result))
    }
}

/// Whether another request may follow the one that failed, on this connection and at once.
fn may_go_on(attempt: &mut Attempt<'_>, fault: &Fault) -> bool {
    fault.kind() != ErrorKind::RateLimited && attempt.check().is_ok()
}

/// Servers name their revisions in the error's data or in its words, in no agreed form.
fn is_named_in(refusal: &Fault, version: &str) -> bool {
    let data = refusal.rpc().and_then(|error| error.data.as_ref());
    refusal.message().contains(version) || data.is_some_and(|it| it.to_string().contains(version))
}

/// Whether only a server with no legacy revision refuses `server/discover` in this way.
fn is_modern(refusal: &Fault) -> bool {
    let code = refusal.rpc().map(|error| error.code);
    refusal.kind() == ErrorKind::Unsupported
        || supported_versions(refusal).is_some_and(|it| !offers_legacy(it))
        || matches!(code, Some(HEADER_MISMATCH | MISSING_CAPABILITY))
}

/// Which failure to report when both greetings have failed. A modern server refuses `initialize`
/// in any case, so that refusal says nothing if `server/discover` failed for a cause of its own.
fn more_telling(discover: Fault, initialize: Fault) -> Fault {
    let discover = match supported_versions(&discover) {
        Some(offered) if !offers_legacy(offered) && !offers(offered, MODERN) => {
            no_common_version(offered)
        }
        _ => discover,
    };
    let has_own_cause = discover.retry().is_some() || discover.kind() == ErrorKind::Unauthorized;
    let is_refusal = matches!(initialize.kind(), ErrorKind::Server | ErrorKind::InvalidReply);
    if is_modern(&discover) || (has_own_cause && is_refusal) { discover } else { initialize }
}

fn discovered(result: &RawValue) -> Result<ServerInfo, Fault> {
    let result = value(result);
    match &result["supportedVersions"] {
        offered if offers(offered, MODERN) => {
            Ok(ServerInfo::from_result(Era::Modern, MODERN, &result))
        }
        offered @ Value::Array(_) if !offers_legacy(offered) => Err(no_common_version(offered)),
        _ => Err(Fault::new(
            ErrorKind::InvalidReply,
            format!("the answer to server/discover does not list {MODERN}"),
        )),
    }
}
