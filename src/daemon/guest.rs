//! One connection, as the daemon serves it on a thread of its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use super::door::Refusal;
use super::hello::{self, Hello, MAX_HELLO, SLACK, Server, Welcome};
use super::host::{Host, full};
use super::verdict::Verdict;
use super::{Status, os};
use crate::lsp::Pool;
use crate::proxy;
use crate::serve::{self, Call, Service};
use crate::wire::json::raw;
use crate::{Error, RpcError};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that takes nothing for this long is dropped, and its calls are cancelled.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// No code tool has a use for long arguments.
const MAX_TOOL_CALL: usize = 1 << 20;

/// A socket whose end is an error. A client that has gone wants its calls cancelled, not finished.
#[derive(Clone, Copy)]
struct Line<'a> {
    socket: &'a UnixStream,
    host: &'a Host,
}

impl Read for Line<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.socket.read(buffer)? {
            0 if !self.host.is_leaving.load(SeqCst) => Err(io::ErrorKind::BrokenPipe.into()),
            length => Ok(length),
        }
    }
}

impl Write for Line<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        rustix::io::retry_on_intr(|| rustix::io::write(self.socket, bytes))
            .map_err(io::Error::from)
            .inspect_err(|_| _ = self.socket.shutdown(Shutdown::Both))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Host {
    pub(super) fn attend(&self, socket: Arc<UnixStream>) -> io::Result<()> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        os::check_peer(&socket)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(HELLO_TIMEOUT))?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        match self.converse(socket) {
            Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
            ended => ended,
        }
    }

    fn converse(&self, socket: Arc<UnixStream>) -> io::Result<()> {
        let output = Line { socket: &socket, host: self };
        let mut input = BufReader::new(output);
        let say = |welcome| { output }.write_all(&hello::line(&welcome)?);
        // The parser's own message may quote a secret.
        let Ok(hello) = serde_json::from_slice(&read_line(&mut input, MAX_HELLO)?) else {
            let why = format!(
                "the daemon expects a hello of at most {MAX_HELLO} bytes, in its own format"
            );
            return say(Welcome::Refused(why.clone())).and(Err(io::Error::other(why)));
        };
        let admit = || match self.door.admit() {
            Ok(pass) => socket.set_read_timeout(None).and(say(Welcome::Admitted)).map(|()| pass),
            Err(Refusal::Full) => say(full()).and(Err(io::Error::other("there are too many"))),
            // It will find the next daemon.
            Err(Refusal::Closed) => Err(io::ErrorKind::BrokenPipe.into()),
        };
        match hello {
            Hello::Status => {
                say(Welcome::Status(Status { pid: process::id(), servers: self.statuses() }))
            }
            Hello::Stop => {
                let said = say(Welcome::Stopping);
                self.stoppers.lock().extend(Arc::into_inner(socket));
                self.door.close();
                said
            }
            Hello::Lsp(caller) => {
                let _pass = admit()?;
                let tools = CodeTools { host: self, pool: self.lsp.pool_for(caller) };
                let served =
                    serve::run_on(&tools, input, &serve::Output::new(output), MAX_TOOL_CALL);
                self.lsp.tidy();
                served
            }
            Hello::Mcp { name, server } => {
                let _pass = admit()?;
                self.serve_mcp(name, *server, input, output)
            }
        }
    }

    /// The client's greeting has its capabilities and version, which complete the key.
    fn serve_mcp(
        &self,
        name: String,
        server: Server,
        mut input: impl BufRead,
        output: Line<'_>,
    ) -> io::Result<()> {
        let limit = server.max_message_size.saturating_add(SLACK);
        let greeting = read_line(&mut input, limit)?;
        let seat = self.mcp.seat(name, server, proxy::Terms::of(&greeting))?;
        let judge = |call: &Call, error: &Error| raw(self.judge(call, error));
        let served = seat.serve(greeting.as_slice().chain(input), output, limit, &judge);
        drop(seat);
        self.mcp.tidy();
        served
    }

    fn judge(&self, call: &Call, error: &Error) -> Verdict {
        let (subject, delivery, kind) =
            (format!("{}: {}", error.server, error.operation), error.delivery(), error.kind());
        let status = error.exit_status().map(|status| format!(", {status}")).unwrap_or_default();
        self.log.note(format_args!("{subject} failed ({delivery}): {kind:?}{status}"));
        Verdict::new(call, error)
    }
}

fn read_line(input: &mut impl BufRead, limit: usize) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(limit as u64).read_until(b'\n', &mut line).map(|_| line)
}

struct CodeTools<'a> {
    host: &'a Host,
    pool: Pool,
}

impl Service<proxy::Refusal> for CodeTools<'_> {
    const MAX_RUNNING: usize = 256;

    fn takes_deadlines(&self) -> bool {
        true
    }

    fn answer(&self, call: &Call) -> Result<Box<RawValue>, proxy::Refusal> {
        match self.pool.call_by_name(&call.method, call.params_value(), &call.options()) {
            Some(outcome) => outcome.map_err(|error| {
                proxy::Refusal(raw(self.host.judge(call, &error).naming(&error.server)))
            }),
            None if call.method == "ping" => Ok(raw(json!({}))),
            None => Err(RpcError::method_not_found(&call.method).into()),
        }
    }
}
