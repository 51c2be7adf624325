//! LSP as a [`Protocol`], for one server definition in one workspace.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use gen_lsp_types as lsp;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::context::Launch;
use super::disk::Snapshot;
use super::documents::Documents;
use super::heard::Heard;
use super::text::Encoding;
use super::{decode, uri};
use crate::protocol::{
    Attempt, Fault, Framing, Greeting, Incoming, Mirror, Peer, Protocol, RequestId,
};
use crate::transport::{Inbox, Link, Transport};
use crate::{Process, Request, RpcError};

pub(super) struct Lsp {
    /// Without its settings, which can change while a server runs.
    pub(super) launch: Launch,
    pub(super) documents: Documents,
    settings: Mutex<Value>,
    settings_mirror: Mirror<(), Value>,
    latest: Mutex<Option<Arc<Server>>>,
    /// The latest connection's, through which a server with an outdated view is replaced.
    pub(super) inbox: Arc<Mutex<Option<Inbox>>>,
}

/// One run of the server's process.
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
    pub(super) fn capability(&self, pointer: &str) -> Option<&Value> {
        let found = self.greeting.get()?["capabilities"].pointer(pointer);
        found.filter(|value| !matches!(value, Value::Null | Value::Bool(false)))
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

/// The server's process, as a transport that keeps each inbox.
pub(super) struct Replaceable(Process, Arc<Mutex<Option<Inbox>>>);

impl Transport for Replaceable {
    fn name(&self) -> String {
        self.0.name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        *self.1.lock() = Some(inbox.clone());
        self.0.connect(inbox)
    }
}

impl Lsp {
    pub(super) fn new(launch: Launch) -> (Replaceable, Self) {
        let process = Process::new(&launch.program)
            .args(&launch.definition.command[1..])
            .clean_env()
            .envs(launch.env.iter())
            .current_dir(launch.directory());
        let lsp = Self {
            launch,
            documents: Documents::default(),
            settings: Mutex::default(),
            settings_mirror: Mirror::default(),
            latest: Mutex::default(),
            inbox: Arc::default(),
        };
        (Replaceable(process, lsp.inbox.clone()), lsp)
    }

    /// The record is made on first use, since a server can speak before its handshake begins.
    pub(super) fn server(&self, epoch: u64) -> Result<Arc<Server>, Fault> {
        let mut latest = self.latest.lock();
        if latest.as_ref().is_none_or(|server| server.epoch < epoch) {
            *latest = Some(Arc::new(Server {
                epoch,
                started: SystemTime::now(),
                greeting: OnceLock::new(),
                heard: Mutex::default(),
                told: Mutex::default(),
            }));
        }
        let current = latest.clone().filter(|server| server.epoch == epoch);
        current.ok_or_else(|| Fault::lost("the server was replaced"))
    }

    pub(super) fn configure(&self, settings: serde_json::Map<String, Value>) {
        let mut current = self.settings.lock();
        let wanted = (!settings.is_empty()).then_some(Value::Object(settings));
        *current = wanted.clone().unwrap_or_default();
        self.settings_mirror.set((), wanted);
    }

    /// A section of the settings, such as `python.analysis`.
    pub(super) fn setting(&self, section: &str) -> Value {
        let all = self.settings.lock();
        let parts = section.split('.').filter(|part| !part.is_empty());
        parts.fold(&*all, |table, part| &table[part]).clone()
    }

    /// Returns whether the server had to be told anything.
    pub(super) fn sync_settings(&self, attempt: &mut Attempt<'_>) -> Result<bool, Fault> {
        let mut changed = false;
        self.settings_mirror.sync(attempt, |attempt, (), _, wanted| {
            changed = true;
            let notice = Request::new("workspace/didChangeConfiguration");
            attempt.notify(&notice.param("settings", wanted.unwrap_or(&json!({}))))
        })?;
        Ok(changed)
    }

    pub(super) fn sync_documents(
        &self,
        attempt: &mut Attempt<'_>,
        server: &Server,
    ) -> Result<(), Fault> {
        // A save makes rust-analyzer run cargo, which only diagnostics need.
        let saves = server.capability("/textDocumentSync/save").is_some();
        let saves = saves && !server.is_rust_analyzer();
        self.documents.mirror.sync(attempt, |attempt, path, held, wanted| {
            let uri = uri::from_path(path);
            let notice = |method, document| Request::new(method).param("textDocument", document);
            let Some(wanted) = wanted else {
                return attempt.notify(&notice("textDocument/didClose", json!({ "uri": uri })));
            };
            let (version, text) = (wanted.version, wanted.text.body());
            if held.is_none() {
                let id = self.launch.definition.language(path).unwrap_or("plaintext");
                let item =
                    json!({ "uri": uri, "languageId": id, "version": version, "text": text });
                return attempt.notify(&notice("textDocument/didOpen", item));
            }
            let change =
                notice("textDocument/didChange", json!({ "uri": uri, "version": version }));
            attempt.notify(&change.param("contentChanges", json!([{ "text": text }])))?;
            if !saves {
                return Ok(());
            }
            let save = notice("textDocument/didSave", json!({ "uri": uri }));
            match server.capability("/textDocumentSync/save/includeText") {
                Some(_) => attempt.notify(&save.param("text", text)),
                None => attempt.notify(&save),
            }
        })
    }

    fn answer(&self, server: &Server, method: &str, mut params: Value) -> Result<Value, RpcError> {
        let mut heard = server.heard.lock();
        match method {
            "workspace/configuration" => {
                let items = params["items"].as_array().into_iter().flatten();
                let sections = items.map(|item| item["section"].as_str().unwrap_or_default());
                return Ok(sections.map(|section| self.setting(section)).collect());
            }
            "workspace/workspaceFolders" => return Ok(self.folders()),
            "workspace/applyEdit" => {
                let edit = params.get_mut("edit").map(Value::take).unwrap_or_default();
                if serde_json::from_value(edit).is_ok_and(|edit| heard.offer(edit)) {
                    return Ok(json!({ "applied": true }));
                }
                let why = "this client applies edits only during a rename";
                return Ok(json!({ "applied": false, "failureReason": why }));
            }
            "window/showDocument" => return Ok(json!({ "success": false })),
            "window/workDoneProgress/create" => heard.announce(&params["token"]),
            "client/registerCapability" => heard.register(&params["registrations"], true),
            // The misspelling is LSP's.
            "client/unregisterCapability" => heard.register(&params["unregisterations"], false),
            "window/showMessageRequest" => {}
            // Nothing is cached, so there is nothing to refresh.
            _ if method.starts_with("workspace/") && method.ends_with("/refresh") => {}
            _ => return Err(RpcError::method_not_found(method)),
        }
        Ok(Value::Null)
    }
}

impl Protocol for Lsp {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        self.greet(attempt).map(|()| Greeting::Ready)
    }

    /// LSP has no ping, but demands an error for an unknown `$/` request.
    fn probe(&self) -> Request {
        Request::new("$/steadfast/ping").params(json!({}))
    }

    fn framing(&self) -> Framing {
        Framing::ContentLength
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        let parse = |params: Option<&RawValue>| -> Value {
            params.and_then(|params| decode("", params).ok()).unwrap_or_default()
        };
        let Ok(server) = self.server(peer.epoch()) else { return };
        match message {
            Incoming::Request { id, method, params } => {
                peer.respond(id, self.answer(&server, method, parse(params)))
            }
            Incoming::Notification { method: "textDocument/publishDiagnostics", params } => {
                match params.map(|it| decode::<lsp::PublishDiagnosticsParams>("a push", it)) {
                    Some(Ok(push)) => {
                        server.heard.lock().push(push, |path| self.documents.get(path).is_some())
                    }
                    _ => log::warn!("{} pushed malformed diagnostics", self.launch.definition.id),
                }
            }
            Incoming::Notification { method, params } => {
                let (params, mut heard) = (parse(params), server.heard.lock());
                match method {
                    "$/progress" => heard.progress(&params["token"], &params["value"]),
                    "experimental/serverStatus" => heard.status(&params),
                    "window/logMessage" => heard.log(params["message"].as_str().unwrap_or("")),
                    _ => {}
                }
            }
            // It opens no stream, and a process loses no message.
            _ => {}
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("$/cancelRequest").param("id", id))
    }

    fn goodbye(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        attempt.request(&Request::new("shutdown"))?;
        attempt.notify(&Request::new("exit"))
    }
}
