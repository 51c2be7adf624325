//! One running server process: writing to it, ending it, and proving what it never read.

use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;

use super::group::{self, Group, Pipes};
use super::output::{self, Finish};
use crate::transport::worker::{READER_EXIT, Worker};
use crate::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, fd};

/// The time to exit after stdin is closed, and again after `SIGTERM`.
const GRACE: Duration = Duration::from_secs(2);

pub(in crate::transport) struct Running {
    pid: u32,
    stdin: Mutex<Option<OwnedFd>>,
    group: Mutex<Group>,
    /// Exit and end of output are watched apart: a grandchild can hold the pipe of a dead server,
    /// and a server can close its pipe and live.
    waiter: Worker,
    reader: Worker,
    finish_reading: Mutex<Option<Finish>>,
    inbox: Inbox,
}

impl Running {
    pub(crate) fn new(
        group: Group,
        Pipes { stdin, stdout, stderr }: Pipes,
        inbox: &Inbox,
        role: &'static str,
        on_stdout: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<Self, Fault> {
        let server = group.server();
        let (finish, finish_reading) =
            Finish::new().map_err(|error| fd::lost("cannot open a descriptor", error))?;
        let reader = Worker::spawn("reader", inbox, move |inbox| {
            output::read(&stdout, &stderr, &finish, inbox, role, on_stdout)
        })?;
        let waiter = Worker::spawn("waiter", inbox, move |inbox| {
            group::await_exit(server, || {
                let why = format!(
                    "the {role} or a child of it tried to use the terminal, as ssh, sudo and git \
                     do to ask a question: give it its answer beforehand, in an agent or a key"
                );
                inbox.fail_connection(Fault::lost(why).permanent());
            });
            inbox.fail_connection(Fault::lost(format!("the {role} exited")));
        })?;
        Ok(Self {
            pid: server.as_raw_pid().unsigned_abs(),
            stdin: Mutex::new(Some(stdin)),
            group: Mutex::new(group),
            waiter,
            reader,
            finish_reading: Mutex::new(Some(finish_reading)),
            inbox: inbox.clone(),
        })
    }

    /// Writes `bytes` in one piece. Callers must take turns, as the wait for stdin has no deadline.
    #[cfg(feature = "executor")]
    pub(in crate::transport) fn write(
        &self,
        bytes: &[u8],
        deadline: Instant,
        abandoned: &dyn Fn() -> bool,
    ) -> Result<usize, SendError> {
        let stdin = self.stdin.lock();
        let stdin = stdin.as_ref().ok_or(SendError::Abandoned)?;
        fd::write_all(stdin.as_fd(), bytes, deadline, &|_| abandoned())
    }

    /// Waits for the pipes to end too: behind a launcher such as `npx`, the real server holds them.
    fn await_end(&self) {
        let deadline = Instant::now() + GRACE;
        self.waiter.join(GRACE);
        self.reader.join(deadline.saturating_duration_since(Instant::now()));
    }
}

impl Link for Running {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        match &*self.stdin.lock() {
            Some(stdin) => fd::write_frame(stdin.as_fd(), message),
            None => Err(SendError::Abandoned),
        }
    }

    /// An abort keeps stdin open. Closing it would let the server run a request that lacks only
    /// its newline, and would lose the proof of what was never read.
    ///
    /// It also gives no time to end, unless the server was never sent a call. A launcher such as
    /// `docker run` needs that time to remove what it has started.
    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        let mut group = self.group.lock();
        if stop == Stop::Graceful {
            self.stdin.lock().take();
            self.await_end();
        }
        if stop == Stop::Graceful || !self.inbox.was_called() {
            group.signal(Signal::TERM);
            // A stopped process would not act on it.
            group.signal(Signal::CONT);
            self.await_end();
        }
        let status = group.kill(|within| self.waiter.join(within));
        self.finish_reading.lock().take();
        self.reader.join(READER_EXIT);
        status
    }

    /// The bytes left in the pipe are proof only once it has no reader, which `POLLERR` shows.
    /// Until then, a process that escaped the group could still read them.
    #[cfg(target_os = "linux")]
    fn unread(&self) -> Option<u64> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};

        let stdin = self.stdin.lock();
        let stdin = stdin.as_ref()?;
        let mut watched = [PollFd::new(stdin, PollFlags::empty())];
        // A dying process's threads may take a moment more than its exit to let go of the pipe.
        poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 50_000_000 })).ok()?;
        watched[0]
            .revents()
            .contains(PollFlags::ERR)
            .then(|| rustix::io::ioctl_fionread(stdin).ok())?
    }

    fn pid(&self) -> Option<u32> {
        Some(self.pid)
    }
}
