//! The eras of MCP, and the revisions that a server offers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{ErrorKind, Fault};
use crate::wire::mcp::{LEGACY, MODERN, UNSUPPORTED_VERSION};

/// The two families of MCP revisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Era {
    /// 2024-11-05 to 2025-11-25, which begin with `initialize`.
    Legacy,
    /// 2026-07-28, where each request carries its version and capabilities.
    Modern,
}

/// The versions that a server offers instead, if it refused the one that it was sent.
pub(super) fn supported_versions(fault: &Fault) -> Option<&Value> {
    let error = fault.rpc().filter(|error| error.code == UNSUPPORTED_VERSION)?;
    Some(error.data.as_ref().map_or(&Value::Null, |data| &data["supported"]))
}

pub(super) fn offers(offered: &Value, version: &str) -> bool {
    offered.as_array().into_iter().flatten().any(|offered| offered == version)
}

pub(super) fn offers_legacy(offered: &Value) -> bool {
    LEGACY.iter().any(|version| offers(offered, version))
}

pub(super) fn no_common_version(offered: &Value) -> Fault {
    let ours = LEGACY.join(", ");
    Fault::new(
        ErrorKind::Unsupported,
        format!("the server speaks MCP {offered}, and this client {MODERN}, {ours}"),
    )
}
