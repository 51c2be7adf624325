//! Compares what each call was told with what the servers executed.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use steadfast::{Counters, Delivery};

use crate::Outcome;
use crate::callers::Call;
use crate::run::{ATTEMPTS, HANG};
use crate::server::journal::{self, Kind};

const VIOLATIONS_SHOWN: usize = 10;

/// Call this once every server is gone, so that a late execution is in the ledger too.
pub fn check(calls: &[Call], ledger: &Path, counters: Option<Counters>) -> Outcome {
    let mut executions = HashMap::<String, u32>::new();
    for entry in journal::read(ledger, Kind::Run) {
        *executions.entry(entry.detail).or_default() += 1;
    }
    let (mut table, mut violations) = (BTreeMap::<String, [u64; 3]>::new(), Vec::new());
    for call in calls {
        let runs = executions.remove(&call.name).unwrap_or(0);
        let verdict = match call.verdict {
            Ok(_) => "ok".into(),
            Err((delivery, kind)) => format!("{delivery:?}, {kind:?}"),
        };
        let class = if call.idempotent { "read" } else { "write" };
        table.entry(format!("{class:6}{verdict}")).or_default()[runs.min(2) as usize] += 1;
        violations.extend(flaw(call, runs).map(|flaw| format!("{flaw}: {runs} runs of {call:?}")));
    }
    violations.extend(executions.into_keys().map(|name| format!("nobody called `{name}`")));

    let failed = |wanted| {
        calls
            .iter()
            .filter(|call| matches!(call.verdict, Err((found, _)) if found == wanted))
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
    let latest = calls.iter().map(|call| call.overrun).max().unwrap_or_default();
    println!("\n{} calls; the latest returned {latest:.1?} after its deadline", calls.len());
    violations.iter().take(VIOLATIONS_SHOWN).for_each(|violation| eprintln!("{violation}"));
    match violations.len() {
        0 => Ok(()),
        count => Err(format!("{count} violations").into()),
    }
}

fn flaw(call: &Call, runs: u32) -> Option<&'static str> {
    Some(match call.verdict {
        _ if runs > if call.idempotent { ATTEMPTS } else { 1 } => "duplicate execution",
        _ if call.overrun > HANG => "hang",
        Err((Delivery::NotSent, _)) if runs > 0 => "false NotSent",
        Ok(_) | Err((Delivery::Answered, _)) if runs == 0 => "answer without an execution",
        Ok(ref reply) if *reply != call.name => "another call's reply",
        _ => return None,
    })
}
