//! The clients for the length of one command, with Ctrl-C, events and progress attached.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, select, tick};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use steadfast::protocol::Protocol;
use steadfast::registry::{Registry, ServerConfig};
use steadfast::{CallOptions, Error, Event, Request, State, mcp};

use super::wait::{FRAME, Wait};
use super::{Options, file};
use crate::interrupt::Interrupt;
use crate::print::{self, status_line};
use crate::status::{Failure, Outcome, Status};

pub enum Servers {
    One(mcp::Client),
    /// All servers of a file, whose tools are named `server__tool`.
    Merged(Registry),
}

/// Dropping it stops the servers.
pub struct Runner {
    pub servers: Servers,
    clients: Vec<mcp::Client>,
    /// Merged servers whose warnings are not yet printed. A call tells only of its own server.
    unused: Mutex<Vec<ServerConfig>>,
    /// For each client, if they are shared. A server of the command's own fails where the user sees it.
    replacements_told: Vec<AtomicU64>,
    options: CallOptions,
    /// Disconnected by Ctrl-C.
    pub interrupted: Receiver<()>,
    wait: Arc<Wait>,
    watchers: Vec<JoinHandle<()>>,
}

impl Runner {
    /// Runs a command that can use one server, or all servers of a file.
    pub fn run(options: &Options, command: impl FnOnce(&Self) -> Outcome) -> Outcome {
        let Some(path) = options.location.whole_file() else {
            return Self::run_one(options, |runner, _| command(runner));
        };
        let config = options.location.inputs.read_config(path)?;
        Self::run_on(Servers::Merged(file::registry(&config, options)?), options, |runner| {
            runner.unused.lock().extend_from_slice(config.servers());
            command(runner)
        })
    }

    /// Runs a command that needs a single server.
    pub fn run_one(
        options: &Options,
        command: impl FnOnce(&Self, &mcp::Client) -> Outcome,
    ) -> Outcome {
        if options.events {
            // Already now, since a config file's warnings are printed as the client is built.
            print::messages_as_events();
        }
        let client = options.client()?;
        Self::run_on(Servers::One(client.clone()), options, |runner| command(runner, &client))
    }

    /// A failure is reported before the servers are stopped, since that can take seconds.
    fn run_on(
        servers: Servers,
        options: &Options,
        command: impl FnOnce(&Self) -> Outcome,
    ) -> Outcome {
        let runner = Self::open(servers, options)
            .map_err(|error| Failure::new(Status::NotSent, format!("cannot begin: {error}")))?;
        Ok(command(&runner).unwrap_or_else(Failure::report))
    }

    fn open(
        servers: Servers,
        &Options { events: prints_events, shared, .. }: &Options,
    ) -> io::Result<Self> {
        let clients = match &servers {
            Servers::One(client) => vec![client.clone()],
            Servers::Merged(all) => {
                all.statuses().iter().filter_map(|(name, _)| all.client(name).ok()).collect()
            }
        };
        let Interrupt { token, happened } = Interrupt::catch()?;
        let mut options = CallOptions::new().cancel_token(&token);
        let wait = Arc::<Wait>::default();
        let mut watchers = Vec::new();
        if prints_events {
            print::messages_as_events();
            for client in &clients {
                watchers.push(print_events(client, matches!(servers, Servers::Merged(_)))?);
            }
        } else if status_line::is_possible() {
            watchers.push(draw(clients.clone(), wait.clone())?);
            let wait = wait.clone();
            options = options.on_progress(move |progress| wait.report(progress));
        }
        Ok(Self {
            servers,
            replacements_told: clients.iter().filter(|_| shared).map(|_| 0.into()).collect(),
            clients,
            unused: Mutex::default(),
            options,
            interrupted: happened,
            wait,
            watchers,
        })
    }

    /// The client for a tool, and its own name for it. An error is one of usage or configuration.
    pub fn route<'a>(&self, name: &'a str) -> Result<(mcp::Client, &'a str), String> {
        let (client, tool) = match &self.servers {
            Servers::One(client) => (client.clone(), name),
            Servers::Merged(registry) => registry.route(name).map_err(|error| error.to_string())?,
        };
        self.warn_once(|server| server.name() == client.name());
        if client.hides_tool(tool) {
            return Err(format!("{}: the config file hides the tool {tool}", client.name()));
        }
        Ok((client, tool))
    }

    fn warn_once(&self, is_used: impl Fn(&ServerConfig) -> bool) {
        let used = Vec::from_iter(self.unused.lock().extract_if(.., |server| is_used(server)));
        used.iter().for_each(file::warn);
    }

    /// Runs `list`, and tells the user of each entry that the library left out as unusable.
    pub fn listing<T>(&self, list: impl FnOnce(&CallOptions) -> T) -> T {
        self.warn_once(|_| true);
        let is_merged = matches!(self.servers, Servers::Merged(_));
        let before = self.clients.iter().map(|it| (it.events(), it.counters().skipped));
        let before = Vec::from_iter(before);
        let listed = self.wait.during(|| list(&self.options));
        for (client, (events, mut told)) in self.clients.iter().zip(before) {
            let whose = if is_merged { format!("{}: ", client.name()) } else { String::new() };
            let skipped = client.counters().skipped;
            for event in events.try_iter() {
                if let Event::Skipped { what, .. } = event {
                    print::message(&format!("{whose}skipped {what}"));
                    told += 1;
                }
            }
            // A flood of stderr can leave no room for their events.
            if let untold @ 1.. = skipped.saturating_sub(told) {
                print::message(&format!(
                    "{whose}skipped {untold} more, so the list may not be whole"
                ));
            }
        }
        listed
    }

    /// Gives the result as the server wrote it, even one that the library's types cannot hold.
    pub fn request(
        &self,
        client: &mcp::Client,
        operation: &str,
        mut request: Request,
    ) -> Result<Box<RawValue>, Error> {
        let mcp = client.protocol();
        self.call(|options| client.run(operation, &options, |it| mcp.exchange(it, &mut request)))
    }

    /// Makes a call with the command's options.
    pub fn call<T>(&self, call: impl FnOnce(CallOptions) -> T) -> T {
        let outcome = self.wait.during(|| call(self.options.clone()));
        for (client, told) in self.clients.iter().zip(&self.replacements_told) {
            let replacements = client.counters().replacements;
            if told.fetch_max(replacements, Relaxed) < replacements {
                let name = client.name();
                print::message(&format!(
                    "{name} was restarted before this call, and has lost what it remembered"
                ));
            }
        }
        outcome
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.wait.during(|| match &self.servers {
            Servers::One(client) => client.shutdown(),
            Servers::Merged(registry) => registry.shutdown(),
        });
        for watcher in self.watchers.drain(..) {
            _ = watcher.join();
        }
    }
}

/// Prints the client's events until it shuts down.
fn print_events(client: &mcp::Client, names_server: bool) -> io::Result<JoinHandle<()>> {
    #[derive(Serialize)]
    struct EventLine<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        server: Option<&'a str>,
        #[serde(flatten)]
        event: Event,
    }
    let (server, events) = (names_server.then(|| client.name().to_owned()), client.events());
    thread::Builder::new().name("watcher".into()).spawn(move || {
        for event in events {
            print::event(&EventLine { server: server.as_deref(), event });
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
