//! One of a pool's servers: its supervised client, and what its process knows of the disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call::{SyncState, ToolCall};
use super::context::Launch;
use super::definition::Definition;
use super::disk::Snapshot;
use super::sync::{KEPT_OPEN, refresh};
use crate::lsp::client::{Documents, Lsp, Scope};
use crate::protocol::{Attempt, Fault};
use crate::{Builder, CallOptions, Client, Error, Process};

/// For a server whose definition does not say how long it takes to begin loading.
const WARM_UP_MS: u32 = 2000;

#[derive(Clone)]
pub(crate) struct PooledServer {
    pub(crate) client: Client<Lsp>,
    /// Without its settings, which can change while a server runs.
    pub(crate) launch: Arc<Launch>,
    /// That of the newest process. A call holds the inner lock throughout.
    latest: Arc<Mutex<Option<Arc<Mutex<SyncState>>>>>,
}

impl PooledServer {
    pub(crate) fn new(launch: Launch, tune: impl FnOnce(Builder<Lsp>) -> Builder<Lsp>) -> Self {
        let (launch, latest) = (Arc::new(launch), Arc::new(Mutex::new(None)));
        let process = Process::new(&launch.program)
            .args(&launch.definition.command[1..])
            .clean_env()
            .envs(launch.env.iter())
            .current_dir(launch.directory());
        let (root, slot) = (launch.root.clone(), latest.clone());
        let warm_up =
            Duration::from_millis(launch.definition.warm_up_ms.unwrap_or(WARM_UP_MS).into());
        let before_start = move |attempt: &mut Attempt<'_>, documents: &Documents| {
            let state = SyncState {
                started: SystemTime::now(),
                // Taken before the server reads anything, so that no later change is missed.
                disk: Snapshot::take(&root, || attempt.check())?,
                processed: HashMap::new(),
                idle_period: Some((warm_up, None)),
                answers_pings: None,
                view_size: 0,
            };
            *slot.lock() = Some(Arc::new(Mutex::new(state)));
            documents.trim(KEPT_OPEN, |_, _| true);
            refresh(documents);
            Ok(())
        };
        let Definition { id, initialization_options: options, .. } = &launch.definition;
        let builder = Builder::new(process, Lsp::for_tools(id.clone(), Box::new(before_start)))
            .name(id)
            .root(&launch.root)
            .initialization_options(json!(Some(options).filter(|it| !it.is_empty())))
            .capabilities(capabilities())
            // One call at a time, so that none changes the documents that another relies on.
            .max_in_flight(1);
        Self { client: tune(builder).build(), launch, latest }
    }

    /// Whether only its pool has it. Calls take their clones under the pool's lock, and keep them
    /// while they wait for a start or a turn.
    pub(crate) fn is_unused(&self) -> bool {
        Arc::strong_count(&self.launch) == 1
    }

    /// Runs `work` as one supervised call.
    pub(crate) fn run<T>(
        &self,
        tool: &str,
        scope: Scope,
        options: &CallOptions,
        mut work: impl FnMut(&mut ToolCall<'_, '_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let (launch, lsp) = (&*self.launch, self.client.protocol());
        self.client.run(tool, options, |attempt| {
            let server = &*lsp.server(attempt.epoch())?;
            let state = self.latest.lock().clone().ok_or_else(|| Fault::lost("no server runs"))?;
            // If this connection still stands, no newer process has replaced that state.
            attempt.check()?;
            let sync = &mut *state.lock();
            let (gaps, remarks, is_answered, texts) = Default::default();
            work(&mut ToolCall {
                attempt,
                launch,
                lsp,
                server,
                sync,
                scope,
                gaps,
                remarks,
                is_answered,
                texts,
            })
        })
    }
}

/// With no `resourceOperations`, a server may not ask to create, move or delete files.
fn capabilities() -> Value {
    let encodings = ["utf-8", "utf-32", "utf-16"];
    json!({
        "general": { "positionEncodings": encodings },
        "offsetEncoding": encodings,
        "experimental": { "serverStatusNotification": true },
        "workspace": {
            "applyEdit": true,
            "workspaceEdit": {
                "documentChanges": true,
                "failureHandling": "undo",
                "normalizesLineEndings": true,
            },
            "didChangeWatchedFiles": { "dynamicRegistration": true, "relativePatternSupport": true },
        },
        "textDocument": {
            "diagnostic": { "dynamicRegistration": true },
            "definition": { "linkSupport": true },
            "implementation": { "linkSupport": true },
            "rename": { "prepareSupportDefaultBehavior": 1 },
        },
    })
}
