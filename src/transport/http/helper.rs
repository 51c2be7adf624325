//! Headers that a program prints, as `headersHelper` in a config file asks.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;

use super::token::{Credential, Provider, Rejection};
use super::{Fault, POLL_INTERVAL, Site, credentials};
use crate::error::ErrorKind;
use crate::sync;
use crate::transport::{Process, fd};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT: u64 = 64 << 10;

pub(crate) struct HeaderHelper(pub(crate) Process);

impl Provider for HeaderHelper {
    /// No error quotes its output, which may be a secret.
    fn provide(&self, _: &Site, _: Option<&Rejection>) -> Result<Credential, Fault> {
        let failed = |why: &dyn std::fmt::Display| {
            Fault::new(ErrorKind::Unauthorized, format!("the header helper failed: {why}"))
        };
        let output = self.output().map_err(|error| failed(&error))?;
        let text = output.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&output);
        let given: BTreeMap<String, String> = serde_json::from_slice(text)
            .map_err(|_| failed(&"it must print a JSON object whose values are text"))?;
        let headers = credentials::header_map(&Vec::from_iter(given)).map_err(|it| failed(&it))?;
        Ok(Credential { headers, ..Credential::default() })
    }
}

impl HeaderHelper {
    fn output(&self) -> io::Result<Vec<u8>> {
        let mut command = self.0.command().map_err(io::Error::other)?;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = fd::without_spawns(|| command.spawn())?;
        collect(&mut child, Instant::now() + TIMEOUT).inspect_err(|_| {
            if child.try_wait().is_ok_and(|status| status.is_none()) {
                #[cfg(unix)]
                {
                    use rustix::process::{Pid, Signal, kill_process_group};
                    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                }
                _ = child.kill().and_then(|()| child.wait());
            }
        })
    }
}

fn collect(child: &mut Child, deadline: Instant) -> io::Result<Vec<u8>> {
    let too_slow = || io::Error::other(format!("it took longer than {TIMEOUT:?}"));
    let (stdout, (done, read)) = (child.stdout.take(), bounded(1));
    // It ends with the pipe, which a process that has left the helper's group can keep open.
    sync::spawn("helper", move || {
        let mut output = Vec::new();
        let outcome = stdout.map(|it| it.take(MAX_OUTPUT).read_to_end(&mut output));
        _ = done.send(outcome.transpose().map(|_| output));
    })?;
    let output = read.recv_deadline(deadline).map_err(|_| too_slow())??;
    if output.len() as u64 == MAX_OUTPUT {
        return Err(io::Error::other("it printed 64 KiB or more"));
    }
    while Instant::now() < deadline {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(output),
            Some(status) => return Err(io::Error::other(format!("it ended with {status}"))),
            None => std::thread::sleep(POLL_INTERVAL / 10),
        }
    }
    Err(too_slow())
}
