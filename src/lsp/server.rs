//! One run of a server's process: what it can do, and what it has been told.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde_json::Value;

use super::disk::Snapshot;
use super::heard::Heard;
use super::text::Encoding;

pub(super) struct Server {
    pub(super) epoch: u64,
    pub(super) started: SystemTime,
    /// The result of `initialize`.
    pub(super) greeting: OnceLock<Value>,
    /// The reading thread writes here, so no one holds this for long.
    pub(super) heard: Mutex<Heard>,
    /// A client runs one call at a time, which holds this throughout.
    pub(super) told: Mutex<Told>,
}

/// What the calls so far have done to one server.
#[derive(Default)]
pub(super) struct Told {
    pub(super) disk: Snapshot,
    /// The version of each open document that the server is known to have worked through.
    pub(super) digested: HashMap<PathBuf, i32>,
    /// How long the server must be idle before it is believed, and since when that is timed.
    pub(super) quiet: Option<(Duration, Option<Instant>)>,
    /// `None` until the first ping.
    pub(super) answers_pings: Option<bool>,
}

impl Server {
    pub(super) fn new(epoch: u64) -> Self {
        Self {
            epoch,
            started: SystemTime::now(),
            greeting: OnceLock::new(),
            heard: Mutex::default(),
            told: Mutex::default(),
        }
    }

    pub(super) fn capability(&self, pointer: &str) -> Option<&Value> {
        let found = self.greeting.get()?["capabilities"].pointer(pointer);
        found.filter(|value| !matches!(value, Value::Null | Value::Bool(false)))
    }

    /// If not, it reads every file from disk.
    pub(super) fn takes_documents(&self) -> bool {
        self.takes_changes() || self.capability("/textDocumentSync/openClose").is_some()
    }

    pub(super) fn takes_changes(&self) -> bool {
        let kind = self.capability("/textDocumentSync").map(|it| it.get("change").unwrap_or(it));
        kind.and_then(Value::as_u64).is_some_and(|kind| kind != 0)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.greeting.get().is_some_and(|it| it["serverInfo"]["name"] == name)
    }

    pub(super) fn is_rust_analyzer(&self) -> bool {
        self.is_named("rust-analyzer")
    }

    pub(super) fn encoding(&self) -> Encoding {
        // Before LSP had this, clangd had its own.
        let older = || self.greeting.get()?.get("offsetEncoding");
        match self.capability("/positionEncoding").or_else(older).and_then(Value::as_str) {
            Some("utf-8") => Encoding::Utf8,
            Some("utf-32") => Encoding::Utf32,
            _ => Encoding::Utf16,
        }
    }
}
