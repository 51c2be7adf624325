//! A legacy server's requests, from when it sends them until they are answered or moot.

use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::desk::{ANSWER_TIMEOUT, Question, Stage};
use super::relay::Relay;
use crate::RpcError;
use crate::mcp::Asked;
use crate::wire::json::{self, Object, raw};
use crate::wire::our_id;

const MAX_QUESTIONS: usize = 256;
/// How long a call that cannot carry a question may be left to wait for its answer.
const HOLD_UP: Duration = Duration::from_secs(5);

/// Whether a modern host with these capabilities may be asked this.
pub(super) fn can_answer(capabilities: &Value, question: &Question) -> bool {
    let params = || Object::of(question.params.as_deref());
    match question.method.as_str() {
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
                self.put(Question {
                    asker: peer,
                    id,
                    method,
                    params,
                    since: Instant::now(),
                    stage,
                });
            }
            Asked::Withdrawal { epoch, id } => {
                let is_meant =
                    |it: &Question| it.asker.epoch() == epoch && json::value(&it.id) == id;
                self.withdraw(is_meant, "the server cancelled it");
            }
        }
    }

    fn put(&self, question: Question) {
        let is_sent = question.stage == Stage::Sent;
        let host = self.host.lock().clone().unwrap_or_default();
        if !is_sent && !can_answer(&host.capabilities, &question) {
            let refusal = RpcError::method_not_found(&question.method);
            return question.answer(Err(refusal));
        }
        let (method, params) = (question.method.clone(), question.params.clone());
        let filed = self.desk.update(|papers| {
            if papers.is_closed || papers.questions.len() >= MAX_QUESTIONS {
                return Err(question);
            }
            let id = papers.next_id();
            papers.questions.insert(id, question);
            Ok(id)
        });
        match filed {
            Ok(id) if is_sent => self.output.call(Some(id), &method, params.as_deref()),
            Ok(_) => {}
            Err(question) => question.refuse("the host has left, or has too many open requests"),
        }
    }

    pub(super) fn host_answered(
        &self,
        id: &RawValue,
        outcome: Result<Box<RawValue>, Box<RawValue>>,
    ) {
        let Some(id) = our_id(id) else { return };
        let answer = outcome.map_err(|error| {
            serde_json::from_value(json::value(&error)).unwrap_or_else(|why| {
                RpcError::new(
                    RpcError::INTERNAL_ERROR,
                    format!("the host's error is malformed: {why}"),
                )
            })
        });
        let question = self.desk.lock().questions.remove(&id);
        match question {
            Some(question) => question.answer(answer),
            None => self.desk.update(|papers| {
                papers.answers.entry(id).and_modify(|awaited| _ = awaited.get_or_insert(answer));
            }),
        }
    }

    /// Ends the questions whose server has gone, and those that have waited for too long.
    pub(super) fn tidy_questions(&self) {
        self.withdraw(|question| question.asker.is_gone(), "the server has gone");
        let why = "the host did not answer in time";
        let late = self.withdraw(|question| question.since.elapsed() > ANSWER_TIMEOUT, why);
        late.into_iter().for_each(|question| question.refuse(why));
        if self.logging.busy_since().is_some_and(|since| since.elapsed() > HOLD_UP) {
            let why =
                "this host takes requests only during tools/call, prompts/get and resources/read";
            let stuck =
                self.withdraw(|it| it.stage == Stage::Held && it.since.elapsed() > HOLD_UP, why);
            stuck.into_iter().for_each(|question| question.refuse(why));
        }
    }

    fn withdraw(&self, which: impl Fn(&Question) -> bool, reason: &str) -> Vec<Question> {
        let taken = self.desk.lock().take(which);
        let sent = taken.iter().filter(|(_, question)| question.stage == Stage::Sent);
        sent.for_each(|(id, _)| self.cancel_request(*id, reason));
        taken.into_iter().map(|(_, question)| question).collect()
    }

    /// Tells a legacy host to stop working on a request.
    pub(super) fn cancel_request(&self, id: u64, reason: &str) {
        let params = raw(json!({ "requestId": id, "reason": reason }));
        self.output.call(None, "notifications/cancelled", Some(&params));
    }
}
