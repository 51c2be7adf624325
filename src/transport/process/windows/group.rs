//! The server's job object, which holds whatever the server spawns.

use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use win32job::{ExtendedLimitInfo, Job};

/// The server gets a hidden console of its own, which our Ctrl-C does not reach either.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;
/// Without this variable a process cannot open a socket or get random numbers.
const SYSTEM_ROOT: &str = "SystemRoot";
/// Without it, the `.cmd` file that npm installs would run a `node` from the working directory.
const PATH_ONLY: &str = "NoDefaultCurrentDirectoryInExePath";

/// Two jobs, one inside the other, since a job is killed by closing it and then answers no more.
pub(crate) struct Group {
    outer: Option<Job>,
    /// Tells when all are dead.
    inner: Job,
}

impl Group {
    /// The system closes our handles however we end, so with `watchdog` it ends the server too.
    pub(crate) fn spawn(mut command: Command, watchdog: bool) -> io::Result<(Self, Child)> {
        let (outer, inner) = (Job::create()?, Job::create()?);
        if watchdog {
            kill_on_close(&outer)?;
        }
        for (name, value) in
            [(SYSTEM_ROOT, env::var_os(SYSTEM_ROOT)), (PATH_ONLY, Some("1".into()))]
        {
            if !command.get_envs().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                command.envs(value.map(|value| (name, value)));
            }
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Safe Rust cannot resume a suspended process, so it joins while it is being loaded.
        let mut server = command.creation_flags(CREATE_NO_WINDOW).spawn()?;
        let handle = server.as_raw_handle() as isize;
        let joined = outer.assign_process(handle).and_then(|()| inner.assign_process(handle));
        // One that has exited cannot join, and its status and stderr say more than that error.
        if let Err(error) = joined
            && server.try_wait()?.is_none()
        {
            _ = server.kill();
            let error = io::Error::from(error);
            return Err(io::Error::other(format!("it cannot be put in a job object: {error}")));
        }
        Ok((Self { outer: Some(outer), inner }, server))
    }

    /// Kills every member. Each of them then has the exit code 0.
    pub(super) fn kill(&mut self) {
        if let Some(outer) = self.outer.take() {
            _ = kill_on_close(&outer);
        }
    }

    /// A job signals no event when it empties.
    pub(super) fn await_death(&self, deadline: Instant) {
        while self.inner.query_process_id_list().is_ok_and(|members| !members.is_empty())
            && Instant::now() < deadline
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

fn kill_on_close(job: &Job) -> io::Result<()> {
    Ok(job.set_extended_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?)
}
