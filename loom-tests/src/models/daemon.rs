//! The daemon's exit for being idle, against a client that arrives at that moment.

use std::sync::Arc;

use super::*;
use crate::admission::{Admission, Rejection};
use crate::sync::Mutex;

struct Daemon {
    admission: Admission,
    has_server: Mutex<bool>,
    has_exited: Mutex<bool>,
}

/// The daemon's timer expires as `visit` begins. In the end it must exit without further help.
fn exit_against(visit: fn(&Daemon) -> &'static str) -> String {
    let (has_server, has_exited) = (Mutex::new(false), Mutex::new(false));
    let daemon = Arc::new(Daemon { admission: Admission::new(1), has_server, has_exited });
    let shared = daemon.clone();
    let timer = actor(move || {
        let was_idle = shared.admission.close_when_idle(TICK, || *shared.has_server.lock());
        NoIdleStopInUse.holds(!was_idle || !*shared.has_server.lock(), "it exits under a server");
        *shared.has_exited.lock() = true;
        was_idle
    });
    let outcome = alone(|| {
        advance(TICK);
        visit(&daemon)
    });
    pass(HOUR);
    *daemon.has_server.lock() = false;
    pass(HOUR);
    pass(HOUR);
    format!("{outcome}, {}", if timer.join().unwrap() { "idle" } else { "stopped" })
}

fn call(daemon: &Daemon, work: impl FnOnce()) -> &'static str {
    match daemon.admission.admit() {
        Ok(_permit) => {
            work();
            NoIdleStopInUse.holds(!*daemon.has_exited.lock(), "it exited under a call");
            "served"
        }
        Err(Rejection::Closed) => "turned away",
        Err(Rejection::Full) => "full",
    }
}

#[test]
fn exit_against_a_long_call() {
    explore(Unbounded, &["served, idle", "turned away, idle"], || {
        exit_against(|daemon| call(daemon, || pass(HOUR)))
    });
}

#[test]
fn exit_against_a_call_that_leaves_a_server() {
    explore(Unbounded, &["served, idle", "turned away, idle"], || {
        exit_against(|daemon| call(daemon, || *daemon.has_server.lock() = true))
    });
}

#[test]
fn exit_against_a_stop() {
    explore(Unbounded, &["turned away, idle", "turned away, stopped"], || {
        exit_against(|daemon| {
            daemon.admission.close();
            call(daemon, || ())
        })
    });
}

#[test]
fn exit_follows_the_last_servers_end() {
    explore(Unbounded, &["idle"], || {
        let (has_server, has_exited) = (Mutex::new(true), Mutex::new(false));
        let daemon = Arc::new(Daemon { admission: Admission::new(1), has_server, has_exited });
        let shared = daemon.clone();
        let timer =
            actor(move || shared.admission.close_when_idle(HOUR / 2, || *shared.has_server.lock()));
        // The worst moment is just after a look.
        settle();
        alone(|| {
            advance(TICK * 30);
            *daemon.has_server.lock() = false;
        });
        pass(TICK * 30);
        pass(HOUR / 2);
        daemon.admission.close();
        if timer.join().unwrap() { "idle" } else { "late" }.to_owned()
    });
}
