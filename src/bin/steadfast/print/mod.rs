//! All output. Results go to stdout and the rest to stderr, and a closed stream is no panic.

pub mod content;
pub mod escape;
pub mod listing;
pub mod status_line;
pub mod stderr;

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::json::{self, Object};
pub use crate::platform::stdout_is_closed;
use crate::status::{Failure, Status};

static STDERR_IS_JSON: AtomicBool = AtomicBool::new(false);

/// Writes and flushes `text` in one piece.
pub fn stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let screen = status_line::erase();
    // Only a terminal needs the status line kept away. A slow pipe must not hold up messages.
    let _screen = stdout.is_terminal().then_some(screen);
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// Prints a command's result. A reader that leaves early, such as `head`, is no failure.
pub fn result(text: &str) -> Result<(), Failure> {
    match stdout(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::new(
            Status::Failed,
            format!("the server answered, but its result cannot be written: {error}"),
        )),
        _ => Ok(()),
    }
}

/// Prints a server's result as it wrote it, or in the form that `plain` gives it. That text is
/// exact for a file or a pipe, and made harmless for a terminal.
pub fn reply(
    reply: &RawValue,
    as_json: bool,
    plain: impl FnOnce(&Object<'_>) -> Option<String>,
) -> Result<(), Failure> {
    if as_json {
        return result(&json::line(reply.get()));
    }
    match Object::of(reply).as_ref().and_then(plain) {
        Some(text) if io::stdout().is_terminal() => result(&content::ended(escape::lines(&text))),
        Some(text) => result(&text),
        None => {
            // It is printed all the same, since asking again might repeat an effect.
            result(&json::line(reply.get()))?;
            let message = "the server answered, but not in the shape that MCP promises";
            Err(Failure::new(Status::Failed, message))
        }
    }
}

/// Makes messages events too, so that every line of stderr is a JSON object.
pub fn messages_as_events() {
    STDERR_IS_JSON.store(true, Relaxed);
}

/// Tells the user about an error, or about something that the output leaves out.
pub fn message(text: &str) {
    stderr(&message_line(text));
}

fn message_line(text: &str) -> String {
    if STDERR_IS_JSON.load(Relaxed) {
        json::line(&serde_json::json!({ "event": "message", "text": text }).to_string())
    } else {
        format!("steadfast: {}\n", escape::lines(text))
    }
}

impl Failure {
    pub fn report(self) -> Status {
        message(&self.message);
        self.status
    }
}

pub fn event(event: &impl Serialize) {
    if let Ok(event) = serde_json::to_string(event) {
        stderr(&json::line(&event));
    }
}

pub fn stderr(text: &str) {
    let _screen = status_line::erase();
    stderr::write(text);
}
