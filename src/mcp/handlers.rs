//! The user's answers to what a server asks, whichever way its era asks it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Era;
use crate::error::RpcError;
use crate::protocol::Peer;
use crate::sync::CancelToken;
use crate::wire::json::{member, value};

/// A task's question has this in its `_meta`, and so must the answer.
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

type Answer = Result<Value, RpcError>;
/// Checks a request's parameters, without running the user's code yet.
pub(super) type Handler = Box<dyn Fn(Value) -> Result<Job, RpcError> + Send + Sync>;
pub(super) type Job = Box<dyn FnOnce(&Context) -> Answer + Send>;

/// What a handler knows of the request that it is answering.
///
/// A handler runs on a thread of its own. It may block, and may call the client through a
/// [`WeakClient`](crate::WeakClient). Nothing can interrupt it, so one that waits for a person
/// should look at [`is_cancelled`](Self::is_cancelled) now and then.
///
/// The default is never cancelled, and lets a test call a handler without a server.
#[derive(Debug, Default)]
pub struct Context {
    pub(super) cancel: CancelToken,
    /// The only server that can take the answer, in the legacy era.
    pub(super) peer: Option<Peer>,
    pub(super) call: Option<u64>,
}

impl Context {
    /// The [number](crate::Error::call_id) of the call that the server asks about. A legacy server
    /// does not say, so there it is known only while a single call is in flight.
    pub fn call_id(&self) -> Option<u64> {
        self.call
    }

    /// Whether nobody waits for the answer any more, so that it will be dropped.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled() || self.peer.as_ref().is_some_and(Peer::is_gone)
    }
}

#[derive(Default)]
pub(super) struct Handlers {
    pub(super) form: Option<Handler>,
    pub(super) url: Option<Handler>,
    pub(super) sampling: Option<Handler>,
    pub(super) sampling_tools: bool,
    pub(super) roots: Option<Handler>,
    /// A legacy server's requests, by its epoch and its id for them.
    running: Mutex<Vec<(u64, Value, Weak<Context>)>>,
}

pub(super) fn handler<T: DeserializeOwned + Send + 'static>(
    answer: impl Fn(&T, &Context) -> Answer + Send + Sync + 'static,
) -> Option<Handler> {
    let answer = Arc::new(answer);
    Some(Box::new(move |params| {
        let request: T = serde_json::from_value(params).map_err(|error| {
            RpcError::new(RpcError::INVALID_PARAMS, format!("invalid parameters: {error}"))
        })?;
        let answer = answer.clone();
        Ok(Box::new(move |context| answer(&request, context)))
    }))
}

impl Handlers {
    pub(super) fn capabilities(&self, era: Era) -> Value {
        let mut declared = json!({});
        for (mode, handler) in [("form", &self.form), ("url", &self.url)] {
            if handler.is_some() {
                declared["elicitation"][mode] = json!({});
            }
        }
        if self.sampling.is_some() {
            declared["sampling"] =
                if self.sampling_tools { json!({ "tools": {} }) } else { json!({}) };
        }
        if self.roots.is_some() {
            declared["roots"] = match era {
                Era::Legacy => json!({ "listChanged": true }),
                Era::Modern => json!({}),
            };
        }
        declared
    }

    pub(super) fn prepare(&self, method: &str, params: Option<&RawValue>) -> Result<Job, RpcError> {
        let params = params.map(value).unwrap_or_default();
        let undeclared = |what: &str| {
            RpcError::new(RpcError::INVALID_PARAMS, format!("this client did not declare {what}"))
        };
        let handler = match method {
            "elicitation/create" if self.form.is_some() || self.url.is_some() => {
                let handler = match params["mode"].as_str() {
                    None | Some("form") => self.form.as_ref(),
                    Some("url") => self.url.as_ref(),
                    Some(_) => None,
                };
                Some(handler.ok_or_else(|| undeclared("this mode of elicitation"))?)
            }
            "sampling/createMessage" if self.sampling.is_some() => {
                let with_tools = !(params["tools"].is_null() && params["toolChoice"].is_null());
                if with_tools && !self.sampling_tools {
                    return Err(undeclared("sampling with tools"));
                }
                self.sampling.as_ref()
            }
            "roots/list" => self.roots.as_ref(),
            _ => None,
        };
        handler.ok_or_else(|| RpcError::method_not_found(method))?(params)
    }

    /// Answers a legacy server's request.
    pub(super) fn serve(
        &self,
        peer: &Peer,
        id: &RawValue,
        method: &str,
        params: Option<&RawValue>,
    ) {
        let job = match self.prepare(method, params) {
            Ok(job) => job,
            Err(refusal) => return peer.respond(id, Err::<(), _>(refusal)),
        };
        let (cancel, call) = (CancelToken::new(), peer.only_call());
        let context = Arc::new(Context { cancel, peer: Some(peer.clone()), call });
        {
            let mut running = self.running.lock();
            running.retain(|(.., context)| context.strong_count() > 0);
            running.push((peer.epoch(), value(id), Arc::downgrade(&context)));
        }
        let task = params.and_then(|it| member(it, &["_meta", RELATED_TASK])).map(value);
        peer.respond_later_if(id, move || {
            let mut answer = job(&context);
            if let (Ok(result), Some(task)) = (&mut answer, task) {
                result["_meta"][RELATED_TASK] = task;
            }
            Some(answer).filter(|_| !context.is_cancelled())
        });
    }

    pub(super) fn cancel(&self, peer: &Peer, id: &Value) {
        let is_meant = |it: &&(u64, Value, _)| it.0 == peer.epoch() && it.1 == *id;
        let context = self.running.lock().iter().rfind(is_meant).and_then(|it| it.2.upgrade());
        if let Some(context) = context {
            context.cancel.cancel();
        }
    }
}
