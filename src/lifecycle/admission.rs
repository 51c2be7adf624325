//! The callers' side of the machine: the queue, leases and pins.

use std::time::Instant;

use super::{Effects, Epoch, Machine, Mismatch, Phase};
use crate::error::{ErrorKind, Fault};

/// A call's place in the queue. Give it to [`Machine::poll_admission`] or [`Machine::withdraw`].
#[derive(Debug)]
#[must_use = "a ticket that is dropped keeps its place in the queue"]
pub struct Ticket {
    machine: u64,
    number: u64,
    /// Starts up to this epoch failed before the call came, or it has been told of them.
    seen: Epoch,
    /// The only server that the call may have.
    bound_to: Option<Epoch>,
}

/// A call's right to use the server. Give it to [`Machine::release`] or [`Machine::readmit`].
#[derive(Debug)]
#[must_use = "a lease that is dropped keeps the server in use"]
pub struct Lease {
    machine: u64,
    epoch: Epoch,
    is_bound: bool,
}

impl Lease {
    /// The server that was running when the lease was granted.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }
}

/// A standing demand for a server. Give it to [`Machine::unpin`].
#[derive(Debug)]
#[must_use = "a pin that is dropped keeps the server up"]
pub struct Pin {
    machine: u64,
}

/// The answer to a call that asks for the server.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Admission {
    /// The server is running, and it is this call's turn.
    Granted(Lease),
    /// Sleep until woken, and poll again.
    Wait(Ticket),
    /// A start failed while the call waited. Poll again to wait for the next, or withdraw.
    StartFailed(Ticket, Fault),
    /// The call has left the queue, because of a shutdown or a hold, since the server that it is
    /// bound to is gone, or since its ticket or lease is another machine's.
    Refused(Fault),
}

impl Machine {
    /// A call arrives, and joins the end of the queue. In `Idle` it starts a server.
    pub fn admit(&mut self, now: Instant) -> (Admission, Effects) {
        self.admit_to(None, now)
    }

    /// Like [`admit`](Self::admit), for a call that may be bound to the server of one `epoch`. Such
    /// a call is refused unless that server is running, at each attempt, and starts no other.
    pub fn admit_to(&mut self, epoch: Option<u64>, now: Instant) -> (Admission, Effects) {
        let ticket = self.issue_ticket(epoch);
        self.waiters.push_back(ticket.number);
        self.poll_admission(ticket, now)
    }

    /// A call that wants another attempt trades its lease for the head of the queue. This is one
    /// step, so that there is no moment at which the server looks unwanted.
    pub fn readmit(&mut self, lease: Lease, now: Instant) -> (Admission, Effects) {
        if let Err(mismatch) = self.compare_machine(lease.machine) {
            return refuse_foreign(mismatch);
        }
        let ticket = self.issue_ticket(lease.is_bound.then_some(lease.epoch));
        self.waiters.push_front(ticket.number);
        self.end_lease(now);
        self.poll_admission(ticket, now)
    }

    /// A call that waits asks again.
    pub fn poll_admission(&mut self, ticket: Ticket, now: Instant) -> (Admission, Effects) {
        match self.compare_machine(ticket.machine) {
            Ok(()) => (self.decide(ticket, now), self.finish()),
            Err(mismatch) => refuse_foreign(mismatch),
        }
    }

    /// A call stops waiting. A start that it caused goes on.
    pub fn withdraw(&mut self, ticket: Ticket) -> Result<Effects, Mismatch> {
        self.compare_machine(ticket.machine)?;
        self.leave_queue(ticket);
        Ok(self.finish())
    }

    /// A call ends, which restarts the idle clock. It applies in any state.
    pub fn release(&mut self, lease: Lease, now: Instant) -> Result<Effects, Mismatch> {
        self.compare_machine(lease.machine)?;
        self.end_lease(now);
        Ok(self.finish())
    }

    /// Keeps a server up: it is started now, or after a hold, restarted after each failure, and not
    /// stopped for being unused. After a shutdown a pin has no effect.
    pub fn pin(&mut self, now: Instant) -> (Pin, Effects) {
        self.pins += 1;
        match &self.phase {
            Phase::Idle { hold: Some(hold) } if now < hold.until => self.require_supervisor(),
            Phase::Idle { .. } => self.start(now, "a pin needs the server"),
            _ => {}
        }
        (Pin { machine: self.id }, self.finish())
    }

    /// A pin ends, which restarts the idle clock. It applies in any state.
    pub fn unpin(&mut self, pin: Pin, now: Instant) -> Result<Effects, Mismatch> {
        self.compare_machine(pin.machine)?;
        debug_assert!(self.pins > 0, "a pin that was not counted");
        self.pins -= 1;
        self.reset_idle_clock(now);
        self.effects.wake = true;
        Ok(self.finish())
    }

    /// Puts what a waiter was waiting for into the fault of its timeout.
    pub(crate) fn explain_wait(&self, timeout: Fault) -> Fault {
        match (&self.phase, &self.outage) {
            _ if timeout.kind() != ErrorKind::Timeout => timeout,
            (_, Some(outage)) => (outage.cause.clone())
                .with_kind(ErrorKind::RecoveryTimeout)
                .context("timed out while the server was recovering"),
            (Phase::Starting { .. }, _) => Fault::new(
                ErrorKind::StillStarting,
                "timed out while the server was still starting",
            ),
            _ => Fault::new(ErrorKind::Timeout, "timed out while waiting for its turn"),
        }
    }

    fn decide(&mut self, mut ticket: Ticket, now: Instant) -> Admission {
        debug_assert!(self.waiters.contains(&ticket.number), "a ticket that is not in the queue");
        if self.is_closing() {
            self.leave_queue(ticket);
            return Admission::Refused(Fault::shut_down());
        }
        let running = matches!(self.phase, Phase::Running { .. }).then_some(self.epoch);
        if ticket.bound_to.is_some() && ticket.bound_to != running {
            self.leave_queue(ticket);
            let why = "the server that this call is bound to is gone, with all that it remembered";
            return Admission::Refused(Fault::new(ErrorKind::ServerReplaced, why));
        }
        if let Some((epoch, cause)) = &self.failed_start
            && *epoch > ticket.seen
        {
            ticket.seen = *epoch;
            return Admission::StartFailed(ticket, cause.clone());
        }
        match &self.phase {
            Phase::Idle { hold: Some(hold) } if now < hold.until => {
                let note = format!("no restart for another {:.1?}", hold.until - now);
                let fault = hold.cause.clone().context(note);
                self.leave_queue(ticket);
                return Admission::Refused(fault);
            }
            Phase::Idle { .. } => self.start(now, "a call needs the server"),
            Phase::Running { .. } => {
                let free = self.policy.max_in_flight.saturating_sub(self.leases);
                let mut next_up = self.waiters.iter().take(free);
                if let Some(place) = next_up.position(|number| *number == ticket.number) {
                    self.waiters.remove(place);
                    self.leases += 1;
                    let (epoch, is_bound) = (self.epoch, ticket.bound_to.is_some());
                    return Admission::Granted(Lease { machine: self.id, epoch, is_bound });
                }
            }
            _ => {}
        }
        Admission::Wait(ticket)
    }

    fn issue_ticket(&mut self, bound_to: Option<Epoch>) -> Ticket {
        self.tickets_issued += 1;
        let seen = self.failed_start.as_ref().map_or(0, |(epoch, _)| *epoch);
        Ticket { machine: self.id, number: self.tickets_issued, seen, bound_to }
    }

    fn leave_queue(&mut self, ticket: Ticket) {
        self.waiters.retain(|number| *number != ticket.number);
        self.effects.wake = true;
    }

    fn end_lease(&mut self, now: Instant) {
        debug_assert!(self.leases > 0, "a lease that was not counted");
        self.leases -= 1;
        // Until the idle timeout is due, the supervisor will wake for it without our help.
        let overdue = self.idle_at().is_some_and(|idle_at| now >= idle_at);
        let running = matches!(self.phase, Phase::Running { .. });
        self.effects.wake |= !running || overdue || !self.waiters.is_empty();
        self.reset_idle_clock(now);
    }

    fn reset_idle_clock(&mut self, now: Instant) {
        if let Phase::Running { last_used, .. } = &mut self.phase {
            *last_used = now;
        }
    }

    fn compare_machine(&self, id: u64) -> Result<(), Mismatch> {
        if id == self.id { Ok(()) } else { Err(Mismatch::Machine) }
    }
}

fn refuse_foreign(mismatch: Mismatch) -> (Admission, Effects) {
    let fault = Fault::new(ErrorKind::InvalidInput, mismatch.to_string()).with_source(mismatch);
    (Admission::Refused(fault), Effects::default())
}
