//! One running server process: reading from it, and ending it.

use std::io::Read;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::group::Group;
use super::input::Input;
use crate::transport::worker::Worker;
use crate::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, fd};

/// The time to exit after stdin is closed. There is no signal to ask a second time.
const GRACE: Duration = Duration::from_secs(2);
/// For the job to die and its pipes to end. A pipe that is held from outside the job keeps its
/// thread, which from then on reaches no call.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::transport) struct Running {
    pid: u32,
    /// Dropped before `input`, so that the server is dead before its stdin closes.
    group: Mutex<Group>,
    input: Input,
    /// Exit and end of output are watched apart: a grandchild can hold the pipe of a dead server,
    /// and a server can close its pipe and live.
    waiter: Worker,
    reader: Worker,
    stderr_reader: Worker,
    status: Arc<OnceLock<ExitStatus>>,
}

impl Running {
    pub(crate) fn new(
        group: Group,
        mut server: Child,
        inbox: &Inbox,
        role: &'static str,
        on_stdout: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<Self, Fault> {
        let pipes = server.stdin.take().zip(server.stdout.take()).zip(server.stderr.take());
        let ((stdin, stdout), stderr) = pipes.ok_or_else(|| Fault::lost("a pipe is missing"))?;
        let (pid, status) = (server.id(), Arc::new(OnceLock::new()));
        let input = Input::spawn(stdin, inbox, role)?;
        let reader = Worker::spawn("reader", inbox, move |inbox| {
            read(stdout, on_stdout);
            inbox.fail_connection(Fault::lost(format!("the {role} closed its output")));
        })?;
        let stderr_reader =
            Worker::spawn("stderr", inbox, |inbox| read(stderr, |bytes| inbox.stderr(bytes)))?;
        let exited = status.clone();
        let waiter = Worker::spawn("waiter", inbox, move |inbox| {
            _ = server.wait().map(|status| exited.set(status));
            inbox.fail_connection(Fault::lost(format!("the {role} exited")));
        })?;
        Ok(Self { pid, group: Mutex::new(group), input, waiter, reader, stderr_reader, status })
    }

    /// Writes `bytes` in one piece. Any number of threads may call it.
    #[cfg(feature = "executor")]
    pub(in crate::transport) fn write(
        &self,
        bytes: &[u8],
        _deadline: Instant,
        abandoned: &dyn Fn() -> bool,
    ) -> Result<usize, SendError> {
        self.input.write(bytes, abandoned)
    }
}

impl Link for Running {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        self.input.write(message.frame(), &|| message.is_abandoned())
    }

    /// An abort closes stdin last, or the server could run a request that lacks only its newline.
    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        let until = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let mut group = self.group.lock();
        if stop == Stop::Graceful {
            let deadline = Instant::now() + GRACE;
            self.input.close(GRACE);
            // Behind a launcher such as `npx`, the real server holds the pipe.
            self.waiter.join(until(deadline));
            self.reader.join(until(deadline));
        }
        let left_by_itself = self.status.get().is_some();
        let deadline = Instant::now() + DEATH_TIMEOUT;
        group.kill();
        group.await_death(deadline);
        self.input.close(until(deadline));
        for worker in [&self.waiter, &self.reader, &self.stderr_reader] {
            worker.join(until(deadline));
        }
        // A success that we caused by killing it would mislead.
        self.status.get().copied().filter(|status| left_by_itself || !status.success())
    }

    fn pid(&self) -> Option<u32> {
        Some(self.pid)
    }
}

fn read(mut pipe: impl Read, mut sink: impl FnMut(&[u8])) {
    let mut buffer = vec![0; fd::READ_BUFFER];
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        sink(&buffer[..length]);
    }
}
