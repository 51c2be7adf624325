//! Starts, probes, stops and state replay, as a server sees them.

use std::time::Duration;

use serde_json::json;

use super::memory::Fate::*;
use super::memory::{Memory, Start};
use super::{BRIEF, NEVER, briefly, builder, in_background, started, verdict, work};
use crate::Delivery::{NotSent, Unknown};
use crate::ErrorKind::*;
use crate::checks::promptly;
use crate::protocol::Fault;
use crate::transport::Stop;
use crate::{CallOptions, Event, State, Transition};

fn next_entry_to(state: State, mut events: impl Iterator<Item = Event>) -> Transition {
    let entry = |event| match event {
        Event::Transition(transition) if transition.to == state => Some(transition),
        _ => None,
    };
    events.find_map(entry).unwrap()
}

#[test]
fn a_failed_start_names_its_cause() {
    promptly(|| {
        for (start, kind, cause) in [
            (Start::Fail, StartFailed, "scripted"),
            (Start::Panic, RecoveryPanicked, "scripted"),
            (Start::CrashInHandshake, StartFailed, "crashed"),
            (Start::RejectHandshake, StartFailed, "code 1"),
            (Start::AskForRespawn, StartFailed, "fresh server"),
            (Start::IgnoreHandshake, StartFailed, "limit 30ms"),
        ] {
            let server = Memory::new([start; 20], []);
            let limit = if start == Start::IgnoreHandshake { BRIEF } else { NEVER };
            let client =
                builder(&server).start_timeout(limit).hold(NEVER, NEVER).attempts(1).build();
            let error = client.start().unwrap_err();
            assert_eq!((error.delivery(), error.kind()), (NotSent, kind));
            assert!(error.to_string().contains(cause), "{error}");
            assert!(server.world().params_of("cancel").is_empty());
        }
    });
}

#[test]
fn a_respawn_is_a_new_epoch_and_no_failure() {
    promptly(|| {
        let server = Memory::new([Start::AskForRespawn], []);
        let client = builder(&server).attempts(1).build();
        let epoch = client.run("epoch", &CallOptions::new(), |attempt| Ok(attempt.epoch()));
        let counters = client.counters();
        assert_eq!((epoch.unwrap(), counters.starts, counters.faults), (2, 2, 0));
        assert_eq!((client.pid(), &server.world().stops[..]), (Some(42), &[Stop::Abort][..]));
    });
}

#[test]
fn only_an_answered_call_keeps_crashes_from_leading_to_a_hold() {
    promptly(|| {
        for (fate, lookup, held) in [
            (Serve, false, false),
            (ReplyWithError, false, false),
            (Serve, true, true),
            (FailAlone { ran: true }, false, true),
        ] {
            let server = Memory::new([], [fate, RunThenCrash].repeat(5));
            let client = builder(&server).hold(NEVER, NEVER).build();
            for _ in 0..5 {
                let outcome = client.run("twice", &CallOptions::new(), |attempt| {
                    let first = work(0, 0);
                    _ = if lookup { attempt.lookup(&first) } else { attempt.request(&first) };
                    attempt.request(&work(0, 1))
                });
                assert_eq!(verdict(outcome), Some((Unknown, ConnectionLost)));
            }
            assert_eq!(verdict(client.start()), held.then_some((NotSent, RecoveryFailed)));
        }
    });
}

#[test]
fn shutdown_aborts_a_start() {
    promptly(|| {
        let server = Memory::new([Start::IgnoreHandshake], []);
        let client = builder(&server).build();
        let call = in_background(&client, 0, CallOptions::new());
        server.until(|world| !world.messages.is_empty());
        let outcome = client.request_with(work(1, 0), &CallOptions::new().timeout(BRIEF));
        assert_eq!(verdict(outcome), Some((NotSent, StillStarting)));
        client.shutdown();
        assert_eq!(server.world().stops, [Stop::Graceful]);
        assert_eq!(verdict(call.join().unwrap()), Some((NotSent, ShutDown)));
    });
}

#[test]
fn shutdown_drains_calls_for_a_while_and_says_goodbye() {
    promptly(|| {
        for (drain, expected) in [(NEVER, None), (Duration::ZERO, Some((Unknown, ShutDown)))] {
            let server = Memory::new([], [LoseReply]);
            let client = builder(&server).drain_timeout(drain).build();
            let call = in_background(&client, 0, CallOptions::new());
            let (id, events) = (server.id_of(0), client.events());
            std::thread::scope(|scope| {
                scope.spawn(|| client.shutdown());
                next_entry_to(State::ShuttingDown, events.iter());
                assert_eq!(verdict(client.start()), Some((NotSent, ShutDown)));
                if expected.is_none() {
                    server.say(json!({ "id": id, "result": 0 }));
                }
            });
            assert_eq!(server.world().stops, [Stop::Graceful]);
            assert_eq!(server.world().params_of("bye").len(), 1);
            assert_eq!(verdict(call.join().unwrap()), expected);
        }
    });
}

#[test]
fn an_idle_server_is_stopped_and_the_next_call_starts_another() {
    promptly(|| {
        let server = Memory::new([], []);
        let client = builder(&server).idle_timeout(Duration::ZERO).build();
        let events = client.events();
        for epoch in 1..=2 {
            client.request(work(0, 0)).unwrap();
            assert_eq!(next_entry_to(State::Idle, events.iter()).epoch, epoch);
        }
        assert_eq!((client.pid(), client.counters().idle_stops), (None, 2));
        assert_eq!(server.world().stops, [Stop::Graceful; 2]);
    });
}

#[test]
fn a_frozen_server_is_excused_by_a_call_but_not_by_a_stream() {
    promptly(|| {
        let server = Memory::new([], [LoseReply, LoseReply]);
        // Until the call is written, a late answer to a probe could condemn the server too soon.
        server.world().frozen = true;
        let client = builder(&server).health_interval(BRIEF).build();
        let events = client.events();
        client.run("listen", &CallOptions::new(), |a| a.open_stream(&work(0, 0))).unwrap();
        let call = in_background(&client, 1, CallOptions::new());
        let id = server.id_of(1);
        server.world().frozen = false;
        let ignored = server.world().params_of("ping").len();
        server.until(|world| world.params_of("ping").len() > ignored);
        server.world().frozen = true;
        let answered = server.world().params_of("ping").len();
        server.until(|world| world.params_of("ping").len() > answered + 4);

        server.say(json!({ "id": id, "result": 0 }));
        assert_eq!(verdict(call.join().unwrap()), None);
        assert!(next_entry_to(State::Recovering, events.iter()).cause.contains("probes"));
    });
}

#[test]
fn a_request_that_fails_unanswered_is_no_sign_of_life() {
    promptly(|| {
        let server = Memory::new([], []);
        let client = builder(&server).health_interval(BRIEF).build();
        let events = client.events();
        client.start().unwrap();
        let inbox = server.inbox();
        server.until(|world| !world.params_of("ping").is_empty());
        server.world().frozen = true;
        while client.counters().faults == 0 {
            inbox.fail_request(u64::MAX, Unknown, Fault::lost("reset"));
            std::thread::yield_now();
        }
        assert!(next_entry_to(State::Recovering, events.iter()).cause.contains("probes"));
    });
}

#[test]
fn a_server_that_ignores_probes_is_replaced_after_silent_timeouts() {
    promptly(|| {
        let server = Memory::new([], [LoseReply; 3]);
        server.world().frozen = true;
        let client = builder(&server).health_interval(BRIEF).build();
        let events = client.events();
        client.start().unwrap();
        for _ in 0..3 {
            assert_eq!(client.state(), State::Running);
            assert_eq!(verdict(briefly(&client, CallOptions::new())), Some((Unknown, Timeout)));
        }
        assert_eq!(next_entry_to(State::Recovering, events.iter()).epoch, 1);
    });
}

#[test]
fn a_server_is_told_each_difference_once_and_its_successor_everything() {
    promptly(|| {
        let (server, client) = started([RunThenCrash]);
        let toy = client.protocol();
        let told_after = |changes: &[(u8, Option<u8>)]| {
            changes.iter().for_each(|(key, value)| toy.settings.set(*key, *value));
            client.run("sync", &CallOptions::new(), |attempt| toy.sync(attempt)).unwrap();
            let mut world = server.world();
            let told = json!(world.params_of("set"));
            world.messages.clear();
            told
        };
        assert_eq!(told_after(&[(1, Some(1)), (2, Some(2))]), json!([[1, null, 1], [2, null, 2]]));
        assert_eq!(told_after(&[(1, Some(1))]), json!([]));
        assert_eq!(told_after(&[(1, Some(5)), (2, None)]), json!([[2, 2, null], [1, 1, 5]]));
        client.request(work(0, 0)).unwrap_err();
        assert_eq!(told_after(&[(3, Some(3))]), json!([[1, null, 5], [3, null, 3]]));
    });
}

#[test]
fn a_sync_that_lags_behind_a_restart_does_not_spoil_the_new_servers_state() {
    promptly(|| {
        let (server, client) = started([]);
        let (toy, options) = (client.protocol(), CallOptions::new());
        toy.settings.set(1, Some(1));
        let lagging = client.run("lag", &options, |attempt| {
            toy.settings.sync(attempt, |_, _, _, _| {
                toy.settings.set(1, Some(2));
                server.crash();
                client.start().unwrap();
                Ok(())
            })
        });
        lagging.unwrap();
        client.run("sync", &options, |attempt| toy.sync(attempt)).unwrap();
        assert_eq!(server.world().params_of("set"), [json!([1, null, 2])]);
    });
}

#[test]
fn a_link_that_panics_when_dropped_does_not_end_the_supervisor() {
    promptly(|| {
        let server = Memory::new([Start::RejectHandshake], []);
        server.world().brittle = true;
        builder(&server).build().request(work(0, 0)).unwrap();
    });
}

#[test]
fn a_protocol_can_tell_whether_its_transport_has_headers() {
    promptly(|| {
        for has_headers in [false, true] {
            let server = Memory::new([], []);
            server.world().parallel = has_headers;
            let client = builder(&server).build();
            let seen =
                client.run("ask", &CallOptions::new(), |attempt| Ok(attempt.carries_headers()));
            assert_eq!(seen.unwrap(), has_headers);
        }
    });
}

#[test]
fn a_change_that_may_have_arrived_is_told_again_even_if_it_was_undone() {
    promptly(|| {
        for (fate, offers) in [(FailAlone { ran: true }, 2), (FailAlone { ran: false }, 1)] {
            let server = Memory::new([], [fate]);
            let client = builder(&server).attempts(1).build();
            let settings = &client.protocol().settings;
            client.start().unwrap();
            let change = |value| {
                client.run("change", &CallOptions::new(), |attempt| {
                    attempt.assume_effect();
                    settings.set(1, value);
                    settings
                        .sync(attempt, |attempt, _, _, _| attempt.request(&work(0, 0)).map(drop))
                })
            };
            assert_eq!(verdict(change(Some(1))), Some((Unknown, ConnectionLost)));
            (0..2).for_each(|_| change(None).unwrap());
            assert_eq!(server.world().ledger.len(), offers);
        }
    });
}
