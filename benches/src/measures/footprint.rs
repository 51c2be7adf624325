//! The memory, threads, descriptors and wake-ups that a client costs.

use std::thread::sleep;
use std::time::{Duration, Instant};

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
    for _ in 0..5 {
        client.0.call_tool("echo", &arguments).expect("an echo");
    }
    let grown = (usage::peak_kib() - before) as f64;
    table("Peak memory over five echoes of 16 MiB", &["Growth, MiB", "× the message"]);
    println!("| {:.1} | {:.2} |", grown / 1024.0, grown * 1024.0 / size as f64);
}

pub fn rest(effort: Effort) {
    table("At rest", &["State", "Threads", "Descriptors", "Wake-ups in 10 s"]);
    let (threads, descriptors) = (usage::threads(), usage::descriptors());
    let watch = |client: &Ours| {
        sleep(SETTLE);
        let before = usage::background_sleeps();
        sleep(Duration::from_millis(effort.of(10_000) as u64));
        let wake_ups = usage::background_sleeps() - before;
        let held = (usage::threads() - threads, usage::descriptors() - descriptors);
        println!("| {} | {} | {} | {wake_ups} |", client.0.state(), held.0, held.1);
    };

    let client = Ours(Ours::builder(Era::Modern).idle_timeout(Duration::from_secs(300)).build());
    client.call(SMALL);
    watch(&client);
    drop(client);

    let client = Ours(Ours::builder(Era::Modern).idle_timeout(SETTLE).build());
    let events = client.0.events();
    client.call(SMALL);
    events.iter().find(|event| matches!(event, Event::Transition(it) if it.to == State::Idle));
    watch(&client);
}

pub fn servers(effort: Effort) {
    let columns = ["Servers", "Start, ms", "Call, µs", "Stop, ms", "KiB", "Threads", "Descriptors"];
    table("Live servers: the cost of each", &columns);
    // So that the first row is not charged for paging in the code.
    Ours::new(Era::Modern).call(SMALL);
    for count in [20, 200].map(|count| effort.of(count)) {
        let held = || [usage::resident_kib(), usage::threads(), usage::descriptors()];
        let before = held();
        let clients: Vec<_> = (0..count).map(|_| Ours::new(Era::Modern)).collect();
        let call_each = || clients.iter().map(|client| client.call(SMALL)).collect::<Vec<_>>();
        let start = p50(&call_each()) * 1e3;
        let call = p50(&(0..20).flat_map(|_| call_each()).collect::<Vec<_>>()) * 1e6;
        let after = held();
        let [kib, threads, descriptors] =
            [0, 1, 2].map(|at| after[at].saturating_sub(before[at]) as f64 / count as f64);
        let began = Instant::now();
        drop(clients);
        let stop = began.elapsed().as_secs_f64() * 1e3 / count as f64;
        println!(
            "| {count} | {start:.2} | {call:.0} | {stop:.2} | {kib:.0} | {threads} | {descriptors} |"
        );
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
