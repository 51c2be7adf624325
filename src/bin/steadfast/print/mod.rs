//! All output. Results go to stdout and the rest to stderr, and a closed stream is no panic.

pub mod content;
pub mod escape;
pub mod listing;
pub mod status_line;
pub mod stderr;
pub mod tool;

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use serde::Serialize;
use serde_json::value::RawValue;
use steadfast::Delivery;

use crate::json::{self, Object};
pub use crate::platform::stdout_is_closed;
use crate::status::{Failure, Status};

/// Set with `--events`, to whether the command makes a single call.
static EVENTS: OnceLock<bool> = OnceLock::new();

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

/// Makes every further line of stderr a JSON object, of which the last is a verdict.
pub fn begin_events(is_one_call: bool) {
    EVENTS.get_or_init(|| is_one_call);
}

/// The last event. A delivery is given only where the exit code settles it.
pub fn verdict(status: Status) {
    let Some(is_one_call) = EVENTS.get() else { return };
    let delivery = match status {
        Status::NotSent => Some(Delivery::NotSent),
        Status::Unknown => Some(Delivery::Unknown),
        Status::Success | Status::Failed => is_one_call.then_some(Delivery::Answered),
        Status::Usage => None,
    };
    event(
        &serde_json::json!({ "event": "verdict", "delivery": delivery, "exit_code": status as u8 }),
    );
}

/// Tells the user about an error, or about something that the output leaves out.
pub fn message(text: &str) {
    stderr(&message_line(text));
}

fn message_line(text: &str) -> String {
    if EVENTS.get().is_some() {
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
