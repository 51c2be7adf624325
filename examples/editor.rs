//! Edits a buffer that is never saved, has its language server killed, and goes on.
//!
//! Run it with a server for C, such as: `cargo run --example editor --features lsp -- clangd`

use std::env;
use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use steadfast::crossbeam_channel::Receiver;
use steadfast::lsp::{self, types};
use steadfast::{Event, Process};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let mut command = env::args_os().skip(1);
    let server = Process::new(command.next().unwrap_or("clangd".into())).args(command);
    let client = lsp::Client::builder(server).root(".").build();
    let events = client.events();
    // With a pin, a lost server is replaced at once, and not only when the next request needs it.
    let _pin = client.pin();

    let uri = lsp::file_uri("unsaved.c")?;
    let version = client.open_document(&uri, "c", "int main(void) { return answer; }\n")?;
    println!("as opened: {:?}", problems(&events, version)?);
    let version =
        client.change_document(&uri, "int answer = 42;\nint main(void) { return answer; }\n")?;
    println!("as edited: {:?}", problems(&events, version)?);

    let pid = client.pid().ok_or("the server has no process")?.to_string();
    match cfg!(windows) {
        true => Command::new("taskkill").args(["/F", "/PID", &pid]).status()?,
        false => Command::new("sh").args(["-c", "kill -9 \"$0\"", &pid]).status()?,
    };

    // The next server is given the edited buffer, and then this read.
    let found = client.send::<types::DefinitionRequest>(types::DefinitionParams {
        text_document_position_params: types::TextDocumentPositionParams {
            text_document: types::TextDocumentIdentifier { uri },
            position: types::Position { line: 1, character: 24 },
        },
        work_done_progress_params: Default::default(),
        partial_result_params: Default::default(),
    })?;
    let start = &serde_json::to_value(found)?[0]["range"]["start"];
    println!("server {} finds the definition at {start}", client.epoch());
    Ok(())
}

/// Waits for the diagnostics of one version of the buffer.
fn problems(events: &Receiver<Event>, version: i32) -> Result<Vec<types::Message>> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let event = events.recv_deadline(deadline)?;
        let found =
            lsp::notification::<types::PublishDiagnosticsNotification>(&event).transpose()?;
        if let Some(found) = found.filter(|it| it.version == Some(version)) {
            return Ok(found.diagnostics.into_iter().map(|it| it.message).collect());
        }
    }
}
