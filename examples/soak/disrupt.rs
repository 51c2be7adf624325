//! The three disruptions. Each returns whether it really happened, since it can lose a race.

use std::os::fd::OwnedFd;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use steadfast::{State, mcp};

use crate::callers::Callers;
use crate::calls::below;
use crate::{Outcome, census, wait_until};

pub const IDLE_TIMEOUT: Duration = Duration::from_millis(20);

type Disruption = fn(&mcp::Client, &Callers) -> Outcome<bool>;

pub const KINDS: [Disruption; 3] = [kill, freeze, idle_stop];

fn kill(client: &mcp::Client, _: &Callers) -> Outcome<bool> {
    let Some(victim) = Victim::signal(client, Signal::KILL) else { return Ok(false) };
    victim.is_replaced_as_faulty(client)
}

/// The server is never continued. The client must notice, by its health check or a stuck write.
fn freeze(client: &mcp::Client, _: &Callers) -> Outcome<bool> {
    let Some(victim) = Victim::signal(client, Signal::STOP) else { return Ok(false) };
    let mut frozen = false;
    wait_until("the server is frozen", || {
        frozen = census::status(victim.pid).is_some_and(|(state, _)| state == 'T');
        frozen || has_exited(&victim.handle)
    })?;
    Ok(victim.is_replaced_as_faulty(client)? && frozen)
}

/// Calls resume at about the time of the stop, so that they race its timer and each of its steps.
fn idle_stop(client: &mcp::Client, callers: &Callers) -> Outcome<bool> {
    let pause = callers.pause()?;
    let before = client.counters().idle_stops;
    thread::sleep(IDLE_TIMEOUT - Duration::from_millis(2) + Duration::from_micros(below(10_000)));
    drop(pause);
    Ok(client.counters().idle_stops > before)
}

struct Victim {
    pid: u32,
    /// Unlike a pid, this cannot come to mean another process.
    handle: OwnedFd,
    epoch: u64,
    faults: u64,
}

impl Victim {
    fn signal(client: &mcp::Client, signal: Signal) -> Option<Self> {
        let (epoch, faults, pid) = (client.epoch(), client.counters().faults, client.pid()?);
        let handle = pidfd_open(Pid::from_raw(pid.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        if client.state() != State::Running || client.epoch() != epoch || has_exited(&handle) {
            return None;
        }
        pidfd_send_signal(&handle, signal).ok()?;
        Some(Self { pid, handle, epoch, faults })
    }

    fn is_replaced_as_faulty(&self, client: &mcp::Client) -> Outcome<bool> {
        wait_until("the server is replaced", || client.epoch() > self.epoch)?;
        if !has_exited(&self.handle) {
            Err(format!("server {} outlived the start of the next", self.pid))?;
        }
        Ok(client.counters().faults > self.faults)
    }
}

fn has_exited(process: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}
