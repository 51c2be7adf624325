//! Finds out which era a server speaks, including the old servers that exit on an unknown method.
//!
//! | The server's answer to `server/discover` | What follows |
//! |---|---|
//! | A result | Modern |
//! | "Unsupported version" | Once more if it lists ours, else `initialize` if it lists a legacy one |
//! | Another of the modern era's own errors | The start fails with it |
//! | Any other error | `initialize` |
//! | Silence | `initialize` too. If that is refused, the server is modern and was only slow |
//! | It exits | A fresh process, with `initialize` first |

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
        let died_of_probe =
            !skip_probe && greeted.as_ref().is_err_and(|_| attempt.is_connection_lost());
        *self.skip_probe.lock() =
            died_of_probe || greeted.as_ref().is_ok_and(|info| info.era == Era::Legacy);
        if died_of_probe { Ok(None) } else { greeted.map(Some) }
    }

    pub(super) fn metadata(&self, attempt: &Attempt<'_>, version: &str) -> Metadata {
        Metadata::new(self.introduction(Era::Modern), attempt, version, None)
    }

    fn discover_first(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        let probe = attempt.send(&self.discover_request(attempt))?;
        match attempt.wait(&probe, DISCOVER_SILENCE) {
            Ok(Some(result)) => match discovered(&result) {
                // Some old servers answer every unknown method with an empty result.
                Err(fault) if fault.kind() == ErrorKind::InvalidReply => self.initialize(attempt),
                Err(_) if offers_legacy(&value(&result)["supportedVersions"]) => {
                    self.initialize(attempt)
                }
                settled => settled,
            },
            Ok(None) => self.initialize(attempt).or_else(|refusal| {
                if refusal.rpc().is_none() {
                    return Err(refusal);
                }
                match attempt.wait(&probe, DISCOVER_SILENCE) {
                    Ok(Some(result)) => discovered(&result),
                    _ => Err(refusal),
                }
            }),
            Err(fault) => match (supported_versions(&fault), fault.rpc().map(|error| error.code)) {
                // Servers behind one address can differ for a while.
                (Some(offered), _) if offers(offered, MODERN) => {
                    self.discover(attempt).or_else(|again| match supported_versions(&again) {
                        Some(offered) if offers_legacy(offered) => self.initialize(attempt),
                        _ => Err(again),
                    })
                }
                (Some(offered), _) if !offers_legacy(offered) => Err(no_common_version(offered)),
                (_, Some(HEADER_MISMATCH | MISSING_CAPABILITY)) => Err(fault),
                (_, None) if fault.kind() != ErrorKind::InvalidReply => Err(fault),
                _ => self.initialize(attempt),
            },
        }
    }

    fn initialize_first(&self, attempt: &mut Attempt<'_>) -> Result<ServerInfo, Fault> {
        self.initialize(attempt).or_else(|refusal| match refusal.rpc() {
            None if refusal.kind() != ErrorKind::InvalidReply => Err(refusal),
            _ => self.discover(attempt).map_err(|_| refusal),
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
        let hello = json!({
            "protocolVersion": self.host_version().unwrap_or(LEGACY[0]),
            "capabilities": capabilities,
            "clientInfo": identity,
        });
        let result = value(&attempt.request(&Request::new("initialize").params(hello))?);
        let offered = &result["protocolVersion"];
        let version = legacy(offered).ok_or_else(|| no_common_version(offered))?;
        attempt
            .notify(&self.metadata(attempt, version).notification("notifications/initialized"))?;
        Ok(ServerInfo::from_result(Era::Legacy, version, &result))
    }
}

fn discovered(result: &RawValue) -> Result<ServerInfo, Fault> {
    let result = value(result);
    match &result["supportedVersions"] {
        offered if offers(offered, MODERN) => {
            Ok(ServerInfo::from_result(Era::Modern, MODERN, &result))
        }
        offered @ Value::Array(_) => Err(no_common_version(offered)),
        _ => Err(Fault::new(
            ErrorKind::InvalidReply,
            "the answer to server/discover lists no versions",
        )),
    }
}
