//! steadfast's typed `call_tool`, with default supervision.

use std::time::{Duration, Instant};

use serde_json::json;
use steadfast::mcp::{Builder, Client, Era};
use steadfast::{Http, Process};

use super::{Contender, Server, Timing, echo_args, echo_server, on_threads};

pub struct Ours(pub Client);

impl Ours {
    pub fn new(era: Era) -> Self {
        Self(Self::builder(era).build())
    }

    pub fn of(server: &Server) -> Self {
        match server {
            Server::Stdio(era) => Self::new(*era),
            Server::Http(url) => Self(Client::builder(Http::new(url)).build()),
        }
    }

    pub fn builder(era: Era) -> Builder {
        Client::builder(Process::new(echo_server()).args(echo_args(era)))
    }

    pub fn call(&self, text: &str) -> Duration {
        let arguments = json!({ "text": text });
        let began = Instant::now();
        let result = self.0.call_tool("echo", arguments).expect("an echo");
        let took = began.elapsed();
        assert!(result.content()[0].text() == Some(text));
        took
    }
}

impl Contender for Ours {
    fn name(&self) -> &'static str {
        "steadfast"
    }

    fn run(&self, text: &str, callers: usize, calls: usize) -> Timing {
        on_threads(callers, calls, || self.call(text))
    }
}
