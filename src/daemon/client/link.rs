//! The transport from a client to the daemon.
//!
//! It never claims that a written request went unread. Only a verdict makes one `NotSent`.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, poll};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::dial::Dial;
use crate::daemon::Daemon;
use crate::daemon::hello::{Hello, SLACK};
use crate::daemon::verdict::Verdict;
use crate::error::secrets::Secrets;
use crate::serve::Extras;
use crate::transport::worker::{READER_EXIT, Worker};
use crate::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport, fd};
use crate::wire::json::raw;
use crate::wire::{Framing, Piece, RequestId, Splitter};
use crate::{Delivery, ErrorKind, Process, RpcError};

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
const FULL_PAUSE: Duration = Duration::from_millis(250);
/// The daemon gives up a fifth of the time early, up to this, so that its verdict arrives in time.
const MAX_MARGIN: Duration = Duration::from_millis(500);

type MakeHello = Box<dyn Fn() -> Result<Hello, Fault> + Send + Sync>;

pub(super) struct DaemonTransport {
    daemon: Daemon,
    hello: MakeHello,
    connect_timeout: Duration,
}

impl DaemonTransport {
    /// A silent daemon is given up on within a call's `timeout`, so that the error can name it.
    pub(super) fn new(
        daemon: Daemon,
        timeout: Duration,
        hello: impl Fn() -> Result<Hello, Fault> + Send + Sync + 'static,
    ) -> Self {
        let connect_timeout = (timeout - margin(timeout)).min(GREETING_TIMEOUT);
        Self { daemon, hello: Box::new(hello), connect_timeout }
    }
}

fn margin(time: Duration) -> Duration {
    (time / 5).min(MAX_MARGIN)
}

impl Transport for DaemonTransport {
    fn name(&self) -> String {
        "daemon".to_owned()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let hello = (self.hello)()?;
        let left = inbox.start_deadline().saturating_duration_since(Instant::now());
        let socket = Dial::new(&self.daemon, self.connect_timeout.min(left), &|| inbox.is_closed())
            .and_then(|dial| dial.connect(&hello));
        let (socket, secrets) = socket.map_err(|error| {
            let fault = Fault::new(ErrorKind::StartFailed, error.to_string());
            match error.kind() {
                io::ErrorKind::ResourceBusy => fault.retry_after(FULL_PAUSE),
                _ => fault.with_source(error).permanent(),
            }
        })?;
        let inbox = inbox.with_secrets(secrets.and(match &hello {
            Hello::Mcp { server, .. } => server.recipe.secrets(),
            _ => Secrets::among(&Process::new("").named_values()),
        }));
        let socket = Arc::new(socket);
        let reading = socket.clone();
        let reader = Worker::spawn("reader", &inbox, move |inbox| read(&reading, inbox))?;
        let has_roots = matches!(hello, Hello::Mcp { server, .. } if server.roots.is_some());
        Ok(Box::new(DaemonLink { socket, reader, inbox, has_roots }))
    }
}

struct DaemonLink {
    socket: Arc<UnixStream>,
    reader: Worker,
    inbox: Inbox,
    has_roots: bool,
}

impl Link for DaemonLink {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        if self.has_roots && message.method() == Some("notifications/roots/list_changed") {
            // Other roots mean another server, which the next connection asks for.
            self.inbox.fail_connection(Fault::lost("the roots have changed"));
            return Ok(0);
        }
        // By the wall clock, so that a request which lay in the socket is not given its time again.
        let left = message.deadline().saturating_duration_since(Instant::now());
        let (left, call) = (left - margin(left), message.call());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let deadline =
            (now + left).saturating_add(call.input_time).as_millis().min(u64::MAX.into());
        let extras = raw(Extras { epoch: call.relayed_epoch });
        let opening = format!(r#"{{"deadline":{deadline},"extras":{extras},"#);
        let frame = [opening.as_bytes(), &message.frame()[1..]].concat();
        fd::write_all(self.socket.as_fd(), &frame, message.deadline(), &|_| message.is_abandoned())
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        _ = self.socket.shutdown(Shutdown::Both);
        self.reader.join(READER_EXIT);
        None
    }
}

/// Runs to the end of the stream, so that replies which came before a close still count.
fn read(socket: &UnixStream, inbox: &Inbox) {
    let mut lines = Splitter::new(Framing::Lines, inbox.max_message_size().saturating_add(SLACK));
    let mut sink = |bytes: &[u8]| {
        let fed = lines.feed(bytes, &mut |(Piece::Message(line) | Piece::Noise(line))| {
            receive(inbox, line);
        });
        fed.unwrap_or_else(|oversize| inbox.fail_connection(oversize));
    };
    let mut buffer = vec![0; fd::READ_BUFFER];
    while let Ok(Some(_)) = fd::read_some(socket, &mut buffer, &mut sink) {
        _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], None);
    }
    inbox.fail_connection(Fault::lost("the connection to the daemon was lost"));
}

/// The members of a line that only the daemon writes. A server's text is always nested in others.
#[derive(Default, Deserialize)]
struct DaemonMembers<'a> {
    id: Option<RequestId>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    stderr: Option<String>,
    #[serde(default)]
    restarted: bool,
    /// The request that is the first to meet a server's successor.
    replaced: Option<RequestId>,
}

fn receive(inbox: &Inbox, line: &[u8]) {
    let DaemonMembers { id, error, stderr, restarted, replaced } =
        serde_json::from_slice(line).unwrap_or_default();
    if let Some(id) = replaced {
        return inbox.replaced(id);
    }
    let verdict = error.and_then(|error| match Verdict::deserialize(error) {
        Err(_) if is_plain(error) => None,
        read => Some(read.ok()),
    });
    if verdict.is_some() {
        inbox.trace(line);
    }
    match (id, verdict, stderr) {
        (_, Some(Some(it)), _) if it.ends_start() => inbox.fail_connection(it.decode().1),
        (Some(id), Some(verdict), _) => {
            let why = "the daemon's verdict cannot be read; run `steadfast daemon stop`";
            let unreadable = || (Delivery::Unknown, Fault::new(ErrorKind::InvalidReply, why));
            let (delivery, fault) = verdict.map_or_else(unreadable, Verdict::decode);
            inbox.fail_request(id, delivery, fault);
        }
        (_, _, Some(text)) => inbox.stderr((text + "\n").as_bytes()),
        _ if restarted => inbox.gap(),
        _ => inbox.message(line),
    }
}

/// The daemon's own answer, such as to a greeting of the other era, as opposed to a verdict.
fn is_plain(error: &RawValue) -> bool {
    RpcError::deserialize(error).is_ok_and(|it| it.data.unwrap_or_default()["delivery"].is_null())
}
