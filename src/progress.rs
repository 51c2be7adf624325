//! A server's report on a call that is still running.

use serde::{Deserialize, Serialize};

/// How far a call has come, as given to [`CallOptions::on_progress`](crate::CallOptions::on_progress).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The work done so far, in the server's own unit.
    pub progress: f64,
    /// All the work, if the server knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    /// What the server is doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
