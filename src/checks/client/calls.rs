//! What the scripts leave out of a call's life: deadlines, limits, neighbours and progress.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use super::memory::Fate::*;
use super::memory::Memory;
use super::{BRIEF, NEVER, briefly, builder, in_background, skipped, started, verdict, work};
use crate::Delivery::{Answered, NotSent, Unknown};
use crate::ErrorKind::*;
use crate::checks::promptly;
use crate::protocol::Fault;
use crate::{CallOptions, CancelToken, Event, Progress};

fn report(progress: u32) -> Progress {
    Progress { progress: progress.into(), ..Progress::default() }
}

#[test]
fn a_timeout_is_not_replayed_and_its_late_reply_is_dropped() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        let events = client.events();
        server.inbox().stderr(b"thinking\n");
        let error = briefly(&client, CallOptions::new()).unwrap_err();
        assert_eq!((error.delivery(), error.kind()), (Unknown, Timeout));
        assert_eq!(error.stderr(), Some("thinking"));
        let text = error.to_string();
        assert!(text.contains("limit 30ms") && !text.contains("skipped"), "{text}");

        let id = server.id_of(0);
        server.until(|world| world.params_of("cancel") == [json!([id])]);
        server.say(json!({ "id": id, "result": 0 }));
        assert_eq!(skipped(events.try_iter()).len(), 1);
        assert_eq!((server.world().ledger.len(), client.epoch()), (1, 1));
    });
}

#[test]
fn a_call_that_is_already_over_starts_no_server() {
    promptly(|| {
        let client = builder(&Memory::new([], [])).build();
        let outcome = client.request_with(work(0, 0), &CallOptions::new().timeout(Duration::ZERO));
        assert_eq!((verdict(outcome), client.epoch()), (Some((NotSent, Timeout)), 0));
    });
}

#[test]
fn attempts_are_limited_and_delivery_never_improves() {
    promptly(|| {
        let (server, client) = started([RunThenCrash, BrokenPipe, BrokenPipe]);
        let outcome = client.request_with(work(0, 0), &CallOptions::new().idempotent(true));
        assert_eq!(verdict(outcome), Some((Unknown, ConnectionLost)));
        assert_eq!((server.world().ledger.len(), client.counters().replays), (3, 2));

        server.world().fates.push_back(RunThenCrash);
        let forbidden = CallOptions::new().idempotent(false);
        let outcome = client.request_with(work(1, 0).idempotent(true), &forbidden);
        assert_eq!(verdict(outcome), Some((Unknown, ConnectionLost)));
    });
}

#[test]
fn the_proof_clears_exactly_the_calls_that_were_not_read() {
    promptly(|| {
        let (server, client) = started([LoseReply, Unread, Unread]);
        let calls = [0, 1, 2].map(|call| {
            let thread = in_background(&client, call, CallOptions::new());
            server.id_of(call);
            thread
        });
        // Only the call that was read is to blame for an oversize message.
        server.inbox().fail_connection(Fault::new(TooLarge, "oversize"));
        let verdicts = calls.map(|call| verdict(call.join().unwrap()));
        assert_eq!(verdicts, [Some((Unknown, TooLarge)), None, None]);
        assert_eq!((client.epoch(), client.counters().resends), (2, 2));
        assert_eq!(client.counters().restarts, 1);
    });
}

#[test]
fn a_notification_is_sent_again_only_if_none_of_it_was_written() {
    promptly(|| {
        let (server, client) = started([BrokenPipe, LoseReply, Partial { ran: true }]);
        assert_eq!(verdict(client.notify(work(0, 0))), None);
        assert_eq!(verdict(client.notify(work(1, 0))), Some((Unknown, ConnectionLost)));
        assert_eq!(server.world().ledger.len(), 3);
    });
}

#[test]
fn a_pipe_has_one_writer_and_the_next_can_be_withdrawn() {
    promptly(|| {
        let (server, client) = started([]);
        server.world().stalled = true;
        let first = in_background(&client, 0, CallOptions::new());
        server.until(|world| world.stalled_writers == 1);
        let second = in_background(&client, 1, CallOptions::new());
        let outcome = client.request_with(work(2, 0), &CallOptions::new().timeout(BRIEF));
        assert_eq!(verdict(outcome), Some((NotSent, Timeout)));
        assert_eq!(server.world().stalled_writers, 1);

        server.world().stalled = false;
        assert_eq!([first, second].map(|call| verdict(call.join().unwrap())), [None; 2]);
        assert!(server.world().ledger.iter().map(|entry| entry.call).eq([0, 1]));
    });
}

#[test]
fn a_parallel_link_has_many_writers_and_each_can_be_cancelled() {
    promptly(|| {
        let (server, token) = (Memory::new([], []), CancelToken::new());
        server.world().parallel = true;
        let client = builder(&server).build();
        client.start().unwrap();
        server.world().stalled = true;
        let calls = [0, 1]
            .map(|call| in_background(&client, call, CallOptions::new().cancel_token(&token)));
        server.until(|world| world.stalled_writers == 2);
        token.cancel();
        assert_eq!(
            calls.map(|call| verdict(call.join().unwrap())),
            [Some((NotSent, Cancelled)); 2]
        );
        server.world().stalled = false;
    });
}

#[test]
fn a_server_that_takes_no_input_is_still_starting() {
    promptly(|| {
        let (server, client) = started([WouldBlock; 100]);
        let options = CallOptions::new().timeout(BRIEF);
        let outcome = loop {
            let outcome = client.request_with(work(0, 0), &options);
            if !server.world().ledger.is_empty() {
                break outcome;
            }
        };
        assert_eq!(verdict(outcome), Some((NotSent, StillStarting)));
        assert!(server.world().ledger.len() <= 2, "it must pause between tries");
    });
}

#[test]
fn cancelling_wakes_a_call_in_flight_and_one_in_the_queue() {
    promptly(|| {
        let server = Memory::new([], [LoseReply]);
        let client = builder(&server).max_in_flight(1).build();
        let tokens = [CancelToken::new(), CancelToken::new()];
        let call =
            |n: usize| in_background(&client, n, CallOptions::new().cancel_token(&tokens[n]));
        let flying = call(0);
        server.id_of(0);
        let queued = call(1);
        let outcome = client.request_with(work(2, 0), &CallOptions::new().timeout(BRIEF));
        assert_eq!(verdict(outcome), Some((NotSent, Timeout)));

        tokens[1].cancel();
        assert_eq!(verdict(queued.join().unwrap()), Some((NotSent, Cancelled)));
        tokens[0].cancel();
        assert_eq!(verdict(flying.join().unwrap()), Some((Unknown, Cancelled)));
        assert_eq!(verdict(client.request(work(3, 0))), None);
    });
}

#[test]
fn a_pause_before_a_retry_is_kept_unless_it_would_outlast_the_call() {
    promptly(|| {
        let (_server, client) = started([]);
        for (pause, tries) in [(BRIEF, 3), (NEVER, 1)] {
            let mut times = Vec::new();
            let outcome = client.run("busy", &CallOptions::new(), |_| {
                times.push(Instant::now());
                Err::<(), _>(Fault::new(Server, "busy").retry_after(pause))
            });
            assert_eq!((verdict(outcome), times.len()), (Some((NotSent, Server)), tries));
            assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= pause));
        }
    });
}

#[test]
fn a_pause_before_a_retry_ends_with_a_cancellation_or_a_shutdown() {
    promptly(|| {
        for kind in [Cancelled, ShutDown] {
            let ((_server, client), token) = (started([]), CancelToken::new());
            let (events, options) = (client.events(), CallOptions::new().cancel_token(&token));
            let busy = || Err::<(), _>(Fault::new(Server, "busy").retry_after(NEVER / 2));
            std::thread::scope(|scope| {
                let call = scope.spawn(|| client.run("busy", &options, |_| busy()));
                events.iter().find(|event| matches!(event, Event::Retry { .. })).unwrap();
                if kind == Cancelled {
                    token.cancel()
                } else {
                    client.shutdown()
                }
                assert_eq!(verdict(call.join().unwrap()), Some((NotSent, kind)));
            });
        }
    });
}

#[test]
fn a_pause_in_an_attempt_ends_with_its_connection() {
    promptly(|| {
        let (server, client) = started([]);
        let outcome = client.run("poll", &CallOptions::new(), |attempt| {
            attempt.request(&work(0, 0))?;
            let before = Instant::now();
            attempt.pause(BRIEF)?;
            assert!(before.elapsed() >= BRIEF && !attempt.is_connection_lost());
            server.crash();
            assert!(attempt.is_connection_lost());
            attempt.pause(NEVER)
        });
        assert!(outcome.as_ref().unwrap_err().exit_status().is_some());
        assert_eq!(verdict(outcome), Some((Unknown, ConnectionLost)));
    });
}

#[test]
fn a_panic_leaves_a_true_delivery_and_a_usable_client() {
    promptly(|| {
        let (_server, client) = started([Serve, ReplyWithError]);
        for (sends, delivery) in [(false, NotSent), (true, Unknown)] {
            let outcome = client.run::<()>("panic", &CallOptions::new(), |attempt| {
                if sends {
                    attempt.request(&work(0, 0))?;
                }
                panic!("scripted")
            });
            assert_eq!(verdict(outcome), Some((delivery, Panicked)));
        }
        assert_eq!(verdict(client.request(work(1, 0))), Some((Answered, Server)));
    });
}

#[test]
fn two_requests_can_be_pending_and_a_dropped_one_is_forgotten() {
    promptly(|| {
        let (server, client) = started([LoseReply, LoseReply]);
        let outcome = client.run("two", &CallOptions::new(), |attempt| {
            let reserved = attempt.next_id();
            let (first, second) = (attempt.send(&work(0, 0))?, attempt.send(&work(0, 1))?);
            assert_eq!(server.id_of(0), reserved);
            assert!(attempt.wait(&first, Duration::ZERO)?.is_none());
            drop(second);
            for (index, result) in [(1, 6), (0, 7), (0, 8)] {
                server.say(json!({ "id": server.id_of(index), "result": result }));
            }
            attempt.wait(&first, NEVER)
        });
        assert_eq!(outcome.unwrap().unwrap().get(), "7");
        assert_eq!(client.counters().skipped, 2);
    });
}

/// What a caller hears if `flood` and the reply come while it is busy with a first report.
fn heard_by_a_slow_caller(flood: Vec<Progress>) -> Vec<Progress> {
    let (server, client) = started([LoseReply]);
    let (seen, flooder) = (Arc::new(Mutex::new(Vec::new())), server.clone());
    let log = seen.clone();
    let options = CallOptions::new().on_progress(move |progress| {
        log.lock().push(progress.clone());
        if *progress == report(0) {
            let id = flooder.id_of(0);
            let tell = |it: &Progress| flooder.say(json!({ "method": "p", "params": (id, it) }));
            flood.iter().for_each(tell);
            flooder.say(json!({ "id": id, "result": 0 }));
            // Too late to be heard.
            tell(&report(301));
        }
    });
    let call = in_background(&client, 0, options);
    server.say(json!({ "method": "p", "params": (server.id_of(0), report(0)) }));
    assert_eq!(verdict(call.join().unwrap()), None);
    seen.lock().clone()
}

#[test]
fn a_slow_caller_gets_the_newest_progress_in_order_and_then_its_reply() {
    promptly(|| {
        let seen = heard_by_a_slow_caller((1..=300).map(report).collect());
        assert_eq!(seen, [0].into_iter().chain(45..=300).map(report).collect::<Vec<_>>());
    });
}

#[test]
fn a_slow_caller_is_kept_little_more_than_a_mib_of_progress() {
    promptly(|| {
        let flood = [(1, 3 << 19), (2, 1 << 19), (3, 1 << 19), (4, 1)]
            .map(|(number, size)| Progress { message: Some("x".repeat(size)), ..report(number) });
        let seen = heard_by_a_slow_caller(flood.into());
        assert_eq!(Vec::from_iter(seen.iter().map(|it| it.progress)), [0.0, 2.0, 3.0, 4.0]);
    });
}

#[test]
fn progress_moves_the_deadline_only_when_asked_and_only_to_the_cap() {
    promptly(|| {
        let slack = Duration::from_nanos(1);
        for cap in [None, Some(BRIEF), Some(NEVER + slack), Some(NEVER * 2)] {
            let (server, client) = started([LoseReply]);
            let plain = CallOptions::new();
            let options = cap.map_or(plain.clone(), |cap| plain.extend_on_progress(cap));
            let moved = std::thread::scope(|scope| {
                scope.spawn(|| {
                    let id = server.id_of(0);
                    server.say(json!({ "method": "p", "params": (id, report(0)) }));
                    server.say(json!({ "id": id, "result": 0 }));
                });
                client.run("long", &options, |attempt| {
                    assert_eq!(attempt.wants_progress(), cap.is_some());
                    assert!(!attempt.preparing(|attempt| attempt.wants_progress()));
                    let before = attempt.deadline();
                    attempt.request(&work(0, 0))?;
                    Ok(attempt.deadline() - before)
                })
            });
            let (moved, room) = (moved.unwrap(), cap.unwrap_or(NEVER).saturating_sub(NEVER));
            assert!(moved <= room && (moved > slack) == (room > slack), "{moved:?} of {room:?}");
            assert_eq!(moved.is_zero(), room.is_zero());
        }
    });
}

#[test]
fn a_panic_in_the_progress_callback_cancels_the_request() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        let call =
            in_background(&client, 0, CallOptions::new().on_progress(|_| panic!("scripted")));
        server.say(json!({ "method": "p", "params": (server.id_of(0), report(0)) }));
        assert_eq!(verdict(call.join().unwrap()), Some((Unknown, Panicked)));
        server.until(|world| world.params_of("cancel").len() == 1);
    });
}

#[test]
fn a_token_that_is_used_for_long_forgets_the_watchers_that_are_gone() {
    let token = CancelToken::new();
    (0..3).for_each(|_| drop(token.child()));
    assert_eq!(token.watchers(), 1);
}

#[test]
fn one_token_wakes_the_calls_of_several_clients() {
    promptly(|| {
        let (token, options) = (CancelToken::new(), CallOptions::new());
        let calls = [(); 2].map(|()| {
            let (server, client) = started([LoseReply]);
            let call = in_background(&client, 0, options.clone().cancel_token(&token));
            server.id_of(0);
            call
        });
        token.cancel();
        assert_eq!(calls.map(|it| verdict(it.join().unwrap())), [Some((Unknown, Cancelled)); 2]);
    });
}
