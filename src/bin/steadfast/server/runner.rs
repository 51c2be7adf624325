//! The clients for the length of one command, with Ctrl-C, events and progress attached.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use steadfast::protocol::Protocol;
use steadfast::registry::{Registry, ServerConfig, ServerStatus};
use steadfast::{CallOptions, Error, Event, Progress, Request, mcp};

use super::wait::Wait;
use super::{Options, file, watchers};
use crate::interrupt::Interrupt;
use crate::print::{self, status_line};
use crate::status::{Failure, Outcome, Status};

/// How long the user may take over a server's questions, on top of the timeout.
const INPUT_TIME: Duration = Duration::from_secs(30 * 60);

pub enum Servers {
    One(mcp::Client),
    /// All servers of a file, whose tools are named `server__tool`.
    Merged(Arc<Registry>),
}

impl Servers {
    pub fn shutdown(&self) {
        match self {
            Self::One(client) => client.shutdown(),
            Self::Merged(registry) => registry.shutdown(),
        }
    }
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
    prints_events: bool,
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
        let config = options.location.inputs.read_config(&path)?;
        file::refuse_own_proxy(&path, &config)?;
        Self::run_on(Servers::Merged(file::registry(&config, options)?.into()), options, |runner| {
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
            print::begin_events(!options.serves_stdin);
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

    fn open(servers: Servers, given: &Options) -> io::Result<Self> {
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
        options =
            given.extend_on_progress.into_iter().fold(options, CallOptions::extend_on_progress);
        if given.asks_the_user() {
            options = options.exclude_input_time(INPUT_TIME);
        }
        if given.trace && !given.events {
            watchers.push(watchers::follow(&servers, watchers::print_trace)?);
        }
        if given.events {
            print::begin_events(!given.serves_stdin);
            watchers.push(watchers::follow(&servers, watchers::print_event)?);
            options = options.on_progress(|progress| print_progress(progress, None));
        } else if status_line::is_possible() && !given.trace {
            watchers.push(watchers::draw(clients.clone(), wait.clone())?);
            let wait = wait.clone();
            options = options.on_progress(move |progress| wait.report(progress));
        }
        let shared = given.shared || given.location.session.is_some();
        Ok(Self {
            prints_events: given.events,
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

    /// Has each progress event of a batch's line carry that line's id.
    pub fn with_line_id(&self, options: CallOptions, id: &RawValue) -> CallOptions {
        match self.prints_events.then(|| id.to_owned()) {
            Some(id) => options.on_progress(move |progress| print_progress(progress, Some(&id))),
            None => options,
        }
    }

    /// Prints what a host's log should have, until the shutdown.
    pub fn log_for_host(&self) -> io::Result<Option<JoinHandle<()>>> {
        self.warn_once(|_| true);
        if let Servers::Merged(registry) = &self.servers {
            for (_, status) in registry.statuses() {
                if let ServerStatus::Misconfigured(flaw) = status {
                    print::message(&flaw.to_string());
                }
            }
        }
        (!self.prints_events)
            .then(|| watchers::follow(&self.servers, watchers::proxy_log()))
            .transpose()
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
        self.wait.during(|| self.servers.shutdown());
        for watcher in self.watchers.drain(..) {
            _ = watcher.join();
        }
    }
}

fn print_progress(progress: &Progress, id: Option<&RawValue>) {
    #[derive(Serialize)]
    #[serde(tag = "event", rename = "progress")]
    struct ProgressLine<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a RawValue>,
        #[serde(flatten)]
        progress: &'a Progress,
    }
    print::event(&ProgressLine { id, progress });
}
