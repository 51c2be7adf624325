//! The server's stdout, stderr and exit: passed on in order, with gaps filled by `process/read`.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::sequence::{MAX_HELD, ProcessEvent, Sequence};
use crate::transport::{Decoder, Fault, Inbox};

/// A lost last event leaves no visible gap, so after this much silence we ask the executor.
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// The wait for a missing event that the executor no longer retains, in case it was only reordered.
const REORDER_WAIT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Chunk {
    seq: u64,
    stream: String,
    #[serde(deserialize_with = "from_base64")]
    chunk: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ending {
    seq: u64,
    exit_code: Option<i32>,
}

/// The result of `process/read`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Retained {
    chunks: Vec<Chunk>,
    exited: bool,
    exit_code: Option<i32>,
    failure: Option<String>,
}

fn from_base64<'de, D: Deserializer<'de>>(text: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(<&str>::deserialize(text)?).map_err(de::Error::custom)
}

pub(super) struct Output {
    inbox: Inbox,
    /// Held while stdout is decoded, and so during `Protocol::receive`, which must not block. That
    /// keeps messages in order, since both the reader and the gap filler pass them on.
    state: Mutex<OutputState>,
    changed: Condvar,
}

#[derive(Default)]
struct OutputState {
    sequence: Sequence,
    /// `None` once the stream has been given up, since what follows a hole must not be decoded.
    stdout: Option<Decoder>,
    exited: bool,
    exit_code: Option<i32>,
    /// Nothing more will come: all has been passed on, or the executor is gone.
    over: bool,
    /// Whether notifications may have been missed, so that the executor is to be asked at once.
    is_behind: bool,
}

impl Output {
    pub(super) fn new(inbox: &Inbox) -> Self {
        let state = OutputState { stdout: Some(inbox.decoder()), ..OutputState::default() };
        Self { inbox: inbox.clone(), state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Takes a notification about the server.
    pub(super) fn notice(&self, method: &str, params: &Value) -> serde_json::Result<()> {
        let state = &mut *self.state.lock();
        match method {
            "process/output" => self.take_chunk(state, Chunk::deserialize(params)?),
            "process/exited" => {
                let Ending { seq, exit_code } = Ending::deserialize(params)?;
                self.take_exit(state, exit_code);
                self.take(state, seq, ProcessEvent::Exited);
            }
            "process/closed" => {
                self.take(state, Ending::deserialize(params)?.seq, ProcessEvent::Closed)
            }
            _ => {}
        }
        Ok(())
    }

    #[cfg(feature = "websocket")]
    pub(super) fn catch_up(&self) {
        self.state.lock().is_behind = true;
        self.changed.notify_all();
    }

    pub(super) fn has_exited(&self) -> bool {
        self.state.lock().exited
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.state.lock().exit_code
    }

    /// Waits until the server has exited and all of its output is in.
    pub(super) fn await_end(&self, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_until(&mut state, |state| !state.over, deadline);
        state.over
    }

    pub(super) fn end(&self) {
        self.state.lock().over = true;
        self.changed.notify_all();
    }

    /// Ends the stream. Stderr from behind a gap is still worth showing.
    pub(super) fn finish(&self) {
        self.give_up(&mut self.state.lock());
    }

    /// Fetches what notifications did not bring, until the end. `read` is `process/read` after a
    /// number. This needs a thread of its own, since the reading thread must receive that answer.
    pub(super) fn fill_gaps(&self, read: impl Fn(u64) -> Result<Value, String>) {
        while let Some((passed, gap)) = self.await_gap_or_silence() {
            // One chunk early, to see whether the executor still retains all that came after it.
            let retained = read(passed.saturating_sub(gap.into())).and_then(|result| {
                Retained::deserialize(&result)
                    .map_err(|error| format!("the executor's answer is malformed: {error}"))
            });

            let mut state = self.state.lock();
            let why = retained.map(|retained| self.take_retained(&mut state, retained)).err();
            let stuck =
                |state: &mut OutputState| gap && !state.over && state.sequence.passed() == passed;
            self.changed.wait_while_for(&mut state, stuck, REORDER_WAIT);
            if stuck(&mut state) {
                let why = why.as_deref().unwrap_or("the executor no longer has it");
                return self.lose(&mut state, why);
            }
        }
    }

    /// Waits for a gap or a silence. Returns how far the stream has got, and whether it is a gap.
    fn await_gap_or_silence(&self) -> Option<(u64, bool)> {
        let mut state = self.state.lock();
        loop {
            let passed = state.sequence.passed();
            let is_in_order = |state: &mut OutputState| {
                !state.over && !state.is_behind && !state.sequence.has_gap()
            };
            self.changed.wait_while_for(&mut state, is_in_order, MAX_SILENCE);
            if state.over || state.stdout.is_none() {
                return None;
            }
            if std::mem::take(&mut state.is_behind)
                || state.sequence.has_gap()
                || state.sequence.passed() == passed
            {
                return Some((state.sequence.passed(), state.sequence.has_gap()));
            }
        }
    }

    fn take_retained(&self, state: &mut OutputState, retained: Retained) {
        let Retained { chunks, exited, exit_code, failure } = retained;
        let oldest = chunks.first().map(|chunk| chunk.seq);
        let newest = chunks.last().map_or(0, |chunk| chunk.seq);
        chunks.into_iter().for_each(|chunk| self.take_chunk(state, chunk));
        if let Some(failure) = failure {
            self.inbox.fail_connection(Fault::lost(format!("the executor failed: {failure}")));
        }
        if exited {
            self.take_exit(state, exit_code);
            // The exit has a number but no chunk. Chunks are evicted oldest first, so a hole
            // between two retained ones is the exit, and hides no output.
            let hole = state.sequence.passed() + 1;
            if oldest.is_some_and(|oldest| oldest < hole) && hole < newest {
                self.take(state, hole, ProcessEvent::Exited);
            }
        }
    }

    fn take_chunk(&self, state: &mut OutputState, Chunk { seq, stream, chunk }: Chunk) {
        let event = if stream == "stderr" {
            ProcessEvent::Stderr(chunk)
        } else {
            ProcessEvent::Stdout(chunk)
        };
        self.take(state, seq, event);
    }

    /// Reports the exit even ahead of missing output, since replies are taken until the link closes.
    fn take_exit(&self, state: &mut OutputState, exit_code: Option<i32>) {
        (state.exited, state.exit_code) = (true, state.exit_code.or(exit_code));
        self.inbox.fail_connection(Fault::lost("the server exited"));
    }

    fn take(&self, state: &mut OutputState, seq: u64, event: ProcessEvent) {
        let had_gap = state.sequence.has_gap();
        state.sequence.insert(seq, event);
        while let Some(event) = state.sequence.pop() {
            match event {
                ProcessEvent::Stdout(bytes) => {
                    state.stdout.iter_mut().for_each(|out| out.feed(&bytes))
                }
                ProcessEvent::Stderr(bytes) => self.inbox.stderr(&bytes),
                ProcessEvent::Exited => {}
                ProcessEvent::Closed => {
                    state.over = true;
                    self.inbox.fail_connection(Fault::lost("the server exited"));
                }
            }
        }
        if state.sequence.is_overfull() {
            self.lose(state, &format!("over {} MiB came after it", MAX_HELD >> 20));
        }
        if had_gap || state.sequence.has_gap() || state.over {
            self.changed.notify_all();
        }
    }

    fn lose(&self, state: &mut OutputState, why: &str) {
        let seq = state.sequence.passed() + 1;
        let message = format!("the server's output has a gap at chunk {seq}: {why}");
        self.inbox.fail_connection(Fault::lost(message));
        self.give_up(state);
    }

    fn give_up(&self, state: &mut OutputState) {
        (state.stdout, state.over) = (None, true);
        self.changed.notify_all();
        for event in state.sequence.take_held() {
            if let ProcessEvent::Stderr(bytes) = event {
                self.inbox.stderr(&bytes);
            }
        }
    }
}
