//! Compares what each call was told with what the servers executed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use steadfast::{Counters, Delivery};

use crate::calls::{Call, Calls, Verdict};
use crate::server::journal::{self, Kind};
use crate::{ATTEMPTS, HANG, HOST, Outcome};

const VIOLATIONS_SHOWN: usize = 10;

/// Call this once every server is gone, so that a late execution is in the ledger too.
pub fn check(calls: &Calls, ledger: &Path, counters: Option<Counters>) -> Outcome {
    let mut executions = HashMap::<String, u32>::new();
    for entry in journal::read(ledger, Kind::Run) {
        *executions.entry(entry.detail).or_default() += 1;
    }
    let (mut table, mut violations) = (BTreeMap::<String, [u64; 3]>::new(), Vec::new());
    for (name, call) in calls {
        let runs = executions.remove(name).unwrap_or(0);
        let verdict = match call.verdict {
            Verdict::None => "caller killed".into(),
            Verdict::Reply(_) => "ok".into(),
            Verdict::Failed(delivery, kind) => format!("{delivery:?}, {kind:?}"),
        };
        let class = if is_idempotent(name) { "read" } else { "write" };
        table.entry(format!("{class:6}{verdict}")).or_default()[runs.min(2) as usize] += 1;
        let flaw = flaw(name, call, runs);
        violations.extend(flaw.map(|flaw| format!("{flaw}: {runs} runs of {name}: {call:?}")));
    }
    violations.extend(executions.into_keys().map(|name| format!("nobody called `{name}`")));

    let failed = |wanted| {
        calls
            .values()
            .filter(|call| matches!(call.verdict, Verdict::Failed(found, _) if found == wanted))
            .count()
    };
    let seen =
        [calls.len(), failed(Delivery::NotSent), failed(Delivery::Unknown)].map(|n| n as u64);
    if counters.is_some_and(|it| seen != [it.calls, it.not_sent, it.unknown]) {
        violations.push(format!("the counters differ from the calls, not sent, unknown: {seen:?}"));
    }

    println!("\n{:36}{:>10}{:>10}{:>10}", "verdict", "never ran", "ran once", "ran again");
    for (verdict, [never, once, again]) in table {
        println!("{verdict:36}{never:10}{once:10}{again:10}");
    }
    // The other callers are frozen at times.
    let own = calls.iter().filter(|(name, _)| name.contains(HOST));
    let latest = own.map(|(_, call)| call.overrun).max().unwrap_or_default();
    println!("\n{} calls; the latest returned {latest:.1?} after its deadline", calls.len());
    violations.iter().take(VIOLATIONS_SHOWN).for_each(|violation| eprintln!("{violation}"));
    match violations.len() {
        0 => Ok(()),
        count => Err(format!("{count} violations").into()),
    }
}

fn is_idempotent(name: &str) -> bool {
    name.starts_with("read ")
}

fn flaw(name: &str, call: &Call, runs: u32) -> Option<&'static str> {
    Some(match &call.verdict {
        _ if runs > if is_idempotent(name) { ATTEMPTS } else { 1 } => "duplicate execution",
        _ if call.overrun > HANG => "hang",
        Verdict::Failed(Delivery::NotSent, _) if runs > 0 => "false NotSent",
        Verdict::Reply(_) | Verdict::Failed(Delivery::Answered, _) if runs == 0 => {
            "answer without an execution"
        }
        Verdict::Reply(reply) if reply != name => "another call's reply",
        _ => return None,
    })
}
