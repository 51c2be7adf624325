//! A client for the length of one command, with Ctrl-C, events and progress attached.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, never, select, tick};
use serde_json::value::RawValue;
use steadfast::protocol::Protocol;
use steadfast::{CallOptions, Error, Request, mcp};

use super::Options;
use super::wait::{FRAME, Wait};
use crate::interrupt::Interrupt;
use crate::print::{self, status_line};
use crate::status::{Failure, Outcome, Status};

/// Dropping it stops the server.
pub struct Session {
    client: mcp::Client,
    options: CallOptions,
    interrupted: Receiver<()>,
    wait: Arc<Wait>,
    watcher: Option<JoinHandle<()>>,
}

impl Session {
    /// A failure is reported before the server is stopped, since that can take seconds.
    pub fn run(options: &Options, command: impl FnOnce(&Self) -> Outcome) -> Outcome {
        let session = Self::open(options.client()?, options.events)
            .map_err(|error| Failure::new(Status::NotSent, format!("cannot begin: {error}")))?;
        Ok(command(&session).unwrap_or_else(Failure::report))
    }

    fn open(client: mcp::Client, prints_events: bool) -> io::Result<Self> {
        let Interrupt { token, happened } = Interrupt::catch()?;
        let mut options = CallOptions::new().cancel_token(&token);
        let wait = Arc::<Wait>::default();
        let mut watcher = None;
        if prints_events {
            print::messages_as_events();
            watcher = Some(watch(&client, None)?);
        } else if status_line::is_possible() {
            watcher = Some(watch(&client, Some(wait.clone()))?);
            let wait = wait.clone();
            options = options.on_progress(move |progress| wait.report(progress));
        }
        Ok(Self { client, options, interrupted: happened, wait, watcher })
    }

    /// Disconnected by Ctrl-C.
    pub fn interrupted(&self) -> &Receiver<()> {
        &self.interrupted
    }

    /// Makes one call, which Ctrl-C cancels and a terminal shows.
    pub fn call<T>(&self, call: impl FnOnce(&mcp::Client, CallOptions) -> T) -> T {
        self.wait.during(|| call(&self.client, self.options.clone()))
    }

    /// Gives the result as the server wrote it, even one that the library's types cannot hold.
    pub fn request(
        &self,
        operation: &str,
        mut request: Request,
        adjust: impl FnOnce(CallOptions) -> CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        self.call(|client, options| {
            client.run(operation, &adjust(options), |attempt| {
                client.protocol().exchange(attempt, &mut request)
            })
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.wait.during(|| self.client.shutdown());
        if let Some(watcher) = self.watcher.take() {
            _ = watcher.join();
        }
    }
}

/// Until shutdown, draws `wait` if there is one, and otherwise prints events.
fn watch(client: &mcp::Client, wait: Option<Arc<Wait>>) -> io::Result<JoinHandle<()>> {
    let (client, events) = (client.clone(), client.events());
    let frames = if wait.is_some() { tick(FRAME) } else { never() };
    thread::Builder::new().name("watcher".into()).spawn(move || {
        loop {
            select! {
                recv(frames) -> _ => wait.iter().for_each(|wait| wait.draw(&client)),
                recv(events) -> event => match event {
                    Ok(event) if wait.is_none() => print::event(&event),
                    Ok(_) => {}
                    Err(_) => return drop(status_line::erase()),
                },
            }
        }
    })
}
