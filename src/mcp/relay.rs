//! What a proxy needs of the protocol: to speak in a host's name, and to leave answers to it.

use std::sync::Arc;

use crossbeam_channel::{Receiver, TrySendError};
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::exchange::McpAttempt;
use super::metadata::{Metadata, OnToken};
use super::rounds::refuse_later_round;
use super::{Client, Era, LogLevel, Mcp, Topic, tasks};
use crate::client::{CallOptions, Queue};
use crate::error::{Error, Fault, RpcError};
use crate::protocol::{Attempt, Peer};
use crate::wire::Request;
use crate::wire::mcp::identity;

/// What a host says about itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) identity: Value,
    pub(crate) capabilities: Value,
    /// What it asked for in `initialize`. A modern host has none.
    pub(crate) legacy_version: Option<&'static str>,
}

/// The host in whose name a proxy's client greets servers, and to which it leaves their requests.
pub(crate) struct ProxiedHost {
    pub(crate) origin: Origin,
    pub(crate) asked: AskedQueue,
}

/// What a legacy server wants of the host.
pub(crate) enum Asked {
    Request { peer: Peer, id: Box<RawValue>, method: String, params: Option<Box<RawValue>> },
    Withdrawal { epoch: u64, id: Value },
}

/// The sending end of a queue of what a server asks.
#[derive(Clone)]
pub(crate) struct AskedQueue(Arc<Mutex<Queue<Asked>>>);

impl AskedQueue {
    pub(crate) fn new() -> (Self, Receiver<Asked>) {
        let (queue, receiver) = Queue::new();
        (Self(Arc::new(Mutex::new(queue))), receiver)
    }

    /// A request for which there is no room is refused. Such a withdrawal is dropped: the host
    /// then answers a cancelled request, which MCP allows.
    pub(crate) fn send(&self, asked: Asked) {
        let size = match &asked {
            Asked::Request { id, method, params, .. } => {
                id.get().len() + method.len() + params.as_ref().map_or(0, |it| it.get().len())
            }
            Asked::Withdrawal { id, .. } => id.to_string().len(),
        };
        let sent = self.0.lock().try_send(asked, size);
        if let Err(asked) = sent.map_err(TrySendError::into_inner) {
            asked.refuse("the host is not taking requests");
        }
    }
}

impl Asked {
    pub(crate) fn refuse(self, why: &str) {
        if let Self::Request { peer, id, .. } = self {
            peer.respond(&id, Err::<(), _>(RpcError::new(RpcError::INTERNAL_ERROR, why)));
        }
    }
}

/// In the forms of both eras.
pub(crate) fn remove_tasks(capabilities: &mut serde_json::Map<String, Value>) {
    capabilities.remove("tasks");
    let extensions = capabilities.get_mut("extensions").and_then(Value::as_object_mut);
    extensions.map(|all| all.remove(tasks::EXTENSION));
}

impl Origin {
    pub(crate) fn without_tasks(mut self) -> Self {
        self.capabilities.as_object_mut().map(remove_tasks);
        self
    }

    /// The identity and capabilities that hold towards a server of this era.
    fn introduction(&self, era: Era) -> (Value, Value) {
        let mut capabilities = self.capabilities.as_object().cloned().unwrap_or_default();
        // A legacy host's `tasks` is not the modern era's, which also has no notification of new roots.
        if era == Era::Modern && self.legacy_version.is_some() {
            remove_tasks(&mut capabilities);
            if let Some(Value::Object(roots)) = capabilities.get_mut("roots") {
                roots.remove("listChanged");
            }
        }
        (self.identity.clone(), capabilities.into())
    }
}

impl Client {
    /// Greets the next server as this host, and in its era if the server has that.
    pub(crate) fn set_proxied_host(&self, host: Option<ProxiedHost>) {
        *self.protocol().proxied_host.lock() = host;
    }

    /// Has this server and those that follow report changes to these lists. Unlike a subscription,
    /// it does not keep an idle server running.
    pub(crate) fn watch_lists(&self, lists: &[Topic], options: &CallOptions) -> Result<(), Error> {
        let subscriber = &self.protocol().subscriber;
        let watch = |attempt: &mut Attempt<'_>| {
            lists.iter().try_for_each(|list| subscriber.watch(attempt, list.clone()).map(drop))
        };
        self.run("subscribe", options, watch)
    }

    /// Watches every list from each handshake on, so that this never needs a call's slot.
    #[allow(dead_code, reason = "only a shared or a merged server is watched so")]
    pub(crate) fn watch_lists_from_start(&self) {
        for list in [Topic::Tools, Topic::Prompts, Topic::Resources] {
            self.protocol().subscriber.watch_from_start(&list);
        }
    }

    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        self.protocol().logging.level()
    }
}

impl Mcp {
    /// A way to get the answer to `roots/list`, if there is a handler, before any server asks.
    #[allow(dead_code, reason = "only some builds have a relay that needs the roots beforehand")]
    pub(crate) fn lend_roots(&mut self) -> impl Fn() -> Result<Option<Value>, RpcError> + use<> {
        let handler = self.handlers.roots.take().map(Arc::new);
        self.handlers.roots = handler.clone().map(|it| Box::new(move |params| it(params)) as _);
        move || handler.as_ref().map(|it| it(Value::Null)?(&super::Context::default())).transpose()
    }

    /// Sends one request of a host's. An `input_required` is a result like any other here, and the
    /// era is that of the server which gave it.
    pub(crate) fn relay(
        &self,
        attempt: &mut Attempt<'_>,
        request: &Request,
        origin: &Origin,
        on_token: &OnToken,
    ) -> Result<(Box<RawValue>, Era), Fault> {
        let server = self.server()?;
        let (era, version) = (server.info.era, &server.info.protocol_version);
        refuse_later_round(era, request)?;
        let request = &mut request.clone();
        request.set_idempotent(self.allows_replay(attempt, request)?);
        attempt.expect_outcome(|_| Ok(()));
        let metadata =
            &Metadata::new(origin.introduction(era), attempt, version, Some(on_token.clone()));
        Ok((McpAttempt { mcp: self, attempt, metadata, request }.one_round()?, era))
    }

    /// The identity and capabilities that a server is told.
    pub(crate) fn introduction(&self, era: Era) -> (Value, Value) {
        match &*self.proxied_host.lock() {
            Some(host) => host.origin.introduction(era),
            None => {
                let mut capabilities = self.handlers.capabilities(era);
                if self.uses_tasks && era == Era::Modern {
                    capabilities["extensions"][tasks::EXTENSION] =
                        Value::Object(Default::default());
                }
                (self.identity.clone().unwrap_or_else(identity), capabilities)
            }
        }
    }

    pub(super) fn host_version(&self) -> Option<&'static str> {
        self.proxied_host.lock().as_ref()?.origin.legacy_version
    }

    /// Returns false if there is no host to ask.
    pub(super) fn ask_host(
        &self,
        peer: &Peer,
        id: &RawValue,
        method: &str,
        params: Option<&RawValue>,
    ) -> bool {
        let Some(host) = self.host() else { return false };
        let (method, params) = (method.to_owned(), params.map(ToOwned::to_owned));
        host.send(Asked::Request { peer: peer.clone(), id: id.to_owned(), method, params });
        true
    }

    pub(super) fn withdraw_from_host(&self, peer: &Peer, id: &Value) {
        if let Some(host) = self.host() {
            host.send(Asked::Withdrawal { epoch: peer.epoch(), id: id.clone() });
        }
    }

    fn host(&self) -> Option<AskedQueue> {
        Some(self.proxied_host.lock().as_ref()?.asked.clone())
    }
}
