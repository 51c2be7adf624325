//! `steadfast proxy`

use std::io::{self, BufReader};
use std::thread::{self, JoinHandle};

use clap::Args;
use crossbeam_channel::{bounded, select};

use crate::platform;
use crate::server::{self, Runner, Servers};
use crate::status::{Failure, Outcome, Status};

const HELP: &str = "\
In the host's configuration, put `steadfast proxy --` in front of the server's command.
Or give it `steadfast proxy --config FILE` alone, for all servers of that file, as SERVER__TOOL.
A call whose outcome is unknown fails with an error whose data has \"delivery\": \"unknown\".";

/// Supervise one server or several for an MCP host, which stays connected through crashes
#[derive(Args)]
#[command(override_usage = server::merged_usage("proxy"), after_help = HELP)]
#[command(mut_arg("json", |json| json.hide(true)))]
pub struct Proxy {
    #[command(flatten)]
    server: server::Options,
}

impl Proxy {
    pub fn run(mut self) -> Outcome {
        self.server.serves_stdin = true;
        Runner::run(&self.server, |runner| match self.serve(runner) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(Status::Failed, format!("cannot serve the host: {error}")))
            }
            _ => Ok(Status::Success),
        })
    }

    fn serve(&self, runner: &Runner) -> io::Result<()> {
        let proxy = match &runner.servers {
            Servers::One(client) => steadfast::Proxy::new(client.clone()),
            Servers::Merged(registry) => steadfast::Proxy::merged(registry.clone()),
        };
        let proxy = proxy.max_message_size(self.server.max_message_size);
        let ((stdin, stop), (serving, ended)) = (platform::stoppable_stdin()?, bounded::<()>(0));
        let log = runner.log_for_host()?;
        // A failed spawn drops `serving` too, so the wait below still ends.
        let host = thread::Builder::new().name("host".into()).spawn(move || {
            let _serving = serving;
            proxy.serve(BufReader::new(stdin), io::stdout())
        });
        select! {
            recv(ended) -> _ => {}
            recv(runner.interrupted) -> _ => {}
        }
        drop(stop);
        runner.servers.shutdown();
        log.map(JoinHandle::join);
        host?.join().unwrap_or_else(|_| Err(io::Error::other("the proxy panicked")))
    }
}
