//! A legacy host's call. What a modern server needs for it is asked of the host in requests.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::desk::ANSWER_TIMEOUT;
use super::forward::Forward;
use super::json::{Object, raw};
use super::relay::Relay;
use crate::error::Fault;
use crate::mcp::Era;
use crate::serve::Call;
use crate::{CancelToken, Error, ErrorKind};

const MAX_ROUNDS: u32 = 16;
/// A server that asks for nothing wants time. Each round waits this much longer.
const PAUSE_STEP: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interim {
    result_type: String,
    input_requests: Option<Box<RawValue>>,
    request_state: Option<Box<RawValue>>,
}

impl Relay<'_> {
    pub(super) fn all_rounds(
        &self,
        call: &Call,
        forward: &mut Forward,
    ) -> Result<Box<RawValue>, Error> {
        let outcome = self.until_complete(&call.cancel, forward);
        self.end_progress(&forward.token, &outcome);
        outcome
    }

    fn until_complete(
        &self,
        cancel: &CancelToken,
        forward: &mut Forward,
    ) -> Result<Box<RawValue>, Error> {
        let mut round = 0;
        loop {
            // The host sent one request, and cannot know that a round of it has run.
            let (result, era) = forward
                .round(cancel)
                .map_err(|error| if round > 0 { error.after_earlier_request() } else { error })?;
            round += 1;
            match serde_json::from_str::<Interim>(result.get()) {
                Ok(interim) if era == Era::Modern && interim.result_type == "input_required" => {
                    self.prepare_round(round, interim, cancel, forward)
                        .map_err(|fault| self.broken_off(&forward.operation, fault))?
                }
                _ => return Ok(result),
            }
        }
    }

    fn prepare_round(
        &self,
        done: u32,
        Interim { input_requests, request_state, .. }: Interim,
        cancel: &CancelToken,
        Forward { request, .. }: &mut Forward,
    ) -> Result<(), Fault> {
        let asked = Object::of(input_requests.as_deref());
        if done == MAX_ROUNDS {
            let why = format!("the server still needs input after the limit of {done} rounds");
            return Err(Fault::new(ErrorKind::TooLarge, why));
        } else if asked.is_empty() && request_state.is_none() {
            let why = "the server asked for input, and did not say for what";
            return Err(Fault::new(ErrorKind::InvalidReply, why));
        }
        self.tell_host();
        let mut responses = Object::default();
        for (key, question) in asked.members() {
            responses.set(key, self.ask(&Object::of(Some(question)), cancel)?);
        }
        request.remove("requestState");
        request.remove("inputResponses");
        request_state.inspect(|state| request.set("requestState", state));
        if responses.is_empty() {
            // If this was cancelled, the next round says so.
            _ = self.desk.wait(cancel, Some(PAUSE_STEP * (done - 1)), |_| None::<()>);
        } else {
            request.set("inputResponses", responses);
        }
        Ok(())
    }

    fn ask(&self, question: &Object, cancel: &CancelToken) -> Result<Box<RawValue>, Fault> {
        let method = question.value("method");
        let method = method.as_str().ok_or_else(|| {
            Fault::new(ErrorKind::InvalidReply, "the server asked for input with no method")
        })?;
        let id = self.desk.update(|papers| {
            let id = papers.next_id();
            papers.answers.insert(id, None);
            id
        });
        let mut params = Object::of(question.get("params"));
        if method == "elicitation/create" && params.value("mode") == "url" {
            params.set_if_absent("elicitationId", format!("steadfast-{id}"));
        }
        self.output.call(Some(id), method, (!params.is_empty()).then(|| raw(params)).as_deref());
        let waited = self.desk.wait(cancel, Some(ANSWER_TIMEOUT), |papers| {
            let answer = papers.answers.get_mut(&id)?.take();
            (answer.is_some() || papers.is_closed).then_some(answer)
        });
        self.desk.lock().answers.remove(&id);
        let failed =
            |why| Fault::new(ErrorKind::HandlerFailed, format!("the server needs {method}, {why}"));
        match waited {
            Ok(Some(answer)) => {
                answer.map_err(|error| failed(format!("which the host refused: {error}")))
            }
            Ok(None) => Err(failed("and the host has left".to_owned())),
            Err(fault) => {
                self.cancel_request(id, fault.message());
                Err(fault.context(format_args!("waiting for the host to answer {method}")))
            }
        }
    }
}
