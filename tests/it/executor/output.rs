//! Output that is repeated, reordered or lost on its way, and how a server's end is reported.

use serde_json::{Value, json};
use steadfast::Delivery::Unknown;
use steadfast::ErrorKind::{ConnectionLost, TooLarge};
use steadfast::{CallOptions, Event, Executor, Process};

use super::scripted::{Fate, Scripted};
use super::{running, staged};
use crate::library::{Bench, failure};
use crate::support::Rig;

/// Gives the `nth` notification from now on this fate.
fn only(nth: usize, fate: Fate) -> impl FnMut(&Value) -> Fate + Send {
    let mut seen = 0;
    move |_| {
        seen += 1;
        if seen == nth { fate } else { Fate::Sent }
    }
}

fn assert_echoes_intact(bench: &Bench) {
    for key in ["a", "b", "c"] {
        let arguments = json!({ "key": key, "text": "añb€c🦀".repeat(20) });
        let result = bench.client.call_tool("echo", &arguments).unwrap();
        assert_eq!(result.structured::<Value>().unwrap(), arguments);
        assert_eq!(bench.rig.runs(key), 1);
    }
    assert_eq!(bench.client.epoch(), 1);
    assert!(!bench.events.try_iter().any(|event| matches!(event, Event::Skipped { .. })));
}

#[test]
fn duplicates_are_dropped() {
    let (executor, bench) = staged(&[], |builder| builder);
    executor.script().chunk = Some(7);
    executor.fates(|_| Fate::Twice);
    assert_echoes_intact(&bench);
}

#[test]
fn a_chunk_that_was_only_overtaken_is_put_back() {
    let (executor, bench) = running();
    executor.script().chunk = Some(7);
    executor.fates(only(3, Fate::Overtaken));
    assert_echoes_intact(&bench);
}

#[test]
fn gaps_are_filled_by_reading() {
    let (executor, bench) = staged(&[], |builder| builder);
    executor.script().chunk = Some(7);
    executor.fates(|notice| match notice["params"]["seq"].as_u64().unwrap() % 7 {
        1 | 2 => Fate::Dropped,
        4 => Fate::Twice,
        _ => Fate::Sent,
    });
    assert_echoes_intact(&bench);
}

#[test]
fn a_lost_last_chunk_is_found_though_nothing_follows_it() {
    let (executor, bench) = running();
    executor.fates(|_| Fate::Dropped);
    bench.assert_serves("pay");
    assert_eq!(bench.client.epoch(), 1);
}

#[test]
fn a_gap_that_cannot_be_filled_ends_the_epoch() {
    let refusal = json!({ "code": -32600, "message": "unknown process id" });
    for (fate, refusal, why) in [
        (Fate::Evicted, None, "no longer has it"),
        (Fate::Dropped, Some(("process/read", refusal)), "unknown process id"),
    ] {
        let (executor, bench) = running();
        executor.script().chunk = Some(100);
        executor.script().refusals.extend(refusal);
        // It is all padding, so the reply would still be valid without it.
        executor.fates(only(5, fate));
        let outcome = bench.faulty("charge", "pay", "big=1000");
        failure(outcome, Unknown, ConnectionLost, &["has a gap", why]);
        bench.assert_serves("next");
        assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (2, 1));
    }
}

#[test]
fn an_idempotent_call_is_replayed_after_such_a_gap() {
    let (executor, bench) = staged(&[], |builder| builder.idempotent_tools(["read"]));
    bench.assert_serves("first");
    executor.script().chunk = Some(7);
    executor.fates(only(2, Fate::Evicted));
    assert_eq!(bench.call("read", "look").unwrap().text(), "read look");
    assert_eq!(bench.rig.runs("look"), 2);
}

#[test]
fn what_waits_behind_a_gap_is_bounded() {
    let (executor, bench) = running();
    executor.script().refusals.push(("process/read", Value::Null));
    executor.fates(only(1, Fate::Dropped));
    let outcome = bench.faulty("charge", "pay", "big=18000000");
    failure(outcome, Unknown, ConnectionLost, &["has a gap", "16 MiB"]);
    assert_eq!(bench.rig.runs("pay"), 1);
}

#[test]
fn the_size_limit_holds_across_chunks() {
    let (executor, bench) = staged(&[], |builder| builder.max_message_size(4096));
    executor.script().chunk = Some(1000);
    failure(bench.faulty("charge", "pay", "big=4097"), Unknown, TooLarge, &["4096 bytes"]);
    assert_eq!(bench.rig.runs("pay"), 1);
}

#[test]
fn exit_status_and_stderr_reach_the_error_even_if_notifications_are_lost() {
    for lost in ["nothing", "process/exited", "process/"] {
        let (executor, bench) = running();
        executor.fates(move |notice| match notice["method"].as_str().unwrap().starts_with(lost) {
            true => Fate::Dropped,
            false => Fate::Sent,
        });
        let outcome = bench.faulty("charge", "pay", "crash-after");
        let error = failure(outcome, Unknown, ConnectionLost, &["server exited", "fault server:"]);
        assert_eq!(error.exit_status().unwrap().code(), Some(3));
        assert_eq!(bench.rig.runs("pay"), 1);
    }
}

#[test]
fn a_reply_that_comes_after_a_lost_exit_is_delivered() {
    let (executor, rig) = (Scripted::new(), Rig::new(&[]));
    // The launcher exits when released, and the server behind it replies after that.
    let script = r#"go=$1; shift; exec 3<&0; "$@" <&3 & until [ -e "$go" ]; do sleep 0.01; done"#;
    let launcher = Process::new("sh").args(["-c", script, "sh", &rig.path("exit")]);
    let server = launcher.arg(rig.program()).args(rig.args());
    let transport = Executor::new(executor.process(), server);
    let bench = Bench::through(transport, rig, |builder| builder);
    let call = bench.begin("hold", "pay", CallOptions::new());

    let reply = bench.rig.path("pay");
    executor.fates(move |notice| match notice["method"] == "process/exited" {
        true => std::fs::write(&reply, "").map(|()| Fate::Dropped).unwrap(),
        false => Fate::Sent,
    });
    bench.rig.release("exit");
    assert_eq!(call.join().unwrap().unwrap().text(), "hold pay");
}
