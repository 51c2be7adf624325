//! A pool whose language servers run in the daemon.
//!
//! A whole tool runs in the daemon, as one request that is named after it.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::link::DaemonTransport;
use crate::daemon::Daemon;
use crate::daemon::command::without_volatile;
use crate::daemon::hello::{Caller, Hello};
use crate::lsp::{self, workspace::RemoteTools};
use crate::protocol::{Attempt, Fault, Greeting, Protocol, RequestId};
use crate::{CallOptions, Client, Error, Request};

struct Remote;

impl Protocol for Remote {
    fn handshake(&self, _: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("notifications/cancelled").param("requestId", id))
    }
}

impl RemoteTools for Client<Remote> {
    fn call(&self, request: &Request, options: &CallOptions) -> Result<Box<RawValue>, Error> {
        self.run(request.method(), options, |attempt| attempt.request(request))
    }

    fn shutdown(&self) {
        Client::shutdown(self);
    }
}

impl lsp::Builder {
    /// Runs the tools in this daemon, whose servers outlive the pool and serve other processes too.
    pub fn daemon(mut self, daemon: Daemon) -> Self {
        self.connect = Some(Box::new(move |builder| Arc::new(connect(daemon.clone(), builder))));
        self
    }
}

fn connect(daemon: Daemon, builder: &lsp::Builder) -> Client<Remote> {
    let &lsp::Builder { ref context, timeout, idle_timeout, .. } = builder;
    let hello = Hello::Lsp(Caller {
        directory: context.directory.clone().into(),
        env: without_volatile(context.env.iter()),
        command: context.command.clone(),
        idle_timeout,
    });
    let transport = DaemonTransport::new(daemon, timeout, move || Ok(hello.clone()));
    crate::Builder::new(transport, Remote).timeout(timeout).idle_timeout(idle_timeout).build()
}
