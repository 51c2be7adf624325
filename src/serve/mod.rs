//! The server's side of MCP on a pair of streams, for hosts of either era.
//!
//! [`run`] does what every server needs: framing, limits, concurrency and cancellation. It gives
//! each request to a [`Service`] as it came. A service that answers for itself, and does not
//! relay, shapes its results with the functions of `era`.

// Each of the two services uses a part.
#![cfg_attr(not(all(feature = "lsp", feature = "proxy")), allow(dead_code))]

mod era;
mod input;
mod output;

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Receiver;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[cfg(feature = "proxy")]
pub(crate) use era::{MAY_HAVE_RUN, legacy_version, versions};
#[cfg(feature = "lsp")]
pub(crate) use era::{answer_basics, cacheable, complete, tool_error};
pub(crate) use output::Output;

use parking_lot::Mutex;

use crate::sync::{after, threads::named};
use crate::wire::json::{member, raw, split};
use crate::{CallOptions, CancelToken, Delivery, ErrorKind, RpcError, sync};
use input::Message;
use output::Reply;

const MAX_WAITING: usize = 256;

/// `E` is the error object of a reply.
pub(crate) trait Service<E: From<RpcError> = RpcError>: Sync {
    /// The most calls that run at once.
    const MAX_RUNNING: usize = 16;

    /// Runs on a thread of its own, and should end soon after `call.cancel` is cancelled.
    fn answer(&self, call: &Call) -> Result<Box<RawValue>, E>;

    /// Runs on the reading thread, in the host's order, so it must not wait for a call.
    fn observe(&self, _: Inbound<'_>) {}

    /// The error of a call for which there is no room. This too runs on the reading thread.
    fn over_limit(&self, _: &Call, why: String) -> E {
        failure(format!("not run: {why}"), Delivery::NotSent, ErrorKind::TooLarge).into()
    }

    /// Whether the host may state, in a `deadline` beside the `id`, how long it waits for a call.
    fn takes_deadlines(&self) -> bool {
        false
    }
}

/// A JSON-RPC error object as text, for a service whose errors [`RpcError`] cannot hold.
#[derive(Serialize)]
pub(crate) struct ErrorObject(pub(crate) Box<RawValue>);

impl From<RpcError> for ErrorObject {
    fn from(error: RpcError) -> Self {
        Self(raw(error))
    }
}

fn failure(message: String, delivery: Delivery, kind: ErrorKind) -> RpcError {
    let data = Some(json!({ "delivery": delivery, "kind": kind }));
    RpcError { data, ..RpcError::new(RpcError::INTERNAL_ERROR, message) }
}

/// What came from the host, apart from cancellations.
pub(crate) enum Inbound<'a> {
    /// It is about to be given to [`Service::answer`].
    Call(&'a Call),
    Notification {
        method: String,
        params: Option<Box<RawValue>>,
    },
    Response {
        id: Box<RawValue>,
        outcome: Result<Box<RawValue>, Box<RawValue>>,
    },
    /// Nothing more will come.
    End,
}

/// A request of the host's.
pub(crate) struct Call {
    pub(crate) id: Box<RawValue>,
    /// The `_meta` of the parameters.
    pub(crate) meta: Value,
    pub(crate) method: String,
    pub(crate) params: Option<Box<RawValue>>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) cancel: CancelToken,
}

impl Call {
    /// For work that ends with the call.
    pub(crate) fn options(&self) -> CallOptions {
        let mut options = CallOptions::new().cancel_token(&self.cancel);
        if let Some(deadline) = self.deadline {
            options = options.timeout(deadline.saturating_duration_since(Instant::now()));
        }
        options
    }

    pub(crate) fn params_value(&self) -> Value {
        value_of(self.params.as_deref())
    }
}

fn instant_of(unix_millis: u64) -> Instant {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    after(Instant::now(), Duration::from_millis(unix_millis).saturating_sub(now))
}

fn value_of(json: Option<&RawValue>) -> Value {
    json.and_then(|json| split(json).ok()).unwrap_or_default()
}

/// Read alone, since the other parameters may be large, or hold what a [`Value`] cannot.
fn meta_of(params: Option<&RawValue>) -> Value {
    value_of(params.and_then(|params| member(params, &["_meta"])))
}

struct Job<'a, W: Write> {
    call: Call,
    reply: Arc<Reply<'a, W>>,
}

/// The calls that wait or run, by id.
#[derive(Default)]
struct Calls(Mutex<HashMap<Value, CancelToken>>);

impl Calls {
    fn cancel(&self, id: Option<&Value>) {
        let calls = self.0.lock().clone();
        let meant = calls.iter().filter(|(key, _)| id.is_none_or(|id| id == *key));
        meant.for_each(|(_, token)| token.cancel());
    }
}

/// Serves until `input` ends and all is answered, or until a stream fails.
pub(crate) fn run<W: Write + Send>(
    service: &impl Service,
    input: impl BufRead,
    output: W,
    max_message_size: usize,
) -> io::Result<()> {
    run_on(service, input, &Output::new(output), max_message_size)
}

/// Like [`run`], for a service that also writes to `output` itself.
pub(crate) fn run_on<E: Serialize + From<RpcError>, S: Service<E>, W: Write + Send>(
    service: &S,
    mut input: impl BufRead,
    output: &Output<W>,
    max_message_size: usize,
) -> io::Result<()> {
    let calls = Calls::default();
    let (queue, jobs) = crossbeam_channel::bounded(S::MAX_RUNNING + MAX_WAITING);
    thread::scope(|scope| {
        // Moved here, so that the workers end when the input does.
        let queue = queue;
        let mut workers = 0;
        let mut read = || -> io::Result<()> {
            while let Some(line) = input::read(&mut input, max_message_size)? {
                let reply = Arc::new(Reply::new(output, line.is_batch));
                for message in line.messages {
                    if let Some(job) = admit(service, message, &reply, &calls) {
                        service.observe(Inbound::Call(&job.call));
                        // There is room, since `admit` counts the calls.
                        let _ = queue.try_send(job);
                    }
                    if workers < S::MAX_RUNNING.min(calls.0.lock().len()) {
                        named("serve")
                            .spawn_scoped(scope, || work(service, &jobs, &calls, output))?;
                        workers += 1;
                    }
                }
                drop(reply);
                output.check()?;
            }
            Ok(())
        };
        let ended = read().inspect_err(|_| calls.cancel(None));
        service.observe(Inbound::End);
        ended
    })?;
    output.check()
}

fn admit<'a, E: Serialize + From<RpcError>, S: Service<E>, W: Write>(
    service: &S,
    message: Message,
    reply: &Arc<Reply<'a, W>>,
    calls: &Calls,
) -> Option<Job<'a, W>> {
    let (id, refusal) = match message {
        Message::Request { id, method, params, deadline } => {
            let (key, meta) = (value_of(Some(&id)), meta_of(params.as_deref()));
            let deadline = deadline.filter(|_| service.takes_deadlines()).map(instant_of);
            let call = Call { id, meta, method, params, deadline, cancel: CancelToken::new() };
            let mut open = calls.0.lock();
            let (is_taken, count) = (open.contains_key(&key), open.len());
            if !is_taken && count < S::MAX_RUNNING + MAX_WAITING {
                open.insert(key, call.cancel.clone());
                return Some(Job { call, reply: reply.clone() });
            }
            drop(open);
            let refusal = match is_taken {
                true => RpcError::new(input::INVALID_REQUEST, "this id is already in use").into(),
                false => {
                    service.over_limit(&call, format!("over the limit of {count} open requests"))
                }
            };
            (Some(call.id), refusal)
        }
        Message::Notification { method, params } => {
            if method == "notifications/cancelled" {
                calls.cancel(Some(&value_of(params.as_deref())["requestId"]));
            } else {
                service.observe(Inbound::Notification { method, params });
            }
            return None;
        }
        Message::Response { id, outcome } => {
            service.observe(Inbound::Response { id, outcome });
            return None;
        }
        Message::Invalid { id, error } => (id, error.into()),
    };
    reply.add(id.as_deref(), Err(refusal));
    None
}

fn work<E: Serialize + From<RpcError>, W: Write>(
    service: &impl Service<E>,
    jobs: &Receiver<Job<'_, W>>,
    calls: &Calls,
    output: &Output<W>,
) {
    for Job { call, reply } in jobs {
        let answer = (!call.cancel.is_cancelled()).then(|| {
            sync::contain(|| service.answer(&call)).unwrap_or_else(|panic| {
                let why = format!("it panicked: {panic}");
                Err(failure(why, Delivery::Unknown, ErrorKind::Panicked).into())
            })
        });
        // First, since the host may use the id again as soon as it has the answer.
        calls.0.lock().remove(&value_of(Some(&call.id)));
        if let Some(answer) = answer.filter(|_| !call.cancel.is_cancelled()) {
            reply.add(Some(&call.id), answer);
        }
        drop(reply);
        if output.check().is_err() {
            calls.cancel(None);
        }
    }
}
