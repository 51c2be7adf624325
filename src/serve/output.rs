//! Writes whole lines to the host, from any thread.

use std::io::{self, Write};
use std::mem;
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Answer;
use super::backlog::Backlog;
use crate::wire::encode;
use crate::wire::json::raw;

type Stream<'a> = Box<dyn Write + Send + 'a>;

/// Lines are queued without waiting, and written by whoever flushes next. A host that stops reading
/// holds up those who flush, so each thread adds only so much to the backlog.
pub(crate) struct Output<'a> {
    stream: Mutex<Stream<'a>>,
    backlog: Mutex<Backlog>,
    failure: OnceLock<io::Error>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(stream: impl Write + Send + 'a) -> Self {
        let (backlog, failure) = Default::default();
        Self { stream: Mutex::new(Box::new(stream)), backlog, failure }
    }

    /// Queues a request to the host, or without an id a notification.
    pub(crate) fn queue_call(&self, id: Option<u64>, method: &str, params: Option<&RawValue>) {
        self.queue(encode::call(id, method, params));
    }

    pub(crate) fn queue_answer(&self, id: &RawValue, answer: &Answer) {
        self.queue(encode::response(id, answer.as_deref()));
    }

    pub(crate) fn queue(&self, message: impl Serialize) {
        let line = encoded(message, b'\n');
        self.backlog.lock().push(line);
    }

    /// Waits until the host has taken all that is queued.
    pub(crate) fn flush(&self) {
        self.write(&mut self.stream.lock(), &[]);
    }

    /// Queues and flushes. The line bypasses the backlog if nobody else is writing.
    fn send(&self, line: Vec<u8>) {
        if let Some(mut stream) = self.stream.try_lock() {
            return self.write(&mut stream, &line);
        }
        self.backlog.lock().push(line);
        self.flush();
    }

    fn write(&self, stream: &mut Stream<'_>, last: &[u8]) {
        let backlog = mem::take(&mut *self.backlog.lock());
        if self.failure.get().is_none()
            && let Err(error) = (backlog.write_to(stream))
                .and_then(|()| stream.write_all(last))
                .and_then(|()| stream.flush())
        {
            self.failure.get_or_init(|| error);
        }
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}

fn encoded(message: impl Serialize, end: impl Into<Option<u8>>) -> Vec<u8> {
    let mut json = String::from(Box::<str>::from(raw(message)));
    // In valid JSON a line break is only white space, as in a result that came over HTTP.
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
        json = json.replace(['\n', '\r'], " ");
    }
    let mut bytes = json.into_bytes();
    bytes.reserve_exact(1);
    bytes.extend(end.into());
    bytes
}

/// The answers to one line of the host's. A batch is sent when its last call drops this.
pub(super) struct Reply<'a, 'b> {
    output: &'a Output<'b>,
    /// `None` if the line was no batch, so that its one answer need not wait.
    batch: Option<Mutex<Backlog>>,
}

impl<'a, 'b> Reply<'a, 'b> {
    pub(super) fn new(output: &'a Output<'b>, is_batch: bool) -> Self {
        Self { output, batch: is_batch.then(Mutex::default) }
    }

    pub(super) fn add(&self, id: Option<&RawValue>, answer: Answer) {
        let message = encode::response(id.unwrap_or(RawValue::NULL), answer.as_deref());
        let bytes = encoded(message, self.batch.is_none().then_some(b'\n'));
        // Freed before any wait for the host.
        drop(answer);
        let Some(mut batch) = self.batch.as_ref().map(Mutex::lock) else {
            return self.output.send(bytes);
        };
        let separator = if batch.is_empty() { b'[' } else { b',' };
        batch.push(vec![separator]);
        batch.push(bytes);
    }
}

impl Drop for Reply<'_, '_> {
    fn drop(&mut self) {
        if let Some(mut batch) =
            self.batch.take().map(Mutex::into_inner).filter(|it| !it.is_empty())
        {
            batch.push(b"]\n".into());
            self.output.backlog.lock().append(batch);
            self.output.flush();
        }
    }
}
