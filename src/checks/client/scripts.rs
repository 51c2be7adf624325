//! Random faults meet random calls, and each verdict is held against the server's ledger.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::memory::Fate::{self, *};
use super::memory::{Entry, Knowledge, Memory, Start};
use super::{Toy, builder, work};
use crate::checks::check;
use crate::{Client, Delivery, Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Lookup,
    Read,
    Write,
    /// A write whose answer is saved, so that another attempt goes on after it.
    WriteAndCheckpoint,
}

#[derive(Debug)]
struct Script {
    parallel: bool,
    no_proof: bool,
    threads: usize,
    max_in_flight: usize,
    starts: Vec<Start>,
    fates: Vec<Fate>,
    calls: Vec<Vec<Step>>,
}

fn script() -> impl Strategy<Value = Script> {
    let mut fates = vec![Serve; 8];
    fates.extend([ReplyTwice, ReplyWithError, ServeThenCrash, CrashThenReply, RunThenCrash]);
    fates.extend([ReadOneByteThenCrash, CrashUnread, Oversize, BrokenPipe, LoseReply, Queue]);
    for ran in [false, true] {
        fates.extend([Partial { ran }, Doubtful { ran }, Panic { ran }, FailAlone { ran }]);
        fates.push(Refuse { retry: ran });
    }
    // Rare, since each costs a real pause.
    let fate = prop_oneof![100 => select(fates), 1 => Just(WouldBlock)];
    let start = select(vec![
        Start::Fine,
        Start::Fail,
        Start::Panic,
        Start::CrashInHandshake,
        Start::RejectHandshake,
        Start::AskForRespawn,
    ]);
    let step = select(vec![Step::Lookup, Step::Read, Step::Write, Step::WriteAndCheckpoint]);
    let link = (prop::bool::weighted(0.3), prop::bool::weighted(0.3));
    let crowd = (select(vec![1, 1, 3]), select(vec![1, 2, usize::MAX]));
    (link, crowd, vec(start, 0..5), vec(fate, 0..12), vec(vec(step, 1..4), 1..6)).prop_map(
        |((parallel, no_proof), (threads, max_in_flight), starts, fates, calls)| Script {
            parallel,
            no_proof,
            threads,
            max_in_flight,
            starts,
            fates,
            calls,
        },
    )
}

fn make_call(client: &Client<Toy>, server: &Memory, call: usize, steps: &[Step]) -> Option<Error> {
    let mut saved = 0;
    let outcome = client.run("script", &server.cancellable(call), |attempt| {
        for (index, step) in steps.iter().enumerate().skip(saved) {
            let request = work(call, index);
            let result = match step {
                Step::Lookup => attempt.lookup(&request),
                Step::Read => attempt.request(&request.idempotent(true)),
                Step::Write | Step::WriteAndCheckpoint => attempt.request(&request),
            };
            assert_eq!(result?.get(), index.to_string());
            if *step == Step::WriteAndCheckpoint {
                attempt.checkpoint();
                saved = index + 1;
            }
        }
        Ok(())
    });
    outcome.err()
}

/// `entries` are one call's. A crowd may replace the cause of a failure with its own crash.
fn judge(steps: &[Step], entries: &[&Entry], error: Option<&Error>, alone: bool) {
    let story = format!("{steps:?} ended with {error:?} after {entries:#?}");
    let is_write = |step: usize| matches!(steps[step], Step::Write | Step::WriteAndCheckpoint);
    let succeeded = |e: &Entry| e.knowledge == Knowledge::Answer && e.fate != ReplyWithError;
    for step in (0..steps.len()).filter(|step| is_write(*step)) {
        let runs = entries.iter().filter(|e| e.step == step && e.ran).count();
        assert!(runs <= 1, "a write ran twice: {story}");
    }
    let (last, earlier) = entries.split_last().unwrap_or_else(|| panic!("never tried: {story}"));
    let is_final = |fate| matches!(fate, ReplyWithError | Oversize | LoseReply | Queue);
    assert!(!earlier.iter().any(|e| is_final(e.fate)), "went on after its end: {story}");

    let complete = last.step == steps.len() - 1 && succeeded(last);
    assert_eq!(error.is_none(), complete, "{story}");
    let Some(error) = error else { return };

    let mut counted = entries.iter().filter(|e| steps[e.step] != Step::Lookup);
    let delivery = if counted.clone().all(|e| e.knowledge == Knowledge::NeverRan) {
        assert!(!counted.any(|e| e.ran));
        Delivery::NotSent
    } else if last.fate == ReplyWithError && steps[last.step] != Step::Lookup {
        Delivery::Answered
    } else {
        Delivery::Unknown
    };
    assert_eq!(error.delivery(), delivery, "{story}");

    let saved =
        entries.iter().filter(|e| steps[e.step] == Step::WriteAndCheckpoint && succeeded(e));
    let resume_at = saved.map(|e| e.step + 1).max().unwrap_or(0);
    let would_repeat =
        |e: &&Entry| e.step >= resume_at && is_write(e.step) && e.knowledge != Knowledge::NeverRan;
    let refused = last.fate == Refuse { retry: false };
    assert!(
        is_final(last.fate) || refused || entries.iter().any(would_repeat),
        "could safely have succeeded: {story}"
    );

    let kind = match last.fate {
        ReplyWithError => ErrorKind::Server,
        Oversize => ErrorKind::TooLarge,
        LoseReply | Queue => ErrorKind::Cancelled,
        _ => ErrorKind::ConnectionLost,
    };
    assert!(error.kind() == kind || !alone && error.kind() == ErrorKind::ConnectionLost, "{story}");
}

/// Returns the verdicts that occurred.
fn play(script: &Script) -> Vec<Option<Delivery>> {
    let server = Memory::new(script.starts.clone(), script.fates.clone());
    server.world().parallel = script.parallel;
    server.world().no_proof = script.no_proof;
    // More attempts than any script has faults.
    let builder = builder(&server).attempts(64).max_message_size(256);
    let client = builder.max_in_flight(script.max_in_flight).build();

    let (calls, errors) = (Mutex::new(script.calls.iter().enumerate()), Mutex::new(Vec::new()));
    let next_call = || calls.lock().next();
    thread::scope(|scope| {
        for _ in 0..script.threads {
            scope.spawn(|| {
                while let Some((call, steps)) = next_call() {
                    let error = make_call(&client, &server, call, steps);
                    errors.lock().push((call, error));
                }
            });
        }
    });
    assert_eq!(client.in_flight(), 0);
    client.shutdown();

    let (world, errors) = (server.world(), errors.into_inner());
    assert!(world.violations.is_empty(), "{:?}", world.violations);
    assert!(world.server.is_none(), "a server outlived the shutdown");
    let sent = world.ledger.iter().filter(|entry| entry.fate != WouldBlock);
    let ids: BTreeSet<_> = sent.clone().map(|entry| entry.id).collect();
    assert_eq!(ids.len(), sent.count(), "an id was used twice");
    for (call, error) in &errors {
        let entries: Vec<_> = world.ledger.iter().filter(|entry| entry.call == *call).collect();
        judge(&script.calls[*call], &entries, error.as_ref(), script.threads == 1);
    }
    errors.iter().map(|(_, error)| error.as_ref().map(Error::delivery)).collect()
}

#[test]
fn every_verdict_agrees_with_the_ledger() {
    let seen = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let verdicts = seen.clone();
    check("proptest-regressions/scripts.txt", 300, script(), move |script| {
        let played = play(&script);
        verdicts.lock().extend(played);
    });
    assert_eq!(seen.lock().len(), 4, "success and each delivery must occur");
}
