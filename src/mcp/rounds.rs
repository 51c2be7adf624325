//! The modern era's `input_required`: a call that takes several requests.
//!
//! | How a later round ends | What follows |
//! |---|---|
//! | It was not sent | It is sent again, with its `requestState` |
//! | Its server is lost | `Unknown` |
//! | Either, for an idempotent call | Round one again, since a new server may refuse the old state |
//! | The client gives up before it | `Unknown` |

use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use super::handlers::Context;
use super::json::{member, present, split, value};
use super::session::Session;
use super::{Era, Mcp};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::Attempt;
use crate::wire::{Members, Request, excerpt};

const MAX_ROUNDS: u32 = 16;
/// A server that asks for nothing wants time. Each such round waits this much longer.
const PAUSE_STEP: Duration = Duration::from_millis(50);
const RESPONSES: &str = "inputResponses";
const STATE: &str = "requestState";

/// The last result of a call.
pub(super) struct Completed {
    pub(super) result: Box<RawValue>,
    /// Whether it depends on earlier rounds, and so must not be cached.
    pub(super) is_of_later_round: bool,
}

impl Mcp {
    /// If another attempt follows, `request` is left as that attempt must send it.
    pub(super) fn all_rounds(
        &self,
        attempt: &mut Attempt<'_>,
        session: &Session,
        request: &mut Request,
    ) -> Result<Completed, Fault> {
        refuse_later_round(session.info.era, request)?;
        if session.info.era == Era::Legacy {
            let result = self.one_round(attempt, session, request)?;
            return Ok(Completed { result, is_of_later_round: false });
        }
        let first =
            [RESPONSES, STATE].map(|name| (name, request.get(name).map(RawValue::to_owned)));
        let outcome = self.until_complete(attempt, session, request);
        let is_of_later_round = is_later_round(request);
        if outcome.is_ok() || attempt.may_replay(request) {
            first.into_iter().for_each(|(name, value)| put(request, name, value));
        }
        outcome.map(|result| Completed { result, is_of_later_round })
    }

    fn until_complete(
        &self,
        attempt: &mut Attempt<'_>,
        session: &Session,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        let mut pause = Duration::ZERO;
        for round in 1..=MAX_ROUNDS {
            let result = self.one_round(attempt, session, request)?;
            match result_type(&result) {
                Some(kind) if kind == "input_required" => attempt.checkpoint(),
                Some(kind) if kind != "complete" => {
                    let kind = excerpt(kind.as_str().unwrap_or(&kind.to_string()).as_bytes());
                    return Err(invalid(format!("the result is of the unknown type {kind}")));
                }
                _ => return Ok(result),
            }
            if round == MAX_ROUNDS {
                break;
            }
            // Until `request` is changed, no fault may invite another attempt: that would repeat
            // the round which has just run.
            let members = split(&result)?;
            let asked = present(&members, "inputRequests").map(split::<Members<'_>>).transpose()?;
            let asked = asked.filter(|asked| !asked.is_empty());
            let request_state = present(&members, STATE);
            if asked.is_none() && request_state.is_none() {
                return Err(invalid("the server asked for input, and did not say for what"));
            }
            let responses = asked.map(|asked| self.gather(attempt, asked)).transpose()?;
            put(request, STATE, request_state);
            put(request, RESPONSES, responses.as_ref());
            if responses.is_none() {
                attempt.pause(pause)?;
                pause += PAUSE_STEP;
            }
        }
        let message =
            format!("the server still needs input after the limit of {MAX_ROUNDS} rounds");
        Err(Fault::new(ErrorKind::TooLarge, message))
    }

    fn gather(&self, attempt: &mut Attempt<'_>, asked: Members<'_>) -> Result<Value, Fault> {
        // All are checked first, so that nobody answers a question for a call that cannot go on.
        let mut jobs = Vec::new();
        for (key, question) in asked {
            let question = split(question)?;
            let method: String = split(present(&question, "method").unwrap_or(RawValue::NULL))?;
            let job = self.handlers.prepare(&method, present(&question, "params")).map_err(
                |refusal| {
                    let kind = match refusal.code {
                        RpcError::METHOD_NOT_FOUND => ErrorKind::Unsupported,
                        _ => ErrorKind::InvalidReply,
                    };
                    Fault::new(kind, format!("the server asked for input: {}", refusal.message))
                },
            )?;
            jobs.push((key, method, job));
        }
        let context = Context::default();
        let cancel = context.cancel.clone();
        let answers = attempt.run_handler(move || {
            let mut answers = Value::Object(Default::default());
            for (key, method, job) in jobs.into_iter().take_while(|_| !context.is_cancelled()) {
                answers[key] = job(&context).map_err(|error| {
                    let message = format!("the handler for {method} failed: {error}");
                    // Wrapped, or it would pass for the server's own error.
                    Fault::new(ErrorKind::HandlerFailed, message).with_source(Fault::from(error))
                })?;
            }
            Ok(answers)
        });
        answers.inspect_err(|_| cancel.cancel())?
    }
}

/// Whether the request goes on with a call that has reached a server before.
pub(crate) fn is_later_round(request: &Request) -> bool {
    [RESPONSES, STATE].iter().any(|name| request.get(name).is_some())
}

/// A legacy server would ignore the earlier rounds, and run the call from its beginning.
pub(super) fn refuse_later_round(era: Era, request: &Request) -> Result<(), Fault> {
    if era == Era::Legacy && is_later_round(request) {
        let message = "a server of the legacy era cannot continue a round of input";
        return Err(Fault::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// `None` stands for a complete result.
fn result_type(result: &RawValue) -> Option<Value> {
    // Where servers put it, it can be seen without another pass over a large result.
    let text = result.get();
    if text.starts_with(r#"{"resultType":"complete""#)
        || text.ends_with(r#","resultType":"complete"}"#)
    {
        return None;
    }
    member(result, &["resultType"]).map(value)
}

fn put(request: &mut Request, name: &'static str, value: Option<impl serde::Serialize>) {
    match value {
        Some(value) => request.set(name, value),
        None => request.remove(name),
    }
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::InvalidReply, message)
}
