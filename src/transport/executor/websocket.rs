//! An executor's session over a WebSocket, which outlives its connections.
//!
//! The socket never blocks. Whoever has a request writes it, and one thread reads. When the
//! connection drops, that thread resumes the session and repeats what is unanswered.

use std::io::ErrorKind::WouldBlock;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use rustix::event::PollFlags;
use serde_json::Value;
use tungstenite::Message;

use super::endpoint::{Endpoint, Socket, broken};
use super::rpc::{Channel, Reader, RpcFailure};
use super::unanswered::{Copies, Unanswered};
use crate::error::ErrorKind;
use crate::transport::fd::POLL_INTERVAL;
use crate::transport::net::{Control, Dialer, Tcp};
use crate::transport::worker::{READER_EXIT, Worker};
use crate::transport::{Fault, Inbox, Stop};

/// A quiet executor is asked for its output every 2 s, so this much silence is a dead connection.
const MAX_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_RESUMPTION: Duration = Duration::from_secs(30);
const LONGEST_GREETING: Duration = Duration::from_secs(10);
/// Between two tries to resume. It doubles up to the second.
const PAUSE: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(500));

pub(super) struct WebSocketChannel {
    session: Arc<Session>,
    thread: Worker,
    /// Dropped by the close.
    open: Mutex<Option<Sender<()>>>,
}

struct Session {
    endpoint: Endpoint,
    dialer: Arc<Dialer>,
    control: Control,
    unanswered: Unanswered,
    /// `None` between two connections.
    socket: Mutex<Option<Socket>>,
    closed: Receiver<()>,
}

impl WebSocketChannel {
    /// Also returns the executor's answer to `initialize`.
    pub(super) fn open(
        endpoint: &Endpoint,
        reader: Reader,
        inbox: &Inbox,
        rpc_timeout: Duration,
    ) -> Result<(Self, Value), Fault> {
        let ((open, closed), (greeted, greeting)) = (bounded(0), bounded(1));
        let session = Arc::new(Session {
            endpoint: endpoint.clone(),
            dialer: endpoint.dialer()?,
            control: Control::default(),
            unanswered: Unanswered::default(),
            socket: Mutex::default(),
            closed,
        });
        let own = session.clone();
        let thread = Worker::spawn("websocket", inbox, move |inbox| {
            let first = own.connect(None, &reader, inbox.start_deadline());
            _ = greeted.send(first.clone());
            if let Ok(info) = first {
                let within = rpc_timeout.min(LONGEST_RESUMPTION);
                inbox.fail_connection(own.run(info["sessionId"].as_str(), &reader, within));
            }
        })?;
        let channel = Self { session, thread, open: Mutex::new(Some(open)) };
        let fault = loop {
            match greeting.recv_timeout(POLL_INTERVAL) {
                Ok(Ok(info)) => return Ok((channel, info)),
                Ok(Err(fault)) => break fault,
                Err(RecvTimeoutError::Timeout)
                    if !inbox.is_closed() && Instant::now() < inbox.start_deadline() => {}
                Err(_) => break Fault::new(ErrorKind::Timeout, "it did not answer in time"),
            }
        };
        channel.close(Stop::Abort);
        Err(fault.context(format_args!("cannot reach the executor at {endpoint:?}")))
    }
}

impl Channel for WebSocketChannel {
    fn write(
        &self,
        id: u64,
        text: String,
        _: Instant,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), RpcFailure> {
        self.session.unanswered.add(id, text.into());
        while let Some(full) = self.session.write_due().filter(|_| !is_abandoned()) {
            full.poll(PollFlags::OUT, POLL_INTERVAL);
        }
        Ok(())
    }

    fn withdraw(&self, id: u64) -> Copies {
        self.session.unanswered.withdraw(id)
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        self.open.lock().take();
        self.session.say_goodbye();
        self.session.control.cut();
        self.thread.join(READER_EXIT);
        None
    }
}

impl Session {
    fn connect(
        &self,
        id: Option<&str>,
        reader: &Reader,
        deadline: Instant,
    ) -> Result<Value, Fault> {
        let (socket, info) =
            self.endpoint.greet((&self.dialer, &self.control), id, reader, deadline)?;
        // In one step, so that no new request overtakes those that are repeated.
        let mut current = self.socket.lock();
        self.unanswered.repeat_all();
        *current = Some(socket);
        Ok(info)
    }

    /// Returns why the session has ended.
    fn run(&self, id: Option<&str>, reader: &Reader, within: Duration) -> Fault {
        // Since the executor was last heard: until when it is tried, and the next pause.
        let mut outage = None;
        loop {
            let cause = self.read_all(reader, &mut || outage = None);
            // The executor lets nobody resume before it has seen this connection end.
            self.socket.lock().take().inspect(|old| old.tcp.cut());
            let Some(id) = id.filter(|_| cause.kind() != ErrorKind::TooLarge) else { return cause };
            let (deadline, pause) = outage.get_or_insert((Instant::now() + within, PAUSE.0));
            if let Err(why) = self.resume(id, reader, *deadline, pause) {
                return Fault::lost(format!(
                    "the executor was lost ({cause}), and its session cannot be resumed: {why}"
                ));
            }
            reader.catch_up();
        }
    }

    fn resume(
        &self,
        id: &str,
        reader: &Reader,
        deadline: Instant,
        pause: &mut Duration,
    ) -> Result<(), Fault> {
        let mut last = Fault::lost("each new connection breaks too");
        while Instant::now() + *pause < deadline
            && self.closed.recv_timeout(*pause).is_err_and(|it| it.is_timeout())
        {
            *pause = PAUSE.1.min(*pause * 2);
            match self.connect(Some(id), reader, deadline.min(Instant::now() + LONGEST_GREETING)) {
                Err(fault) if fault.retry().is_some() => last = fault,
                outcome => return outcome.map(drop),
            }
        }
        Err(last)
    }

    /// Sends a close frame, or the answer to one, if the connection has room for it now.
    fn say_goodbye(&self) {
        self.socket.lock().as_mut().map(|it| it.messages.close(None));
    }

    /// Returns the connection if it has no room for more. One that fails is cut, for the reader to see.
    fn write_due(&self) -> Option<Arc<Tcp>> {
        let mut socket = self.socket.lock();
        let Socket { messages, tcp } = socket.as_mut()?;
        let mut written = messages.flush();
        while written.is_ok() {
            written = messages.send(Message::text(&*self.unanswered.take_due()?));
        }
        if written.is_err_and(|error| would_block(&error)) {
            return Some(tcp.clone());
        }
        tcp.cut();
        None
    }

    /// Returns why the connection has ended.
    fn read_all(&self, reader: &Reader, on_heard: &mut dyn FnMut()) -> Fault {
        let mut active_at = Instant::now();
        loop {
            let is_full = self.write_due().is_some();
            let next = self.socket.lock().as_mut().map(|it| (it.messages.read(), it.tcp.clone()));
            let Some((message, tcp)) = next else { return Fault::shut_down() };
            tcp.acknowledge_now();
            match message {
                Ok(Message::Close(_)) => {
                    self.say_goodbye();
                    return Fault::lost("it closed the connection");
                }
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                    on_heard();
                    reader.take(&message.into_data());
                }
                Ok(_) => {}
                Err(tungstenite::Error::Capacity(_)) => return reader.too_large(),
                Err(error) if !would_block(&error) => return broken(error),
                Err(_) if active_at.elapsed() >= MAX_SILENCE => {
                    return Fault::lost("it has gone silent");
                }
                Err(_) if is_full && !tcp.poll(PollFlags::OUT, POLL_INTERVAL) => continue,
                Err(_) if !is_full && !tcp.poll(PollFlags::IN, Duration::from_secs(1)) => continue,
                Err(_) => {}
            }
            active_at = Instant::now();
        }
    }
}

fn would_block(error: &tungstenite::Error) -> bool {
    matches!(error, tungstenite::Error::Io(error) if error.kind() == WouldBlock)
}
