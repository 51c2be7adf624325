//! The server's process group, which holds whatever the server spawns, and its watchdog.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{self as sys, Pid, Signal, WaitId, WaitIdOptions};

use crate::transport::fd;

/// Its stdin is a pipe from us, so `read` returns when we die. The parent-death signal would miss
/// grandchildren, and would fire when the spawning thread ends.
const WATCHDOG: &str =
    "trap '' HUP INT TERM TTIN TTOU; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";
/// Only a process that is stuck in the kernel outlives `SIGKILL` for this long.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);

/// A spawn that takes longer, as from a network file system that hangs, holds up no other.
const SPAWN_TURN_TIMEOUT: Duration = Duration::from_secs(2);

/// All watchdogs read one pipe, which saves a descriptor for each server.
type WatchedPipe = (PipeReader, PipeWriter);

pub(crate) struct Pipes {
    pub(super) stdin: OwnedFd,
    pub(super) stdout: OwnedFd,
    pub(super) stderr: OwnedFd,
}

/// The leader is reaped last. Until then its id, which is the group's, cannot be reused.
pub(crate) struct Group {
    id: Pid,
    server: Child,
    watchdog: Option<(Child, Arc<WatchedPipe>)>,
    killed: bool,
}

impl Group {
    pub(crate) fn spawn(command: Command, watchdog: bool) -> io::Result<(Self, Pipes)> {
        // One at a time, since a spawn needs more than twice the descriptors that a server keeps.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.try_lock_for(SPAWN_TURN_TIMEOUT);
        fd::without_spawns(|| Self::spawn_alone(command, watchdog))
    }

    fn spawn_alone(mut command: Command, watchdog: bool) -> io::Result<(Self, Pipes)> {
        let ((server_stdin, stdin), (stdout, server_stdout), (stderr, server_stderr)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        let pipes =
            Pipes { stdin: make_exclusive(stdin)?, stdout: stdout.into(), stderr: stderr.into() };
        for pipe in [&pipes.stdin, &pipes.stdout, &pipes.stderr] {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        let mut watchdog = if watchdog { spawn_watchdog()? } else { None };
        let leader = watchdog.as_ref().map(|(shell, _)| Pid::from_child(shell));
        command.stdin(server_stdin).stdout(server_stdout).stderr(server_stderr);
        let server = command.process_group(Pid::as_raw(leader)).spawn().inspect_err(|_| {
            if let Some((watchdog, _)) = &mut watchdog {
                _ = watchdog.kill().and_then(|()| watchdog.wait());
            }
        })?;
        let id = leader.unwrap_or(Pid::from_child(&server));
        Ok((Self { id, server, watchdog, killed: false }, pipes))
    }

    pub(super) fn server(&self) -> Pid {
        Pid::from_child(&self.server)
    }

    pub(super) fn signal(&self, signal: Signal) {
        _ = sys::kill_process_group(self.id, signal);
        // A server that has made itself a group's leader is no longer in ours.
        if let Some(own) = self.servers_own_group() {
            _ = sys::kill_process_group(own, signal);
        }
    }

    /// Until the server is reaped, a group with its id can only be one that it made. `getpgid`
    /// would tell whether there is one, but on macOS it does not answer for a zombie.
    fn servers_own_group(&self) -> Option<Pid> {
        let server = self.server();
        (server != self.id).then_some(server)
    }

    /// Kills the group, and waits until it is dead. `exited` waits for the server itself.
    pub(super) fn kill(&mut self, exited: impl FnOnce(Duration) -> bool) -> Option<ExitStatus> {
        if std::mem::replace(&mut self.killed, true) {
            return None;
        }
        self.signal(Signal::KILL);
        // It may have joined a group of somebody else's.
        _ = self.server.kill();
        let groups = [Some(self.id), self.servers_own_group()];
        let deadline = Instant::now() + DEATH_TIMEOUT;
        let status = exited(DEATH_TIMEOUT).then(|| self.server.wait().ok()).flatten();
        self.watchdog.take().map(|(mut shell, _)| shell.wait());
        // Grandchildren are seldom ours to wait for, so there is no event for their death.
        while groups.into_iter().flatten().any(has_living_member) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        // Orphans become our children if we are a container's first process, so reap them.
        for group in groups.into_iter().flatten() {
            let exited = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
            while let Ok(Some(_)) = sys::waitid(WaitId::Pgid(Some(group)), exited) {}
        }
        status
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill(|_| true);
    }
}

/// The proof of non-delivery counts the bytes left in this pipe, so nobody else may add any.
fn make_exclusive(stdin: PipeWriter) -> io::Result<OwnedFd> {
    // A copy is never descriptor 1 or 2, where a host that had closed those would print.
    let stdin = OwnedFd::from(stdin.try_clone()?);
    // Linux would let the server open `/dev/stdin` for writing. Others refuse this, and give no proof.
    _ = rustix::fs::fchmod(&stdin, rustix::fs::Mode::RUSR);
    Ok(stdin)
}

fn watched_pipe() -> io::Result<Arc<WatchedPipe>> {
    static CURRENT: Mutex<Weak<WatchedPipe>> = Mutex::new(Weak::new());
    let mut current = CURRENT.lock();
    let pipe = current.upgrade().map_or_else(|| io::pipe().map(Arc::new), Ok)?;
    *current = Arc::downgrade(&pipe);
    Ok(pipe)
}

fn spawn_watchdog() -> io::Result<Option<(Child, Arc<WatchedPipe>)>> {
    let pipe = watched_pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, "steadfast-watchdog"]).current_dir("/").process_group(0);
    shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    match shell.stdin(pipe.0.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        spawned => Ok(Some((spawned?, pipe))),
    }
}

/// Blocks until the process has exited, and leaves it unreaped.
///
/// The group is never the terminal's foreground, so the system stops all of it when one member
/// reads from the terminal or changes its modes. That calls `on_terminal_use`.
pub(super) fn await_exit(pid: Pid, on_terminal_use: impl Fn()) {
    let wait = |options| rustix::io::retry_on_intr(|| sys::waitid(WaitId::Pid(pid), options));
    let changed = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
    while let Ok(Some(status)) = wait(changed)
        && let Some(signal) = status.stopping_signal()
    {
        if [Signal::TTIN, Signal::TTOU].map(Signal::as_raw).contains(&signal) {
            on_terminal_use();
        }
        // A stop is reported again until it is consumed.
        _ = wait(WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
    }
}

/// A zombie still takes signals, and in a container nobody may ever reap it.
#[cfg(target_os = "linux")]
fn has_living_member(group: Pid) -> bool {
    let lives_in_group = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let mut fields =
            stat.rsplit(|byte| *byte == b')').next()?.trim_ascii().split(|byte| *byte == b' ');
        let (state, its_group, threads) = (fields.next()?, fields.nth(1)?, fields.nth(14)?);
        // The state is only that of its first thread.
        let is_dead = matches!(state, b"Z" | b"X") && matches!(threads, b"0" | b"1");
        Some(!is_dead && its_group == group.to_string().as_bytes())
    };
    sys::test_kill_process_group(group).is_ok()
        && std::fs::read_dir("/proc")
            .is_ok_and(|all| all.flatten().any(|entry| lives_in_group(entry) == Some(true)))
}

/// macOS answers `EPERM` for a group that has only zombies.
#[cfg(not(target_os = "linux"))]
fn has_living_member(group: Pid) -> bool {
    sys::test_kill_process_group(group).is_ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_process_lives_until_its_last_thread_has_ended() {
        const FIRST_THREAD_ENDS: &str = "import ctypes, os, threading
threading.Thread(target=os.read, args=(0, 1)).start(); ctypes.CDLL(None).pthread_exit(None)";
        let mut python = Command::new("python3");
        python.args(["-c", FIRST_THREAD_ENDS]).stdin(Stdio::piped()).process_group(0);
        let mut python = python.spawn().unwrap();
        let (pid, deadline) = (Pid::from_child(&python), Instant::now() + Duration::from_secs(60));
        while !std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") Z ") {
            assert!(Instant::now() < deadline, "its first thread never ended");
            std::thread::sleep(Duration::from_millis(5));
        }
        let lived = has_living_member(pid);
        python.kill().unwrap();
        await_exit(pid, || {});
        assert_eq!((lived, has_living_member(pid)), (true, false));
        python.wait().unwrap();
    }
}
