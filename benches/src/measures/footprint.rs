//! The memory, threads, descriptors and wake-ups that a client costs.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use steadfast::mcp::Era;
use steadfast::{Event, State};

use super::{Effort, SMALL, prose, table};
use crate::contenders::Ours;
use crate::rounds::p50;
use crate::usage;

/// Long enough for threads that have finished their work to fall asleep or end.
const SETTLE: Duration = Duration::from_millis(200);

pub fn peak(effort: Effort) {
    let client = Ours::new(Era::Modern);
    client.call(SMALL);
    let size = effort.of(16 << 20);
    let mut arguments = json!({});
    arguments["text"] = prose(size).into();
    let before = usage::resident_kib();
    table("Peak memory for echoes of 16 MiB", &["Echoes so far", "Growth, MiB", "× the message"]);
    for echoes in 1..=5 {
        client.0.call_tool("echo", &arguments).expect("an echo");
        let grown = (usage::peak_kib() - before) as f64;
        println!("| {echoes} | {:.1} | {:.2} |", grown / 1024.0, grown * 1024.0 / size as f64);
    }
}

pub fn rest(effort: Effort) {
    table("A minute at rest", &["State", "Threads", "Descriptors", "Probes", "Wake-ups"]);
    let (threads, descriptors) = (usage::threads(), usage::descriptors());
    let default_interval = Duration::from_millis(effort.of(30_000) as u64);
    let builder = || Ours::builder(Era::Modern).health_interval(default_interval);
    let watch = |Ours(client): &Ours| {
        let so_far = || (client.counters().probes, usage::background_sleeps());
        let before = so_far();
        sleep(default_interval * 2);
        let (probes, wake_ups) = (so_far().0 - before.0, so_far().1 - before.1);
        let held = (usage::threads() - threads, usage::descriptors() - descriptors);
        println!("| {} | {} | {} | {probes} | {wake_ups} |", client.state(), held.0, held.1);
    };

    let client = Ours(builder().build());
    client.call(SMALL);
    // The first probe adds a thread.
    sleep(default_interval + SETTLE);
    watch(&client);
    drop(client);

    let client = Ours(builder().idle_timeout(SETTLE).build());
    let events = client.0.events();
    client.call(SMALL);
    events.iter().find(|event| matches!(event, Event::Transition(it) if it.to == State::Idle));
    sleep(SETTLE);
    watch(&client);
}

pub fn servers(effort: Effort) {
    let columns =
        ["Servers", "Start, ms", "Call, µs", "KiB", "Watchdog, KiB", "Threads", "Descriptors"];
    table("Live servers: the cost of each", &columns);
    let held =
        || [usage::resident_kib(), usage::watchdogs_kib(), usage::threads(), usage::descriptors()];
    // So that no row is charged for paging in the code.
    let first = Ours::new(Era::Modern);
    first.call(SMALL);
    let (before, mut clients, mut starts) = (held(), Vec::new(), Vec::new());
    for count in [20, 200].map(|count| effort.of(count)) {
        while clients.len() < count {
            let client = Ours::new(Era::Modern);
            starts.push(client.call(SMALL));
            clients.push(client);
        }
        let calls = clients.iter().cycle().take(count * 20).map(|client| client.call(SMALL));
        let (start, call) = (p50(&starts) * 1e3, p50(&calls.collect::<Vec<_>>()) * 1e6);
        let after = held();
        let each = (0..4).map(|at| after[at].saturating_sub(before[at]) as f64 / count as f64);
        let each: Vec<_> = each.map(|figure| format!("{figure:.0}")).collect();
        println!("| {count} | {start:.2} | {call:.0} | {} |", each.join(" | "));
    }
}

pub fn million(effort: Effort) {
    table("A million calls", &["Calls", "Resident, KiB"]);
    let (client, mut made) = (Ours::new(Era::Modern), 0);
    for calls in [10_000, 100_000, 1_000_000].map(|calls| effort.of(calls)) {
        (made..calls).for_each(|_| _ = client.call(SMALL));
        made = calls;
        println!("| {calls} | {} |", usage::resident_kib());
    }
}
