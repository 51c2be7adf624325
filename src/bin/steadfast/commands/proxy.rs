//! `steadfast proxy`

use std::io::{self, BufReader};
use std::thread;

use clap::Args;
use crossbeam_channel::{bounded, select};
use steadfast::{Event, State, mcp};

use crate::platform;
use crate::print::{self, escape};
use crate::server::{self, Runner};
use crate::status::{Failure, Outcome, Status};

const HELP: &str = "\
In the host's configuration, put `steadfast proxy --` in front of the server's command.
A call whose outcome is unknown fails with an error whose data has \"delivery\": \"unknown\".";

/// Supervise a server for an MCP host, which stays connected through crashes
#[derive(Args)]
#[command(override_usage = server::usage("proxy"), after_help = HELP)]
#[command(mut_arg("json", |json| json.hide(true)))]
pub struct Proxy {
    #[command(flatten)]
    server: server::Options,
}

impl Proxy {
    pub fn run(self) -> Outcome {
        Runner::run_one(&self.server, |runner, client| match self.serve(runner, client) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(Status::Failed, format!("cannot serve the host: {error}")))
            }
            _ => Ok(Status::Success),
        })
    }

    fn serve(&self, runner: &Runner, client: &mcp::Client) -> io::Result<()> {
        let proxy = steadfast::Proxy::new(client.clone());
        let proxy = proxy.max_message_size(self.server.max_message_size);
        // With `--events` the runner prints them.
        let events = (!self.server.events).then(|| client.events());
        let ((stdin, stop), (serving, ended)) = (platform::stoppable_stdin()?, bounded::<()>(0));
        thread::scope(|scope| {
            let named = |name: &str| thread::Builder::new().name(name.into());
            named("log").spawn_scoped(scope, || events.iter().flatten().for_each(log))?;
            // A failed spawn drops `serving` too, so the wait below still ends.
            let host = named("host").spawn_scoped(scope, move || {
                let _serving = serving;
                proxy.serve(BufReader::new(stdin), io::stdout())
            });
            select! {
                recv(ended) -> _ => {}
                recv(runner.interrupted) -> _ => {}
            }
            drop(stop);
            client.shutdown();
            host?.join().unwrap_or_else(|_| Err(io::Error::other("the proxy panicked")))
        })
    }
}

/// Hosts keep their servers' stderr as a log, so the server's own goes there too.
fn log(event: Event) {
    match event {
        Event::Stderr { line, .. } => print::stderr(&format!("{}\n", escape::lines(&line))),
        Event::Transition(change) if change.to == State::Recovering => {
            print::message(&format!("the server failed: {}", change.cause));
        }
        Event::Skipped { what, .. } => print::message(&format!("skipped {what}")),
        Event::SubscriptionLost { topic, cause, .. } => {
            print::message(&format!("lost the subscription to {topic}: {cause}"));
        }
        _ => {}
    }
}
