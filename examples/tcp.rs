//! Supervises a plain TCP connection with `steadfast::lifecycle`. There is no JSON-RPC here.
//!
//! The connection is made on demand, made again after it breaks, and closed when it is unused.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use steadfast::ErrorKind;
use steadfast::lifecycle::{Admission, Effects, Machine, Order, Policy, Reaped, State};
use steadfast::protocol::Fault;

const TIMEOUT: Duration = Duration::from_secs(10);

struct Supervised {
    address: SocketAddr,
    state: Mutex<(Machine, Option<Arc<TcpStream>>)>,
    changed: Condvar,
}

impl Supervised {
    /// Sends one byte, and returns the byte that comes back.
    fn call(&self, byte: u8) -> Result<u8, Box<dyn Error>> {
        let deadline = Instant::now() + TIMEOUT;
        let mut state = self.state.lock();
        let mut answer = state.0.admit(Instant::now());
        let lease = loop {
            self.carry_out(answer.1);
            let (ticket, failure) = match answer.0 {
                Admission::Granted(lease) => break lease,
                Admission::Wait(ticket) => {
                    let late = self.changed.wait_until(&mut state, deadline).timed_out();
                    (ticket, late.then(|| Fault::new(ErrorKind::Timeout, "timed out")))
                }
                Admission::StartFailed(ticket, fault) => (ticket, Some(fault)),
                refusal => return Err(format!("{refusal:?}").into()),
            };
            if let Some(fault) = failure {
                self.carry_out(state.0.withdraw(ticket)?);
                return Err(fault.into());
            }
            answer = state.0.poll_admission(ticket, Instant::now());
        };
        let stream = state.1.clone().expect("a lease is granted only while there is a connection");
        drop(state);

        let (mut stream, mut reply) = (&*stream, [0]);
        let outcome = stream.write_all(&[byte]).and_then(|()| stream.read_exact(&mut reply));

        let machine = &mut self.state.lock().0;
        if let Err(error) = &outcome {
            // A mismatch means that the machine has moved on, so there is nothing to do.
            let reported = machine.handle_fault(lease.epoch(), Instant::now(), lost(error));
            self.carry_out(reported.unwrap_or_default());
        }
        self.carry_out(machine.release(lease, Instant::now())?);
        Ok(outcome.map(|()| reply[0])?)
    }

    /// Obeys the machine until it is shut down. One thread stays for all that time, so
    /// `Effects::spawn_supervisor` needs no action.
    fn supervise(&self) {
        let mut state = self.state.lock();
        loop {
            let (order, effects) = state.0.poll_order(Instant::now(), None);
            self.carry_out(effects);
            let reported = match order {
                Order::Start { epoch, deadline, .. } => {
                    drop(state);
                    let stream = self.connect(deadline);
                    state = self.state.lock();
                    match stream {
                        Ok(stream) => {
                            state.1 = Some(Arc::new(stream));
                            state.0.handle_ready(epoch, Instant::now())
                        }
                        Err(error) => state.0.handle_fault(epoch, Instant::now(), lost(&error)),
                    }
                }
                Order::Kill { epoch, .. } | Order::Stop { epoch, .. } => {
                    state.1 = None;
                    state.0.handle_reaped(epoch, Instant::now(), Reaped::default())
                }
                Order::Exit if state.0.is_closed() => return,
                Order::Wait(Some(until)) => {
                    self.changed.wait_until(&mut state, until);
                    continue;
                }
                _ => {
                    self.changed.wait(&mut state);
                    continue;
                }
            };
            self.carry_out(reported.unwrap_or_default());
        }
    }

    fn connect(&self, deadline: Instant) -> io::Result<TcpStream> {
        let left = deadline.saturating_duration_since(Instant::now());
        let stream = TcpStream::connect_timeout(&self.address, left)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(stream)
    }

    /// This prints under the lock to keep the example short. A real driver would unlock first.
    fn carry_out(&self, effects: Effects) {
        for change in effects.transitions {
            println!(
                "  {} -> {} (epoch {}): {}",
                change.from, change.to, change.epoch, change.cause
            );
        }
        if effects.wake {
            self.changed.notify_all();
        }
    }
}

fn lost(error: &io::Error) -> Fault {
    Fault::new(ErrorKind::ConnectionLost, error.to_string())
}

/// Answers each byte with the next one, and hangs up on a zero.
fn serve(listener: TcpListener) {
    for mut stream in listener.incoming().flatten() {
        let mut byte = [0];
        while stream.read_exact(&mut byte).is_ok() && byte != [0] {
            _ = stream.write_all(&[byte[0].wrapping_add(1)]);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::Builder::new().name("server".into()).spawn(|| serve(listener))?;

    let mut policy = Policy::default();
    policy.idle_timeout = Some(Duration::from_millis(200));
    policy.health_interval = None;
    // Replies carry no id, so calls must take turns.
    policy.max_in_flight = 1;
    let state = Mutex::new((Machine::new(policy), None));
    let link = Arc::new(Supervised { address, state, changed: Condvar::new() });
    let shared = link.clone();
    let supervisor =
        thread::Builder::new().name("supervisor".into()).spawn(move || shared.supervise())?;

    println!("1 + 1 = {}", link.call(1)?);
    println!("the server hangs up: {}", link.call(0).expect_err("a zero gets no reply"));
    println!("2 + 1 = {}", link.call(2)?);

    let mut state = link.state.lock();
    link.changed.wait_while_for(&mut state, |state| state.0.state() != State::Idle, TIMEOUT);
    link.carry_out(state.0.shutdown(Instant::now())?);
    drop(state);
    supervisor.join().map_err(|_| "the supervisor panicked".into())
}
