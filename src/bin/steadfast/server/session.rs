//! A client for the length of one command, with Ctrl-C, events and progress attached.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, never, select, tick};
use serde_json::value::RawValue;
use steadfast::protocol::Protocol;
use steadfast::{CallOptions, Error, Event, Request, mcp};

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

    /// The library leaves out entries that it cannot use, and the user must hear of that.
    pub fn list<T>(
        &self,
        list: impl FnOnce(&mcp::Client, &CallOptions) -> Result<Vec<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        let events = self.client.events();
        let listed = self.wait.during(|| list(&self.client, &self.options));
        for event in events.try_iter() {
            if let Event::Skipped { what, .. } = event {
                print::message(&format!("skipped {what}"));
            }
        }
        listed
    }

    /// Gives the result as the server wrote it, even one that the library's types cannot hold.
    pub fn request(
        &self,
        operation: &str,
        mut request: Request,
        timeout: Option<Duration>,
    ) -> Result<Box<RawValue>, Error> {
        let options = timeout.into_iter().fold(self.options.clone(), CallOptions::timeout);
        let mcp = self.client.protocol();
        self.wait.during(|| {
            self.client.run(operation, &options, |attempt| mcp.exchange(attempt, &mut request))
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
