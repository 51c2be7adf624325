//! Reaches the daemon, and starts it if nobody holds its lock.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::daemon::directory::{Directory, Lock, cannot};
use crate::daemon::hello::{self, Hello, MAX_HELLO, VERSION, Welcome};
use crate::daemon::{Daemon, Status};
use crate::error::secrets::Secrets;
use crate::transport::fd;

pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// There is no event for a socket's appearing. Only a client that finds no daemon waits so.
const PAUSE: Duration = Duration::from_millis(4);
/// A daemon that keeps exiting before it admits anyone is broken, not idle.
const MAX_STARTS: u32 = 3;

pub(super) struct Dial<'a> {
    daemon: &'a Daemon,
    directory: Directory,
    timeout: Duration,
    deadline: Instant,
    is_abandoned: &'a dyn Fn() -> bool,
}

pub(crate) fn status(daemon: &Daemon) -> io::Result<Option<Status>> {
    match Dial::new(daemon, ANSWER_TIMEOUT, &|| false)?.greet(&Hello::Status)? {
        Some((_, Welcome::Status(status))) => Ok(Some(status)),
        Some((_, other)) => Err(other.into_error(&Hello::Status)),
        None => Ok(None),
    }
}

pub(crate) fn stop(daemon: &Daemon) -> io::Result<bool> {
    let dial = Dial::new(daemon, ANSWER_TIMEOUT, &|| false)?;
    loop {
        match dial.greet(&Hello::Stop)? {
            Some((socket, Welcome::Stopping)) => {
                let closed = Dial::new(daemon, STOP_TIMEOUT, &|| false)?.read_line(&socket);
                return closed.map(|_| true);
            }
            Some((_, other)) => return Err(other.into_error(&Hello::Stop)),
            None if !dial.directory.file("lock").exists() => return Ok(false),
            None => match dial.directory.lock()? {
                Some(lock) => {
                    lock.release();
                    return Ok(false);
                }
                // It is starting or exiting.
                None => dial.pause()?,
            },
        }
    }
}

impl<'a> Dial<'a> {
    pub(super) fn new(
        daemon: &'a Daemon,
        timeout: Duration,
        is_abandoned: &'a dyn Fn() -> bool,
    ) -> io::Result<Self> {
        let deadline = Instant::now() + timeout;
        Ok(Self { daemon, directory: daemon.locate()?, timeout, deadline, is_abandoned })
    }

    /// Returns a connection that the daemon has admitted, which keeps it from exiting as idle.
    pub(super) fn connect(&self, hello: &Hello) -> io::Result<(UnixStream, Secrets)> {
        let greeted = match hello {
            // A new daemon would not have the session.
            Hello::Session { .. } => self.greet(hello)?,
            _ => Some(self.greet_or_start(hello)?),
        };
        match greeted {
            Some((socket, Welcome::Admitted)) => Ok((socket, Secrets::default())),
            Some((socket, Welcome::Joined(secrets))) => Ok((socket, secrets)),
            other => Err(other.map_or(Welcome::NoSession, |it| it.1).into_error(hello)),
        }
    }

    pub(super) fn greet_or_start(&self, hello: &Hello) -> io::Result<(UnixStream, Welcome)> {
        let mut starts = 0;
        loop {
            match self.greet(hello)? {
                Some(greeted) => return Ok(greeted),
                None => self.directory.create()?,
            }
            // A frozen daemon keeps its lock, so no second one is started.
            if let Some(lock) = self.directory.lock()? {
                if starts == MAX_STARTS {
                    let (executable, log) = (&self.daemon.executable, self.directory.file("log"));
                    return Err(io::Error::other(format!(
                        "{} does not come up as a daemon; see {}",
                        executable.display(),
                        log.display()
                    )));
                }
                starts += 1;
                self.start(lock)?;
            }
            self.pause()?;
        }
    }

    /// `None` if there is no daemon, or it left without an answer. No call has been written.
    pub(super) fn greet(&self, hello: &Hello) -> io::Result<Option<(UnixStream, Welcome)>> {
        let socket = match self.directory.connect() {
            Ok(Some(socket)) => socket,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(self.timed_out()),
            other => return other.map(|_| None),
        };
        let line = hello::line(hello)?;
        if line.len() > MAX_HELLO {
            let why = "the server's command and environment are too large for the daemon";
            return Err(io::Error::other(why));
        }
        // If the write fails, the daemon may still have sent its reason for hanging up.
        _ = fd::write_all(socket.as_fd(), &line, self.deadline, &|_| self.check().is_err());
        let Some(line) = self.read_line(&socket)? else { return Ok(None) };
        Ok(Some((socket, serde_json::from_slice(&line)?)))
    }

    /// The daemon sends no more until it is asked, so this cannot read past the line.
    fn read_line(&self, socket: &UnixStream) -> io::Result<Option<Vec<u8>>> {
        let (mut line, mut buffer) = (Vec::new(), [0; 4096]);
        while !line.ends_with(b"\n") && line.len() < MAX_HELLO {
            self.check()?;
            let interval = Timespec::try_from(fd::POLL_INTERVAL).ok();
            _ = poll(&mut [PollFd::new(socket, PollFlags::IN)], interval.as_ref());
            let read = fd::read_some(socket, &mut buffer, &mut |bytes| line.extend(bytes));
            if !matches!(read, Ok(Some(_))) {
                return Ok(None);
            }
        }
        Ok(Some(line))
    }

    /// The child starts a new session, spawns the daemon and exits, so we need not reap the daemon.
    fn start(&self, lock: Lock) -> io::Result<()> {
        let executable = &self.daemon.executable;
        let is_path = executable.components().count() > 1;
        let program = if is_path { std::path::absolute(executable)? } else { executable.clone() };
        let mut child = Command::new(program)
            .args(["daemon", "run", "--detach", &format!("v{VERSION}")])
            .current_dir("/")
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("STEADFAST_DIR", &self.directory.base)
            .stdin(lock.0)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot("start the daemon", executable))?;
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) => {}
                // It has exited, and a process that ignores SIGCHLD is not told how.
                Err(_) => return Ok(()),
            }
            self.pause().inspect_err(|_| _ = child.kill().and_then(|()| child.wait()))?;
        };
        let Some(stderr) = child.stderr.filter(|_| !status.success()) else { return Ok(()) };
        let mut output = Vec::new();
        rustix::io::ioctl_fionbio(&stderr, true)?;
        _ = stderr.take(4096).read_to_end(&mut output);
        let why = format!("{status}: {}", String::from_utf8_lossy(output.trim_ascii()));
        Err(cannot("start the daemon", executable)(io::Error::other(why)))
    }

    fn pause(&self) -> io::Result<()> {
        self.check().map(|()| thread::sleep(PAUSE))
    }

    fn check(&self) -> io::Result<()> {
        let is_over = (self.is_abandoned)() || Instant::now() >= self.deadline;
        if is_over { Err(self.timed_out()) } else { Ok(()) }
    }

    fn timed_out(&self) -> io::Error {
        let why = format!(
            "the daemon did not answer within {:.1?}; if it is frozen, end the process that holds {}",
            self.timeout,
            self.directory.file("lock").display()
        );
        io::Error::new(io::ErrorKind::TimedOut, why)
    }
}
