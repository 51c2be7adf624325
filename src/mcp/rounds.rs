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

use super::exchange::McpAttempt;
use super::handlers::Context;
use super::{Era, Mcp};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::Attempt;
use crate::wire::json::{member, present, raw, split, value};
use crate::wire::mcp::MODERN;
use crate::wire::{Members, Request, excerpt};

const MAX_ROUNDS: u32 = 16;
/// A server that asks for nothing wants time. Each such round waits this much longer.
const PAUSE_STEP: Duration = Duration::from_millis(50);
const INPUT_REQUIRED: &str = "input_required";
const RESPONSES: &str = "inputResponses";
const STATE: &str = "requestState";

/// One entry of a result's `inputRequests`.
pub(crate) struct InputRequest<'a> {
    pub(crate) method: String,
    pub(crate) params: Option<&'a RawValue>,
}

/// Leads one call from round to round, whether the client's handlers answer or a proxy's host.
#[derive(Default)]
pub(crate) struct Rounds {
    done: u32,
    next_pause: Duration,
}

impl Rounds {
    /// Makes `request` the round that follows `result`, which needs input. `answer`
    /// gives one response for each input request, in order. If the server asked for nothing, this
    /// returns how long to wait before sending. After an error, `request` is unchanged.
    pub(crate) fn advance(
        &mut self,
        result: &RawValue,
        request: &mut Request,
        answer: impl FnOnce(Vec<InputRequest<'_>>) -> Result<Vec<Box<RawValue>>, Fault>,
    ) -> Result<Option<Duration>, Fault> {
        self.done += 1;
        if self.done == MAX_ROUNDS {
            let why =
                format!("the server still needs input after the limit of {MAX_ROUNDS} rounds");
            return Err(Fault::new(ErrorKind::TooLarge, why));
        }
        let members = split(result)?;
        let asked = present(&members, "inputRequests").map_or(Ok(Members::new()), split)?;
        let state = present(&members, STATE);
        if !asked.is_empty() {
            let answers =
                answer(asked.values().map(|it| input_request(it)).collect::<Result<_, _>>()?)?;
            let mut responses = Members::new();
            responses.extend(asked.into_keys().zip(answers.iter().map(Box::as_ref)));
            request.set(RESPONSES, responses);
            put(request, STATE, state);
            return Ok(None);
        }
        let unsaid = || invalid("the server asked for input, and did not say for what");
        request.set(STATE, state.ok_or_else(unsaid)?);
        request.remove(RESPONSES);
        let pause = self.next_pause;
        self.next_pause += PAUSE_STEP;
        Ok(Some(pause))
    }
}

pub(super) fn input_request(entry: &RawValue) -> Result<InputRequest<'_>, Fault> {
    let method = member(entry, &["method"]).and_then(|method| split(method).ok());
    let method = method.ok_or_else(|| invalid("the server asked for input with no method"))?;
    Ok(InputRequest { method, params: member(entry, &["params"]) })
}

impl McpAttempt<'_, '_> {
    /// The last result, and whether earlier rounds led to it, in which case it must not be cached.
    /// If another attempt follows, the request is left as that attempt must send it.
    pub(super) fn all_rounds(&mut self) -> Result<(Box<RawValue>, bool), Fault> {
        if self.metadata.version != MODERN {
            refuse_later_round(Era::Legacy, self.request)?;
            return Ok((self.one_round()?, false));
        }
        let first =
            [RESPONSES, STATE].map(|name| (name, self.request.get(name).map(RawValue::to_owned)));
        let outcome = self.until_complete().map(|result| (result, is_later_round(self.request)));
        if outcome.is_ok() || self.attempt.may_replay(self.request) {
            first.into_iter().for_each(|(name, value)| put(self.request, name, value));
        }
        outcome
    }

    fn until_complete(&mut self) -> Result<Box<RawValue>, Fault> {
        let mut rounds = Rounds::default();
        loop {
            let result = self.one_round()?;
            let Self { mcp, attempt, request, .. } = self;
            match result_type(&result) {
                Some(kind) if kind == INPUT_REQUIRED => attempt.checkpoint(),
                Some(kind)
                    if kind == "task" && mcp.uses_tasks && request.method() == "tools/call" =>
                {
                    return Ok(result);
                }
                Some(kind) if kind != "complete" => {
                    let kind = excerpt(kind.as_str().unwrap_or(&kind.to_string()).as_bytes());
                    return Err(invalid(format!("the result is of the unknown type {kind}")));
                }
                _ => return Ok(result),
            }
            // No fault of `advance` may invite another attempt: `request` is still the round that
            // has just run, and would be repeated.
            let answer = |asked: Vec<InputRequest<'_>>| mcp.run_handlers(attempt, asked);
            if let Some(pause) = rounds.advance(&result, request, answer)? {
                attempt.pause(pause)?;
            }
        }
    }
}

impl Mcp {
    pub(super) fn run_handlers(
        &self,
        attempt: &mut Attempt<'_>,
        asked: Vec<InputRequest<'_>>,
    ) -> Result<Vec<Box<RawValue>>, Fault> {
        // All are checked first, so that nobody answers a question for a call that cannot go on.
        let mut jobs = Vec::new();
        for InputRequest { method, params } in asked {
            let job = self.handlers.prepare(&method, params).map_err(|refusal| {
                let kind = match refusal.code {
                    RpcError::METHOD_NOT_FOUND => ErrorKind::Unsupported,
                    _ => ErrorKind::InvalidReply,
                };
                Fault::new(kind, format!("the server asked for input: {}", refusal.message))
            })?;
            jobs.push((method, job));
        }
        let context = Context { call: attempt.call_id(), ..Context::default() };
        let cancel = context.cancel.clone();
        let answers = attempt.run_handler(move || {
            let jobs = jobs.into_iter().take_while(|_| !context.is_cancelled());
            let answers = jobs.map(|(method, job)| {
                job(&context).map(raw).map_err(|error| {
                    let message = format!("the handler for {method} failed: {error}");
                    // Wrapped, since an `RpcError` as the source is taken for the server's reply.
                    Fault::new(ErrorKind::HandlerFailed, message).with_source(Fault::from(error))
                })
            });
            answers.collect::<Result<_, _>>()
        });
        answers.inspect_err(|_| cancel.cancel())?
    }
}

/// Whether a modern server's result asks for another round.
#[cfg(feature = "proxy")]
pub(crate) fn needs_input(result: &RawValue) -> bool {
    result_type(result).is_some_and(|kind| kind == INPUT_REQUIRED)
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
pub(super) fn result_type(result: &RawValue) -> Option<Value> {
    // Servers put this member first or last, where it is found without parsing a large result.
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
