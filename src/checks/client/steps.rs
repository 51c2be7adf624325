//! What a protocol can do within one attempt, and what that makes of the call.

use std::iter::repeat_with;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use crossbeam_channel::unbounded;
use serde_json::json;

use super::memory::Fate::*;
use super::{BRIEF, NEVER, in_background, started, verdict, work};
use crate::Delivery::{NotSent, Unknown};
use crate::ErrorKind::{Cancelled, ConnectionLost, ShutDown, Timeout};
use crate::checks::promptly;
use crate::protocol::Fault;
use crate::{CallOptions, CancelToken};

#[test]
fn a_partial_change_is_unknown_and_is_never_tried_again() {
    promptly(|| {
        let ((_, client), mut attempts) = (started([]), 0);
        let outcome = client.run("edit", &CallOptions::new().idempotent(true), |attempt| {
            attempts += 1;
            attempt.left_partial_change();
            Err::<(), _>(Fault::lost("cut"))
        });
        assert_eq!((verdict(outcome), attempts), (Some((Unknown, ConnectionLost)), 1));
    });
}

#[test]
fn a_call_can_still_take_effect_while_any_of_its_steps_is_open() {
    promptly(|| {
        for (fates, notifies, is_open) in [
            ([Serve, RunThenCrash], false, false),
            ([Serve, FailAlone { ran: true }], false, true),
            ([LoseReply, FailAlone { ran: false }], true, true),
        ] {
            let (_, client) = started(fates);
            let outcome = client.run("two", &CallOptions::new(), |attempt| {
                match notifies {
                    true => attempt.notify(&work(0, 0))?,
                    false => _ = attempt.request(&work(0, 0))?,
                }
                attempt.request(&work(0, 1))
            });
            let error = outcome.unwrap_err();
            assert_eq!((error.delivery(), error.may_still_take_effect()), (Unknown, is_open));
        }
    });
}

#[test]
fn a_cancelled_request_that_lingers_takes_a_reply_only_so_long() {
    promptly(|| {
        for (span, expected) in [(NEVER, None), (BRIEF, Some((Unknown, Cancelled)))] {
            let (server, client) = started([LoseReply]);
            let outcome = thread::scope(|scope| {
                scope.spawn(|| {
                    server.until(|world| !world.params_of("cancel").is_empty());
                    if expected.is_none() {
                        server.say(json!({ "id": server.id_of(0), "result": 0 }));
                    }
                });
                client.run("linger", &server.cancellable(0), |attempt| {
                    attempt.set_linger(span);
                    attempt.request(&work(0, 0))
                })
            });
            assert_eq!(verdict(outcome), expected);
        }
    });
}

#[test]
fn a_request_that_lingers_past_its_deadline_is_a_timeout_even_if_it_is_then_cancelled() {
    let call = || {
        let ((_, client), token) = (started([LoseReply]), CancelToken::new());
        let options = CallOptions::new().timeout(BRIEF).cancel_token(&token);
        verdict(thread::scope(|scope| {
            client.run("linger", &options, |attempt| {
                let (deadline, token) = (attempt.deadline(), &token);
                scope.spawn(move || {
                    crossbeam_channel::at(deadline).recv().unwrap();
                    token.cancel();
                });
                attempt.set_linger(10 * BRIEF);
                attempt.request(&work(0, 0))
            })
        }))
    };
    // A loaded machine can spend the timeout before the write.
    let is_written = |it: &Option<_>| !matches!(it, Some((NotSent, _)));
    promptly(move || {
        assert_eq!(repeat_with(call).find(is_written).flatten(), Some((Unknown, Timeout)));
    });
}

#[test]
fn a_request_that_is_never_replayed_still_gets_its_late_reply() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        let outcome = client.run("once", &server.cancellable(0), |attempt| {
            attempt.expect_outcome(|_| Ok(()));
            attempt.request_once(&work(0, 0))
        });
        server.say(json!({ "id": server.id_of(0), "result": 7 }));
        assert_eq!(outcome.unwrap_err().late_reply::<u8>(NEVER).unwrap().unwrap(), 7);
    });
}

#[test]
fn a_serial_link_hears_only_once_that_a_request_was_given_up() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        // The drop of the error ends the wait for a late reply.
        let outcome = client.request_with(work(0, 0), &server.cancellable(0));
        assert_eq!(verdict(outcome), Some((Unknown, Cancelled)));
        let id = server.id_of(0);
        assert_eq!(server.world().abandoned, [id]);
    });
}

#[test]
fn a_later_step_has_only_the_time_for_questions_that_is_left() {
    promptly(|| {
        let (_, client) = started([]);
        let next = client.run("ask", &CallOptions::new().exclude_input_time(NEVER), |attempt| {
            let before = attempt.deadline();
            attempt.run_handler(|| ())?;
            Ok((attempt.deadline() - before, attempt.remaining_options()))
        });
        let (used, next) = next.unwrap();
        assert_eq!(next.input_time, NEVER - used);
    });
}

#[test]
fn a_later_step_has_the_calls_number_and_deadline_and_another_call_has_neither() {
    promptly(|| {
        let (_, client) = started([]);
        let step = |options: &CallOptions| {
            let seen = client.run("step", options, |attempt| {
                let next = attempt.remaining_options();
                Ok(((next.call_id(), attempt.deadline()), next))
            });
            seen.unwrap()
        };
        let (first, next) = step(&CallOptions::new());
        assert_eq!(step(&next).0, first);
        assert_ne!(step(&CallOptions::new()).0.0, first.0);
    });
}

#[test]
fn a_pause_ends_when_its_condition_holds_or_its_server_is_lost() {
    promptly(|| {
        let ((server, client), is_ready) = (started([]), AtomicBool::new(false));
        let outcome = client.run("pause", &CallOptions::new(), |attempt| {
            let ((ask, asked), peer) = (unbounded(), attempt.peer());
            thread::scope(|scope| {
                scope.spawn(|| {
                    asked.recv().unwrap();
                    is_ready.store(true, SeqCst);
                    peer.wake();
                });
                attempt.pause_unless(Instant::now() + NEVER, || {
                    let answer = is_ready.load(SeqCst);
                    ask.send(()).unwrap();
                    answer
                })
            })?;
            attempt.check()?;
            server.crash();
            Ok(attempt.check().is_err())
        });
        assert!(outcome.unwrap());
    });
}

#[test]
fn a_pause_between_steps_fails_once_the_call_or_the_client_has_ended() {
    promptly(|| {
        let ((_, client), token) = (started([]), CancelToken::new());
        let pause = |options| client.pause(Instant::now() + NEVER, &options).unwrap_err().kind();
        token.cancel();
        assert_eq!(pause(CallOptions::new().cancel_token(&token)), Cancelled);
        client.shutdown();
        assert_eq!(pause(CallOptions::new()), ShutDown);
        assert_eq!(verdict(client.request(work(0, 0))), Some((NotSent, ShutDown)));
    });
}

#[test]
fn a_server_counts_as_called_only_after_its_handshake() {
    promptly(|| {
        let (server, client) = started([]);
        assert!(!server.inbox().was_called());
        // Some servers take an id of 0 for none.
        assert_eq!(server.world().messages[0]["id"], 1);
        client.request(work(0, 0)).unwrap();
        assert!(server.inbox().was_called());
    });
}

#[test]
fn a_question_belongs_to_a_call_only_if_no_other_is_in_flight() {
    promptly(|| {
        let (server, client) = started([LoseReply; 2]);
        let peer = client.run("peer", &CallOptions::new(), |attempt| Ok(attempt.peer())).unwrap();
        let calls = [0, 1].map(|call| {
            let thread = in_background(&client, call, CallOptions::new());
            server.id_of(call);
            assert_eq!(peer.only_call().is_some(), call == 0);
            thread
        });
        server.crash();
        assert!(calls.into_iter().all(|call| call.join().unwrap().is_err()));
    });
}

#[test]
#[cfg(feature = "mcp")]
fn only_a_server_without_a_url_is_sure_to_stay_the_same() {
    promptly(|| {
        for parallel in [true, false] {
            let server = super::Memory::new([], []);
            server.world().parallel = parallel;
            let client = super::builder(&server).build();
            let is_fixed = client.run("ask", &CallOptions::new(), |it| Ok(it.has_fixed_server()));
            assert_eq!(is_fixed.unwrap(), !parallel);
        }
    });
}
