//! What the callers of a layer share, and the killing and freezing of its processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::json;
use steadfast::daemon::{Daemon, SessionState};
use steadfast::mcp;

use crate::calls::below;
use crate::layers::{self, Layer, SESSION};
use crate::network::{Cuts, Listener, Remote};
use crate::{HOST, Outcome, wait_until};

/// The first argument of the second calling process.
pub const GUEST: &str = "guest";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Server,
    /// The executor keeps it for half a minute after its caller's death, for a resumption.
    GuestsRemoteServer,
    Caller,
    Proxy,
    Daemon,
}

pub struct Site {
    layer: String,
    /// Every process but the daemon has this in its command line.
    ledger: PathBuf,
    daemon: Daemon,
    listener: Option<Listener>,
    remote: Option<Remote>,
    cuts: Arc<Cuts>,
    guest: Option<Child>,
    faults: BTreeMap<(Role, &'static str), u64>,
}

impl Site {
    pub fn new(layer: &str, ledger: &Path) -> Outcome<Self> {
        let (serve, cuts, mut remote) = (layers::serve(ledger)?, Arc::<Cuts>::default(), None);
        let entry = json!({ "command": serve[0], "args": serve[1..] });
        let config = json!({ "mcpServers": { "a": entry, "b": entry } });
        fs::write(ledger.with_extension("json"), config.to_string())?;
        let listener = match layer {
            "http-legacy" => Some(Listener::http(&serve, false, cuts.clone())?),
            "http-modern" => Some(Listener::http(&serve, true, cuts.clone())?),
            "websocket" => {
                let remote = remote.insert(Remote::listen(ledger.parent().ok_or("no folder")?)?);
                Some(Listener::relay(remote.address, cuts.clone())?)
            }
            _ => None,
        };
        let site = Self {
            layer: layer.into(),
            ledger: ledger.into(),
            daemon: layers::daemon(ledger)?,
            listener,
            remote,
            cuts,
            guest: None,
            faults: BTreeMap::new(),
        };
        if layer == "session" {
            site.start_session()?;
        }
        Ok(site)
    }

    fn start_session(&self) -> Outcome {
        let server = mcp::Client::builder(layers::server(&self.ledger)?).max_in_flight(64);
        Ok(self.daemon.session(SESSION).start(server)?)
    }

    fn address(&self) -> String {
        self.listener.as_ref().map(|it| it.address.to_string()).unwrap_or_default()
    }

    pub fn connect(&self) -> Outcome<Layer> {
        Layer::connect(&self.layer, &self.ledger, &self.address(), HOST)
    }

    /// The daemon or proxy that serves `layer`.
    pub fn relay(&self, layer: &Layer) -> Option<u32> {
        let proxy = layer.client.pid().filter(|pid| self.role(*pid) == Some(Role::Proxy));
        proxy.or_else(|| self.daemon_pid())
    }

    fn daemon_pid(&self) -> Option<u32> {
        Some(self.daemon.status().ok()??.pid)
    }

    fn role(&self, pid: u32) -> Option<Role> {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        match line.split('\0').nth(1).filter(|_| line.contains(&*self.ledger.to_string_lossy()))? {
            "serve" if line.contains(&format!("--\0{GUEST}")) => Some(Role::GuestsRemoteServer),
            "serve" => Some(Role::Server),
            "proxy" => Some(Role::Proxy),
            _ => (self.guest.as_ref()?.id() == pid).then_some(Role::Caller),
        }
    }

    fn processes(&self) -> Outcome<Vec<(u32, Role)>> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(pids.filter_map(|pid| Some((pid, self.role(pid)?))).collect())
    }

    /// Kills a process, or freezes it for a while. Returns whether it has.
    pub fn disrupt(&mut self, spares_relay: bool) -> Outcome<bool> {
        if self.guest.is_none() {
            self.start_guest()?;
            return Ok(false);
        }
        let mut all = self.processes()?;
        all.extend(self.daemon_pid().map(|pid| (pid, Role::Daemon)));
        all.retain(|(_, role)| match role {
            Role::Server | Role::Caller => true,
            Role::Proxy | Role::Daemon => !spares_relay,
            Role::GuestsRemoteServer => false,
        });
        // The roles take turns, so that even a short soak kills each.
        let fewest = all.iter().map(|(_, role)| self.count(*role)).min();
        all.retain(|(_, role)| Some(self.count(*role)) == fewest);
        let Some(&(pid, role)) = all.get(below(all.len().max(1) as u64) as usize) else {
            return Ok(false);
        };
        let handle =
            Pid::from_raw(pid as i32).and_then(|it| pidfd_open(it, PidfdFlags::empty()).ok());
        // Checked again, since the number may have gone to another process before it was opened.
        let is_ours = self.role(pid) == Some(role) || self.daemon_pid() == Some(pid);
        let (signal, fault) = if self.count(role) % 4 == 1 {
            (Signal::STOP, "freezes")
        } else {
            (Signal::KILL, "kills")
        };
        let Some(victim) = handle.filter(|it| is_ours && pidfd_send_signal(it, signal).is_ok())
        else {
            return Ok(false);
        };
        *self.faults.entry((role, fault)).or_default() += 1;
        if signal == Signal::STOP {
            thread::sleep(Duration::from_millis(below(300)));
            _ = pidfd_send_signal(&victim, Signal::CONT);
        } else if role == Role::Caller {
            self.guest.take().map(|mut guest| guest.wait()).transpose()?;
        } else if self.layer == "session" {
            let is_lost =
                || self.daemon.sessions().is_ok_and(|all| all[0].state == SessionState::Lost);
            wait_until("the session is lost", is_lost)?;
            self.daemon.session(SESSION).restart().or_else(|_| self.start_session())?;
        }
        Ok(true)
    }

    fn count(&self, role: Role) -> u64 {
        self.faults.iter().filter(|((victim, _), _)| *victim == role).map(|(_, count)| count).sum()
    }

    fn start_guest(&mut self) -> Outcome {
        let name = format!("{GUEST}{}", self.faults.values().sum::<u64>());
        let mut command = Command::new(env::current_exe()?);
        command.args([GUEST, &self.layer]).arg(&self.ledger).args([self.address(), name.clone()]);
        self.guest = Some(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);
        let log = self.ledger.with_file_name(format!("{name}-0.calls"));
        wait_until("the second caller has begun", || log.exists())
    }

    pub fn end_guest(&mut self) -> Outcome {
        match self.guest.take().map(|mut guest| guest.wait()).transpose()? {
            Some(status) if !status.success() => Err(format!("the second caller: {status}").into()),
            _ => Ok(()),
        }
    }

    pub fn stop(&mut self) -> Outcome {
        self.daemon.stop()?;
        let is_kept = |(_, role): &(u32, Role)| *role == Role::GuestsRemoteServer;
        wait_until("each server has ended", || {
            self.processes().is_ok_and(|all| all.iter().all(is_kept))
        })?;
        self.remote = None;
        wait_until("no process is left", || self.processes().is_ok_and(|all| all.is_empty()))
    }

    pub fn summary(&self) -> String {
        let faults = self.faults.iter().map(|((role, fault), n)| format!("{n} {role:?} {fault}, "));
        format!("{}{} cuts", String::from_iter(faults), self.cuts.load(SeqCst))
    }
}
