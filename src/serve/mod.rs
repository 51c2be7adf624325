//! The server's side of MCP on a pair of streams, for hosts of either era.
//!
//! [`run`] does what every server needs: framing, limits, concurrency and cancellation. It gives
//! each request to a [`Service`] as it came. A service that answers for itself, and does not
//! relay, shapes its results with the functions of `era`.

// Each of the two services uses a part.
#![cfg_attr(not(all(feature = "lsp", feature = "proxy")), allow(dead_code))]

mod backlog;
mod era;
mod input;
mod output;
mod oversize;

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[cfg(feature = "proxy")]
pub(crate) use era::{MAY_HAVE_RUN, legacy_version, versions};
#[cfg(feature = "lsp")]
pub(crate) use era::{answer_basics, cacheable, complete, tool_error};
pub(crate) use {input::Outcome, output::Output};

use crate::error::Fault;
use crate::sync::threads::named;
use crate::wire::json::{raw, split};
use crate::{CallOptions, CancelToken, Delivery, ErrorKind, RpcError, sync};
use input::Message;
use output::Reply;

/// The most calls that run or wait.
pub(crate) const MAX_OPEN: usize = 512;
/// Once the open calls' parameters have this size, a large request waits, and so does the reading.
const MAX_OPEN_BYTES: usize = 32 << 20;
/// How long after the last large request was let in the next may still wait. The open calls may
/// need an answer or a cancellation that lies unread behind it.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(10);
/// All open calls of this size together are no larger than that.
const SMALL: usize = MAX_OPEN_BYTES / MAX_OPEN;

pub(crate) type Answer = Result<Box<RawValue>, ErrorObject>;

/// All but `answer` run on the reading thread, in the host's order, so they must not wait for a call.
pub(crate) trait Service: Sync {
    /// The most calls that run at once. Fewer than [`MAX_OPEN`] suits only a service whose calls
    /// all have the same time, since a call that waits for a thread cannot end at its deadline.
    const MAX_RUNNING: usize = MAX_OPEN;

    /// The time for a call that states no deadline.
    fn timeout(&self) -> Duration;

    /// Runs on a thread of its own, and should end soon after `call.cancel` is cancelled.
    fn answer(&self, call: &Call) -> Answer;

    /// The error of a call that is not run.
    fn refuse(&self, _: &Call, fault: Fault) -> ErrorObject {
        failure(format!("not run: {fault}"), Delivery::NotSent, fault.kind())
    }

    /// Whether the host may state, in a `deadline` beside the `id`, how long it waits for a call,
    /// and may send [`Extras`].
    fn takes_deadlines(&self) -> bool {
        false
    }

    fn before_call(&self, _: &Call) {}
    /// Cancellations do not come here.
    fn on_notification(&self, _method: String, _params: Option<Box<RawValue>>) {}
    fn on_response(&self, _id: &RawValue, _: Outcome) {}
    fn on_end_of_input(&self) {}
}

/// A JSON-RPC error object as text, since an [`RpcError`] cannot hold every server's error.
#[derive(Serialize)]
pub(crate) struct ErrorObject(pub(crate) Box<RawValue>);

impl From<RpcError> for ErrorObject {
    fn from(error: RpcError) -> Self {
        Self(raw(error))
    }
}

fn failure(message: String, delivery: Delivery, kind: ErrorKind) -> ErrorObject {
    let data = Some(json!({ "delivery": delivery, "kind": kind }));
    RpcError { data, ..RpcError::new(RpcError::INTERNAL_ERROR, message) }.into()
}

/// What a client of this crate's says beside a request. By sending any, it asks for the outcome of
/// a call that it has cancelled, and to be told of a server's replacement.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extras {
    /// The only server that the call may reach.
    pub(crate) epoch: Option<u64>,
}

/// A request of the host's.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) id: Box<RawValue>,
    /// The `_meta` of the parameters.
    pub(crate) meta: Value,
    pub(crate) method: String,
    pub(crate) params: Option<Box<RawValue>>,
    /// Whether it was over the limit, so that its parameters were not read.
    pub(crate) is_oversize: bool,
    /// When it was read, which is when its time began to count.
    pub(crate) received: Instant,
    pub(crate) deadline: Option<Instant>,
    pub(crate) extras: Option<Extras>,
    /// Set by a service that will answer this cancelled call by itself.
    pub(crate) is_deferred: Arc<AtomicBool>,
    pub(crate) cancel: CancelToken,
}

impl Call {
    /// For work that ends with the call.
    pub(crate) fn options(&self) -> CallOptions {
        let mut options = CallOptions::new().cancel_token(&self.cancel);
        if let Some(deadline) = self.deadline {
            options = options.timeout(deadline.saturating_duration_since(self.received));
        }
        options.began = Some(self.received);
        options
    }

    /// When the call ends, if it has `timeout` unless it states otherwise.
    pub(crate) fn ends_at(&self, timeout: Duration) -> Instant {
        self.deadline.unwrap_or(sync::after(self.received, timeout))
    }

    fn size(&self) -> usize {
        self.id.get().len()
            + self.method.len()
            + self.params.as_ref().map_or(0, |it| it.get().len())
    }

    pub(crate) fn params_value(&self) -> Value {
        value_of(self.params.as_deref())
    }
}

fn value_of(json: Option<&RawValue>) -> Value {
    json.and_then(|json| split(json).ok()).unwrap_or_default()
}

/// One host's connection.
struct Server<'a, 'b, S> {
    service: &'a S,
    output: &'a Output<'b>,
    /// The calls that wait or run, by id.
    open: Mutex<HashMap<Value, OpenCall>>,
    call_ended: Condvar,
    /// How many calls want a thread. That includes those whose answer the host has yet to take.
    busy: AtomicUsize,
}

struct OpenCall {
    cancel: CancelToken,
    size: usize,
    since: Instant,
}

/// Serves until `input` ends and all is answered, or until a stream fails.
pub(crate) fn run<S: Service>(
    service: &S,
    mut input: impl BufRead,
    output: &Output<'_>,
    max_message_size: usize,
) -> io::Result<()> {
    let server = Server {
        service,
        output,
        open: Mutex::default(),
        call_ended: Condvar::new(),
        busy: 0.into(),
    };
    let (queue, jobs) = crossbeam_channel::unbounded();
    let work = || jobs.iter().for_each(|(call, reply)| server.answer(call, reply));
    thread::scope(|scope| {
        // Moved here, so that the workers end when the input does.
        let (queue, mut workers) = (queue, 0);
        let mut read = || -> io::Result<()> {
            while let Some(line) = input::read(&mut input, max_message_size)? {
                let reply = Arc::new(Reply::new(output, line.is_batch));
                for call in line.messages.into_iter().filter_map(|it| server.admit(it, &reply)) {
                    service.before_call(&call);
                    let busy = server.busy.fetch_add(1, Relaxed) + 1;
                    // `admit` bounds this queue.
                    _ = queue.send((call, reply.clone()));
                    if workers < S::MAX_RUNNING.min(busy) {
                        named("serve").spawn_scoped(scope, work)?;
                        workers += 1;
                    }
                }
                drop(reply);
                output.check()?;
            }
            Ok(())
        };
        let ended = read().inspect_err(|_| server.cancel_all());
        service.on_end_of_input();
        ended
    })?;
    output.check()
}

impl<S: Service> Server<'_, '_, S> {
    /// Returns a call that is to run, and deals with any other message.
    fn admit(&self, message: Message, reply: &Reply<'_, '_>) -> Option<Call> {
        match message {
            Message::Request(mut call) => {
                if !self.service.takes_deadlines() {
                    (call.deadline, call.extras) = (None, None);
                }
                match self.open_call(&call) {
                    Ok(()) => return Some(call),
                    Err(error) => reply.add(Some(&call.id), Err(error)),
                }
            }
            Message::Oversize { call, why } => {
                let refuse = || self.service.refuse(&call, Fault::new(ErrorKind::TooLarge, why));
                let error = self.check_id(&call).err().unwrap_or_else(refuse);
                reply.add(Some(&call.id), Err(error));
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let id = &value_of(params.as_deref())["requestId"];
                let token = self.open.lock().get(id).map(|call| call.cancel.clone());
                token.inspect(|token| token.cancel());
            }
            Message::Notification { method, params } => {
                self.service.on_notification(method, params)
            }
            Message::Response { id, outcome } => self.service.on_response(&id, outcome),
            Message::Invalid { id, error } => reply.add(id.as_deref(), Err(error.into())),
        }
        None
    }

    /// A verdict under the id of an open call would pass for that call's.
    fn check_id(&self, call: &Call) -> Result<(), ErrorObject> {
        if self.open.lock().contains_key(&value_of(Some(&call.id))) {
            return Err(RpcError::new(input::INVALID_REQUEST, "this id is already in use").into());
        }
        Ok(())
    }

    fn open_call(&self, call: &Call) -> Result<(), ErrorObject> {
        self.check_id(call)?;
        let (size, mut open) = (call.size(), self.open.lock());
        let last_large = open.values().filter(|it| it.size > SMALL).map(|it| it.since).max();
        let deadline = sync::after(last_large.unwrap_or(call.received), LONGEST_WAIT_FOR_ROOM)
            .min(call.ends_at(self.service.timeout()));
        let is_full = |open: &mut HashMap<_, OpenCall>| {
            size > SMALL && open.values().map(|it| it.size).sum::<usize>() >= MAX_OPEN_BYTES
        };
        let fault = if open.len() >= MAX_OPEN {
            Fault::new(ErrorKind::TooLarge, format!("over the limit of {MAX_OPEN} open requests"))
        } else if self.call_ended.wait_while_until(&mut open, is_full, deadline).timed_out() {
            Fault::new(ErrorKind::Timeout, "timed out behind other large requests")
        } else {
            let opened = OpenCall { cancel: call.cancel.clone(), size, since: Instant::now() };
            open.insert(value_of(Some(&call.id)), opened);
            return Ok(());
        };
        drop(open);
        Err(self.service.refuse(call, fault))
    }

    fn answer(&self, mut call: Call, reply: Arc<Reply<'_, '_>>) {
        let answer = if call.cancel.is_cancelled() {
            // Even if nobody takes this answer, the service may log the failure.
            Err(self.service.refuse(&call, Fault::new(ErrorKind::Cancelled, "cancelled")))
        } else {
            sync::contain(|| self.service.answer(&call)).unwrap_or_else(|panic| {
                Err(failure(
                    format!("it panicked: {panic}"),
                    Delivery::Unknown,
                    ErrorKind::Panicked,
                ))
            })
        };
        // First, since the host may use the id again as soon as it has the answer.
        self.open.lock().remove(&value_of(Some(&call.id)));
        self.call_ended.notify_one();
        // Freed before any wait for the host.
        (call.params, call.meta) = (None, Value::Null);
        if !call.cancel.is_cancelled() || (call.extras.is_some() && !call.is_deferred.load(Relaxed))
        {
            reply.add(Some(&call.id), answer);
        }
        drop(reply);
        if call.cancel.is_cancelled() {
            // It waits for the host as an answer would, or such calls could fill the backlog.
            self.output.flush();
        }
        if self.output.check().is_err() {
            self.cancel_all();
        }
        self.busy.fetch_sub(1, Relaxed);
    }

    fn cancel_all(&self) {
        let open: Vec<_> = self.open.lock().values().map(|call| call.cancel.clone()).collect();
        open.iter().for_each(CancelToken::cancel);
    }
}
