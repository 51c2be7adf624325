//! The daemon's exit for being idle, against a client that arrives at that moment.

use std::sync::Arc;

use super::*;
use crate::door::{Door, Refusal};
use crate::sync::Mutex;

struct Daemon {
    door: Door,
    has_server: Mutex<bool>,
    has_exited: Mutex<bool>,
}

/// The daemon's timer expires as `visit` begins. In the end it must exit without further help.
fn exit_against(visit: fn(&Daemon) -> &'static str) -> String {
    let (has_server, has_exited) = (Mutex::new(false), Mutex::new(false));
    let daemon = Arc::new(Daemon { door: Door::new(1), has_server, has_exited });
    let kept = daemon.clone();
    let keeper = actor(move || {
        let was_idle = kept.door.close_when_idle(TICK, || *kept.has_server.lock());
        NoIdleStopInUse.holds(!was_idle || !*kept.has_server.lock(), "it exits under a server");
        *kept.has_exited.lock() = true;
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
    format!("{outcome}, {}", if keeper.join().unwrap() { "idle" } else { "stopped" })
}

fn call(daemon: &Daemon, work: impl FnOnce()) -> &'static str {
    match daemon.door.admit() {
        Ok(_pass) => {
            work();
            NoIdleStopInUse.holds(!*daemon.has_exited.lock(), "it exited under a call");
            "served"
        }
        Err(Refusal::Closed) => "turned away",
        Err(Refusal::Full) => "full",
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
            daemon.door.close();
            call(daemon, || ())
        })
    });
}

#[test]
fn exit_follows_the_last_servers_end() {
    explore(Unbounded, &["idle"], || {
        let (has_server, has_exited) = (Mutex::new(true), Mutex::new(false));
        let daemon = Arc::new(Daemon { door: Door::new(1), has_server, has_exited });
        let kept = daemon.clone();
        let keeper = actor(move || kept.door.close_when_idle(HOUR / 2, || *kept.has_server.lock()));
        // The worst moment is just after a look.
        settle();
        *daemon.has_server.lock() = false;
        pass(TICK * 30);
        pass(HOUR / 2);
        daemon.door.close();
        if keeper.join().unwrap() { "idle" } else { "late" }.to_owned()
    });
}
