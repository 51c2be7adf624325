//! A client for the length of one command, with Ctrl-C, events and progress attached.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, select, tick};
use serde::Serialize;
use serde_json::value::RawValue;
use steadfast::protocol::Protocol;
use steadfast::{CallOptions, Error, Event, Request, State, mcp};

use super::Options;
use super::wait::{FRAME, Wait};
use crate::interrupt::Interrupt;
use crate::print::{self, status_line};
use crate::status::{Failure, Outcome, Status};

/// What a session runs on: one client, or a [`Toolbox`](super::Toolbox).
pub trait Servers: Sized {
    fn of(options: &Options) -> Result<Self, Failure>;
    fn clients(&self) -> Vec<mcp::Client>;
    fn shutdown(&self);
}

impl Servers for mcp::Client {
    fn of(options: &Options) -> Result<Self, Failure> {
        options.client()
    }

    fn clients(&self) -> Vec<mcp::Client> {
        vec![self.clone()]
    }

    fn shutdown(&self) {
        self.shutdown();
    }
}

/// Dropping it stops the servers.
pub struct Session<S: Servers = mcp::Client> {
    servers: S,
    /// Whether what is printed about a server must say which one it is.
    is_merged: bool,
    options: CallOptions,
    interrupted: Receiver<()>,
    wait: Arc<Wait>,
    watchers: Vec<JoinHandle<()>>,
}

impl Session {
    pub fn run(options: &Options, command: impl FnOnce(&Self) -> Outcome) -> Outcome {
        Self::run_on(options, command)
    }

    pub fn list<T>(
        &self,
        list: impl FnOnce(&mcp::Client, &CallOptions) -> Result<Vec<T>, Error>,
    ) -> Result<Vec<T>, Error> {
        self.listing(|options| list(&self.servers, options))
    }

    pub fn request(
        &self,
        operation: &str,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Box<RawValue>, Error> {
        self.request_to(&self.servers, operation, request, timeout)
    }
}

impl<S: Servers> Session<S> {
    /// A failure is reported before the server is stopped, since that can take seconds.
    pub fn run_on(options: &Options, command: impl FnOnce(&Self) -> Outcome) -> Outcome {
        let is_merged = options.location.whole_file().is_some();
        let session = Self::open(S::of(options)?, is_merged, options.events)
            .map_err(|error| Failure::new(Status::NotSent, format!("cannot begin: {error}")))?;
        Ok(command(&session).unwrap_or_else(Failure::report))
    }

    fn open(servers: S, is_merged: bool, prints_events: bool) -> io::Result<Self> {
        let Interrupt { token, happened } = Interrupt::catch()?;
        let mut options = CallOptions::new().cancel_token(&token);
        let wait = Arc::<Wait>::default();
        let mut watchers = Vec::new();
        if prints_events {
            print::messages_as_events();
            for client in servers.clients() {
                watchers.push(print_events(&client, is_merged)?);
            }
        } else if status_line::is_possible() {
            watchers.push(draw(servers.clients(), wait.clone())?);
            let wait = wait.clone();
            options = options.on_progress(move |progress| wait.report(progress));
        }
        Ok(Self { servers, is_merged, options, interrupted: happened, wait, watchers })
    }

    pub fn servers(&self) -> &S {
        &self.servers
    }

    /// Disconnected by Ctrl-C.
    pub fn interrupted(&self) -> &Receiver<()> {
        &self.interrupted
    }

    /// The library leaves out entries that it cannot use, and the user must hear of that.
    pub fn listing<T>(&self, list: impl FnOnce(&CallOptions) -> T) -> T {
        let clients = self.servers.clients();
        let events: Vec<_> = clients.iter().map(mcp::Client::events).collect();
        let listed = self.wait.during(|| list(&self.options));
        for (client, events) in clients.iter().zip(events) {
            let whose = if self.is_merged { format!("{}: ", client.name()) } else { String::new() };
            for event in events.try_iter() {
                if let Event::Skipped { what, .. } = event {
                    print::message(&format!("{whose}skipped {what}"));
                }
            }
        }
        listed
    }

    /// Gives the result as the server wrote it, even one that the library's types cannot hold.
    pub fn request_to(
        &self,
        client: &mcp::Client,
        operation: &str,
        mut request: Request,
        timeout: Option<Duration>,
    ) -> Result<Box<RawValue>, Error> {
        let options = timeout.into_iter().fold(self.options.clone(), CallOptions::timeout);
        let mcp = client.protocol();
        self.wait.during(|| {
            client.run(operation, &options, |attempt| mcp.exchange(attempt, &mut request))
        })
    }
}

impl<S: Servers> Drop for Session<S> {
    fn drop(&mut self) {
        self.wait.during(|| self.servers.shutdown());
        for watcher in self.watchers.drain(..) {
            _ = watcher.join();
        }
    }
}

/// Until shutdown.
fn print_events(client: &mcp::Client, names_server: bool) -> io::Result<JoinHandle<()>> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        server: Option<&'a str>,
        #[serde(flatten)]
        event: Event,
    }
    let (server, events) = (names_server.then(|| client.name().to_owned()), client.events());
    thread::Builder::new().name("watcher".into()).spawn(move || {
        for event in events {
            print::event(&Line { server: server.as_deref(), event });
        }
    })
}

/// Until all have shut down, draws `wait` for a client that is busy.
fn draw(clients: Vec<mcp::Client>, wait: Arc<Wait>) -> io::Result<JoinHandle<()>> {
    let is_busy = |client: &&mcp::Client| {
        client.in_flight() > 0 || matches!(client.state(), State::Starting | State::Recovering)
    };
    let (events, frames) = (Vec::from_iter(clients.iter().map(mcp::Client::events)), tick(FRAME));
    thread::Builder::new().name("watcher".into()).spawn(move || {
        for (client, events) in clients.iter().zip(events) {
            loop {
                select! {
                    recv(frames) -> _ => wait.draw(clients.iter().find(is_busy).unwrap_or(client)),
                    recv(events) -> event => if event.is_err() { break },
                }
            }
        }
        drop(status_line::erase());
    })
}
