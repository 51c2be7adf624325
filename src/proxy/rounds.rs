//! A legacy host's call. What a modern server needs for it is asked of the host in requests.

use serde_json::value::RawValue;

use super::desk::ANSWER_TIMEOUT;
use super::forward::Forward;
use super::relay::Relay;
use crate::error::Fault;
use crate::mcp::{Era, InputRequest, Rounds, needs_input};
use crate::serve::Call;
use crate::wire::json::{Object, raw};
use crate::{CancelToken, Error, ErrorKind};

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
        let mut rounds = Rounds::default();
        let (mut result, mut era) = forward.round(cancel)?;
        while era == Era::Modern && needs_input(&result) {
            self.tell_host();
            let ask = |asked: Vec<InputRequest<'_>>| {
                asked.iter().map(|it| self.ask(it, cancel)).collect()
            };
            let pause = rounds.advance(&result, &mut forward.request, ask);
            if let Some(pause) =
                pause.map_err(|fault| self.broken_off(&forward.operation, fault))?
            {
                // If this was cancelled, the next round says so.
                _ = self.desk.wait(cancel, Some(pause), |_| None::<()>);
            }
            // The host sent one request, and cannot know that a round of it has run.
            (result, era) = forward.round(cancel).map_err(Error::after_earlier_request)?;
        }
        Ok(result)
    }

    fn ask(&self, asked: &InputRequest<'_>, cancel: &CancelToken) -> Result<Box<RawValue>, Fault> {
        let method = &asked.method;
        let id = self.desk.update(|papers| {
            let id = papers.next_id();
            papers.answers.insert(id, None);
            id
        });
        let mut params = Object::of(asked.params);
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
                self.cancel_request(id, &fault.message());
                Err(fault.context(format_args!("waiting for the host to answer {method}")))
            }
        }
    }
}
