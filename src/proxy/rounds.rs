//! A legacy host's call. What a modern server needs for it is asked of the host in requests.

use serde_json::value::RawValue;

use super::Relay;
use super::forward::Forward;
use super::host_requests::ANSWER_TIMEOUT;
use crate::error::Fault;
use crate::mcp::{Era, InputRequest, Rounds, needs_input};
use crate::wire::json::{Object, raw};
use crate::{CancelToken, Error, ErrorKind};

impl Relay<'_> {
    pub(super) fn all_rounds(
        &self,
        cancel: &CancelToken,
        forward: &mut Forward,
    ) -> Result<Box<RawValue>, Error> {
        let mut rounds = Rounds::default();
        let (mut result, mut era) = forward.send()?;
        // The host sent one request, and cannot know that a round of it has run.
        forward.options.follows_effect = true;
        while era == Era::Modern && needs_input(&result) {
            self.queue_for_host();
            // The host has its time for each answer, so a later round has the whole timeout anew.
            forward.options.began = None;
            let ask = |asked: Vec<InputRequest<'_>>| {
                asked.iter().map(|it| self.ask(it, cancel)).collect()
            };
            let pause = rounds.advance(&result, &mut forward.request, ask);
            if let Some(pause) = pause.map_err(|fault| forward.refuse(fault))? {
                // If this was cancelled, the next round says so.
                _ = self.host_requests.wait(cancel, Some(pause), |_| None::<()>);
            }
            (result, era) = forward.send()?;
        }
        Ok(result)
    }

    fn ask(&self, asked: &InputRequest<'_>, cancel: &CancelToken) -> Result<Box<RawValue>, Fault> {
        let method = &asked.method;
        let id = self.host_requests.update(|open| {
            let id = open.next_id();
            open.answers.insert(id, None);
            id
        });
        let mut params = Object::of(asked.params);
        if method == "elicitation/create" && params.value("mode") == "url" {
            params.set_if_absent("elicitationId", format!("steadfast-{id}"));
        }
        self.output.queue_call(
            Some(id),
            method,
            (!params.is_empty()).then(|| raw(params)).as_deref(),
        );
        self.output.flush();
        let waited = self.host_requests.wait(cancel, Some(ANSWER_TIMEOUT), |open| {
            let answer = open.answers.get_mut(&id)?.take();
            (answer.is_some() || open.is_closed).then_some(answer)
        });
        self.host_requests.lock().answers.remove(&id);
        let failed =
            |why| Fault::new(ErrorKind::HandlerFailed, format!("the server needs {method}, {why}"));
        match waited {
            Ok(Some(answer)) => {
                answer.map_err(|error| failed(format!("which the host refused: {error}")))
            }
            Ok(None) => Err(failed("and the host has left".to_owned())),
            Err(fault) => {
                self.cancel_request(id, &fault.message());
                Err(fault.context(format_args!("waiting for the host to answer {method}")))
            }
        }
    }
}
