//! One connection, as the daemon serves it on a thread of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use super::admission::Rejection;
use super::log::Log;
use super::routing::HostCapabilities;
use super::{DaemonServer, full};
use crate::daemon::hello::{self, Hello, MAX_HELLO, SLACK, SessionOrder, Welcome};
use crate::daemon::verdict::Verdict;
use crate::daemon::{Status, os};
use crate::error::Fault;
use crate::lsp::Pool;
use crate::serve::{self, Answer, Call, ErrorObject, Service};
use crate::wire::json::raw;
use crate::{Error, RpcError, proxy};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that takes nothing for this long is dropped, and its calls are cancelled.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// No code tool has a use for long arguments.
const MAX_TOOL_CALL: usize = 1 << 20;

/// A socket whose end is an error. A client that has gone wants its calls cancelled, not finished.
#[derive(Clone, Copy)]
struct ClientStream<'a> {
    socket: &'a UnixStream,
    daemon: &'a DaemonServer,
}

impl Read for ClientStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.socket.read(buffer)? {
            0 if !self.daemon.is_exiting.load(SeqCst) => Err(io::ErrorKind::BrokenPipe.into()),
            length => Ok(length),
        }
    }
}

impl Write for ClientStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        rustix::io::retry_on_intr(|| rustix::io::write(self.socket, bytes))
            .map_err(io::Error::from)
            .inspect_err(|_| _ = self.socket.shutdown(Shutdown::Both))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DaemonServer {
    pub(super) fn serve_connection(&self, socket: Arc<UnixStream>) -> io::Result<()> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        os::check_peer(&socket)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(HELLO_TIMEOUT))?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        match self.answer_hello(socket) {
            Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
            ended => ended,
        }
    }

    fn answer_hello(&self, socket: Arc<UnixStream>) -> io::Result<()> {
        let output = ClientStream { socket: &socket, daemon: self };
        let mut input = BufReader::new(output);
        let say = |welcome| { output }.write_all(&hello::line(&welcome)?);
        // The parser's own message may quote a secret.
        let Ok(hello) = serde_json::from_slice(&read_line(&mut input, MAX_HELLO)?) else {
            let why = format!(
                "the daemon expects a hello of at most {MAX_HELLO} bytes, in its own format"
            );
            return say(Welcome::Refused(why.clone())).and(Err(io::Error::other(why)));
        };
        let enter = || match self.admission.admit() {
            Ok(permit) => Ok(permit),
            Err(Rejection::Full) => say(full()).and(Err(io::Error::other("there are too many"))),
            // A client that gets no answer waits for the next daemon, or starts it.
            Err(Rejection::Closed) => Err(io::ErrorKind::BrokenPipe.into()),
        };
        let admit = |welcome| {
            let permit = enter()?;
            socket.set_read_timeout(None).and(say(welcome)).map(|()| permit)
        };
        let report = |outcome: io::Result<_>| {
            say(outcome.unwrap_or_else(|why| Welcome::Failed(why.to_string())))
        };
        match hello {
            Hello::Status => {
                say(Welcome::Status(Status { pid: process::id(), servers: self.statuses() }))
            }
            Hello::Stop => {
                let said = say(Welcome::Stopping);
                self.stoppers.lock().extend(Arc::into_inner(socket));
                self.admission.close();
                said
            }
            Hello::Sessions => say(Welcome::Sessions(self.sessions.list())),
            Hello::Session { name, order } => match order {
                SessionOrder::Start(spec) => {
                    enter().and_then(|_permit| report(self.sessions.start(&name, &spec)))
                }
                SessionOrder::Restart => {
                    enter().and_then(|_permit| report(self.sessions.restart(&name)))
                }
                SessionOrder::Stop => report(self.sessions.stop(&name)),
                SessionOrder::Log => say(self.sessions.log(&name)),
                SessionOrder::Use => {
                    let Some(session) = self.sessions.find(&name) else {
                        return say(Welcome::NoSession);
                    };
                    let _permit = admit(Welcome::Joined(session.secrets.clone()))?;
                    let limit = session.shared.client.max_message_size().saturating_add(SLACK);
                    proxy::serve(session.shared.attach(self.log.clone()), input, output, limit)
                }
            },
            Hello::Lsp(caller) => {
                let _permit = admit(Welcome::Admitted)?;
                let tools = CodeTools { log: &self.log, pool: self.lsp.pool_for(caller) };
                let served = serve::run(&tools, input, &serve::Output::new(output), MAX_TOOL_CALL);
                self.lsp.evict();
                served
            }
            Hello::Mcp { name, server } => {
                let _permit = admit(Welcome::Admitted)?;
                let limit = server.max_message_size.saturating_add(SLACK);
                // The client's greeting has its capabilities and version, which complete the key.
                let greeting = read_line(&mut input, limit)?;
                let shared =
                    self.mcp.attach(name, *server, HostCapabilities::of(&greeting), &self.log)?;
                let served = proxy::serve(shared, greeting.as_slice().chain(input), output, limit);
                self.mcp.evict();
                served
            }
        }
    }
}

fn read_line(input: &mut impl BufRead, limit: usize) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(limit as u64).read_until(b'\n', &mut line).map(|_| line)
}

struct CodeTools<'a> {
    log: &'a Log,
    pool: Pool,
}

impl CodeTools<'_> {
    fn failed(&self, call: &Call, error: &Error) -> ErrorObject {
        self.log.failed_call(error);
        Verdict::encode(call, error, Some(&error.server))
    }
}

impl Service for CodeTools<'_> {
    fn timeout(&self) -> Duration {
        self.pool.timeout
    }

    fn refuse(&self, call: &Call, fault: Fault) -> ErrorObject {
        self.failed(call, &call.options().unsent("lsp", &call.method, fault))
    }

    fn takes_deadlines(&self) -> bool {
        true
    }

    fn answer(&self, call: &Call) -> Answer {
        match self.pool.call_by_name(&call.method, call.params_value(), &call.options()) {
            Some(outcome) => outcome.map_err(|error| self.failed(call, &error)),
            None if call.method == "ping" => Ok(raw(json!({}))),
            None => Err(RpcError::method_not_found(&call.method).into()),
        }
    }
}
