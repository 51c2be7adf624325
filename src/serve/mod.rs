//! The server's side of MCP on a pair of streams, for hosts of either era.
//!
//! [`run`] does what every server needs: framing, limits, concurrency and cancellation. It gives
//! each request to a [`Service`] as it came. A service that answers for itself, and does not
//! relay, shapes its results with the functions of `era`.

mod era;
mod input;
mod output;

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::thread;

use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use era::{answer_basics, cacheable, complete, tool_error};

use crate::{CancelToken, RpcError, sync};
use input::Message;
use output::{Output, Reply};

const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;

pub(crate) trait Service: Sync {
    /// Runs on a thread of its own, and should end soon after `call.cancel` is cancelled.
    fn answer(&self, call: &Call) -> Result<Box<RawValue>, RpcError>;
}

/// A request of the host's.
pub(crate) struct Call {
    pub(crate) method: String,
    pub(crate) params: Option<Box<RawValue>>,
    pub(crate) cancel: CancelToken,
}

impl Call {
    pub(crate) fn params_value(&self) -> Value {
        value_of(self.params.as_deref())
    }
}

fn value_of(json: Option<&RawValue>) -> Value {
    json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

struct Job<'a, W: Write> {
    id: Box<RawValue>,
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
    mut input: impl BufRead,
    output: W,
    max_message_size: usize,
) -> io::Result<()> {
    let (output, calls) = (Output::new(output), Calls::default());
    let (queue, jobs) = crossbeam_channel::bounded(MAX_RUNNING + MAX_WAITING);
    thread::scope(|scope| {
        // Dropped as this closure ends, which lets the workers go.
        let queue = queue;
        let mut workers = 0;
        let mut read = || -> io::Result<()> {
            while let Some(line) = input::read(&mut input, max_message_size)? {
                let reply = Arc::new(Reply::new(&output, line.is_batch));
                for message in line.messages {
                    if let Some(job) = admit(message, &reply, &calls) {
                        // There is room, since `admit` counts the calls.
                        let _ = queue.try_send(job);
                    }
                    if workers < MAX_RUNNING.min(calls.0.lock().len()) {
                        let worker = thread::Builder::new().name("steadfast-serve".to_owned());
                        worker.spawn_scoped(scope, || work(service, &jobs, &calls, &output))?;
                        workers += 1;
                    }
                }
                drop(reply);
                output.check()?;
            }
            Ok(())
        };
        read().inspect_err(|_| calls.cancel(None))
    })?;
    output.check()
}

fn admit<'a, W: Write>(
    message: Message,
    reply: &Arc<Reply<'a, W>>,
    calls: &Calls,
) -> Option<Job<'a, W>> {
    let (id, refusal) = match message {
        Message::Request { id, method, params } => {
            let (key, mut open) = (value_of(Some(&id)), calls.0.lock());
            if open.contains_key(&key) {
                (Some(id), RpcError::new(input::INVALID_REQUEST, "this id is already in use"))
            } else if open.len() >= MAX_RUNNING + MAX_WAITING {
                let why = format!("not run: over the limit of {} open requests", open.len());
                let data = Some(serde_json::json!({ "delivery": crate::Delivery::NotSent }));
                (Some(id), RpcError { data, ..RpcError::new(RpcError::INTERNAL_ERROR, why) })
            } else {
                let cancel = open.entry(key).or_default().clone();
                return Some(Job {
                    id,
                    call: Call { method, params, cancel },
                    reply: reply.clone(),
                });
            }
        }
        Message::Notification { method, params } => {
            if method == "notifications/cancelled" {
                calls.cancel(Some(&value_of(params.as_deref())["requestId"]));
            }
            return None;
        }
        Message::Response => return None,
        Message::Invalid { id, error } => (id, error),
    };
    reply.add(id.as_deref(), Err(refusal));
    None
}

fn work<W: Write>(
    service: &impl Service,
    jobs: &Receiver<Job<'_, W>>,
    calls: &Calls,
    output: &Output<W>,
) {
    for Job { id, call, reply } in jobs {
        let answer = (!call.cancel.is_cancelled()).then(|| {
            sync::contain(|| service.answer(&call)).unwrap_or_else(|panic| {
                Err(RpcError::new(RpcError::INTERNAL_ERROR, format!("it panicked: {panic}")))
            })
        });
        // First, since the host may use the id again as soon as it has the answer.
        calls.0.lock().remove(&value_of(Some(&id)));
        if let Some(answer) = answer.filter(|_| !call.cancel.is_cancelled()) {
            reply.add(Some(&id), answer);
        }
        drop(reply);
        if output.check().is_err() {
            calls.cancel(None);
        }
    }
}
