//! A legacy server's requests, from when it sends them until they are answered or withdrawn.

use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Relay;
use super::host_requests::{ANSWER_TIMEOUT, ServerRequest, Stage};
use crate::mcp::Asked;
use crate::wire::json::{self, Object, raw};
use crate::wire::our_id;
use crate::{RpcError, serve};

const MAX_SERVER_REQUESTS: usize = 256;
const MAX_BYTES: usize = 16 << 20;
/// A held request may be what an open call waits for, though that call cannot carry it to the
/// host. It is refused once both have been open for this long.
const MAX_HELD: Duration = Duration::from_secs(5);

/// Whether a modern host with these capabilities may be asked this.
pub(super) fn can_answer(capabilities: &Value, request: &ServerRequest) -> bool {
    let params = || Object::of(request.params.as_deref());
    match request.method.as_str() {
        "roots/list" => capabilities["roots"].is_object(),
        "sampling/createMessage" if params().get("tools").is_some() => {
            capabilities["sampling"]["tools"].is_object()
        }
        "sampling/createMessage" => capabilities["sampling"].is_object(),
        "elicitation/create" => capabilities["elicitation"].as_object().is_some_and(|modes| {
            match params().value("mode").as_str() {
                None | Some("form") => modes.is_empty() || modes.contains_key("form"),
                Some(mode) => modes.contains_key(mode),
            }
        }),
        _ => false,
    }
}

impl Relay<'_> {
    pub(super) fn server_asked(&self, asked: Asked) {
        match asked {
            Asked::Request { peer, id, method, params } => {
                let stage = if self.host_is_legacy() { Stage::Sent } else { Stage::Held };
                let since = Instant::now();
                self.add_request(ServerRequest { server: peer, id, method, params, since, stage });
            }
            Asked::Withdrawal { epoch, id } => {
                let is_meant =
                    |it: &ServerRequest| it.server.epoch() == epoch && json::value(&it.id) == id;
                self.withdraw(is_meant, "the server cancelled it");
            }
        }
    }

    fn add_request(&self, request: ServerRequest) {
        let is_sent = request.stage == Stage::Sent;
        let host = self.host.lock().clone().unwrap_or_default();
        if !is_sent && !can_answer(&host.capabilities, &request) {
            let refusal = RpcError::method_not_found(&request.method);
            return request.answer(Err(refusal));
        }
        let (method, params) = (request.method.clone(), request.params.clone());
        let added = self.host_requests.update(|open| {
            let all = &open.server_requests;
            let bytes: usize =
                all.values().flat_map(|it| &it.params).map(|it| it.get().len()).sum();
            if open.is_closed || all.len() >= MAX_SERVER_REQUESTS || bytes >= MAX_BYTES {
                return Err(request);
            }
            let id = open.next_id();
            open.server_requests.insert(id, request);
            Ok(id)
        });
        match added {
            Ok(id) if is_sent => self.output.queue_call(Some(id), &method, params.as_deref()),
            Ok(_) => {}
            Err(request) => request.refuse("the host has left, or has too many open requests"),
        }
    }

    pub(super) fn host_answered(&self, id: &RawValue, outcome: serve::Outcome) {
        let Some(id) = our_id(id) else { return };
        let answer = outcome.map_err(|error| {
            serde_json::from_value(json::value(&error)).unwrap_or_else(|why| {
                let why = format!("the host's error is malformed: {why}");
                RpcError::new(RpcError::INTERNAL_ERROR, why)
            })
        });
        let request = self.host_requests.lock().server_requests.remove(&id);
        match request {
            Some(request) => request.answer(answer),
            None => self.host_requests.update(|open| {
                open.answers.entry(id).and_modify(|awaited| _ = awaited.get_or_insert(answer));
            }),
        }
    }

    /// Ends the requests whose server has gone, and those that have waited for too long.
    pub(super) fn expire_server_requests(&self) {
        self.withdraw(|request| request.server.is_gone(), "the server has gone");
        let why = "the host did not answer in time";
        let late = self.withdraw(|request| request.since.elapsed() > ANSWER_TIMEOUT, why);
        late.into_iter().for_each(|request| request.refuse(why));
        if self.logging.busy_since().is_some_and(|since| since.elapsed() > MAX_HELD) {
            let why =
                "this host takes requests only during tools/call, prompts/get and resources/read";
            let stuck =
                self.withdraw(|it| it.stage == Stage::Held && it.since.elapsed() > MAX_HELD, why);
            stuck.into_iter().for_each(|request| request.refuse(why));
        }
    }

    fn withdraw(&self, which: impl Fn(&ServerRequest) -> bool, reason: &str) -> Vec<ServerRequest> {
        let taken = self.host_requests.lock().take(which);
        let sent = taken.iter().filter(|(_, request)| request.stage == Stage::Sent);
        sent.for_each(|(id, _)| self.cancel_request(*id, reason));
        taken.into_values().collect()
    }

    /// Tells a legacy host to stop working on a request.
    pub(super) fn cancel_request(&self, id: u64, reason: &str) {
        let params = raw(json!({ "requestId": id, "reason": reason }));
        self.output.queue_call(None, "notifications/cancelled", Some(&params));
    }
}
