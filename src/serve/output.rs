//! Writes whole lines to the host, from any thread.

use std::io::{self, Write};
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Answer;
use crate::wire::encode;
use crate::wire::json::raw;

/// A host that stops reading holds up the writers, and through them the reading of its requests.
pub(crate) struct Output<'a> {
    stream: Mutex<Box<dyn Write + Send + 'a>>,
    failure: OnceLock<io::Error>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(stream: impl Write + Send + 'a) -> Self {
        Self { stream: Mutex::new(Box::new(stream)), failure: OnceLock::new() }
    }

    /// Sends a request to the host, or without an id a notification.
    pub(crate) fn call(&self, id: Option<u64>, method: &str, params: Option<&RawValue>) {
        self.send(encode::call(id, method, params));
    }

    pub(crate) fn send(&self, message: impl Serialize) {
        let mut line = String::from(Box::<str>::from(raw(message)));
        // In valid JSON a line break is only white space, as in a result that came over HTTP.
        if memchr::memchr2(b'\n', b'\r', line.as_bytes()).is_some() {
            line = line.replace(['\n', '\r'], " ");
        }
        line.push('\n');
        let mut stream = self.stream.lock();
        if self.failure.get().is_none()
            && let Err(error) = stream.write_all(line.as_bytes()).and_then(|()| stream.flush())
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

/// The answers to one line of the host's. A batch is sent when its last call drops this.
pub(super) struct Reply<'a, 'b> {
    output: &'a Output<'b>,
    /// `None` if the line was no batch, so that its one answer need not wait.
    batch: Option<Mutex<Vec<Box<RawValue>>>>,
}

impl<'a, 'b> Reply<'a, 'b> {
    pub(super) fn new(output: &'a Output<'b>, is_batch: bool) -> Self {
        Self { output, batch: is_batch.then(Mutex::default) }
    }

    pub(super) fn add(&self, id: Option<&RawValue>, answer: Answer) {
        let message = encode::response(id.unwrap_or(RawValue::NULL), answer.as_deref());
        match &self.batch {
            Some(batch) => batch.lock().push(raw(message)),
            None => self.output.send(message),
        }
    }
}

impl Drop for Reply<'_, '_> {
    fn drop(&mut self) {
        if let Some(batch) = self.batch.as_ref().map(Mutex::lock).filter(|it| !it.is_empty()) {
            self.output.send(&*batch);
        }
    }
}
