//! How fast calls are, against the floor and rmcp.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use steadfast::mcp::Era;

use super::{Effort, SMALL, prose, table};
use crate::contenders::{Contender, Floor, clients};
use crate::rounds::{interleave, p50};
use crate::usage;

const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];

pub fn latency(effort: Effort) {
    let (rounds, calls) = (effort.of(21), effort.of(1000));
    for era in ERAS {
        let title = format!("Small call, {era:?}");
        table(&title, &["Client", "p50, µs", "× floor", "steadfast ÷ this", "CPU a call, µs"]);
        let entrants = with_floor(era);
        let cpu = RefCell::new(BTreeMap::<_, Vec<Duration>>::new());
        let all = interleave(rounds, &entrants, |entrant| {
            let before = usage::cpu_time();
            let timing = entrant.run(SMALL, 1, calls);
            let spent = (usage::cpu_time() - before) / calls as u32;
            cpu.borrow_mut().entry(entrant.name()).or_default().push(spent);
            p50(&timing.each) * 1e6
        });
        for (entrant, series) in entrants.iter().zip(&all) {
            let (name, median) = (entrant.name(), series.median());
            let (floor, ours) = (series.over(&all[0]), all[1].over(series));
            let cpu = p50(&cpu.borrow()[name]) * 1e6;
            println!("| {name} | {median:.1} | {floor:.2} | {ours:.2} | {cpu:.1} |");
        }
    }
}

pub fn throughput(effort: Effort) {
    let (rounds, calls) = (effort.of(21), effort.of(6400));
    for (era, callers) in ERAS.into_iter().flat_map(|era| [(era, 8), (era, 64)]) {
        let title = format!("{callers} callers, {era:?}");
        table(&title, &["Client", "Calls a second", "steadfast ÷ this"]);
        let entrants = clients(era);
        let all = interleave(rounds, &entrants, |entrant| {
            let timing = entrant.run(SMALL, callers, calls / callers);
            timing.each.len() as f64 / timing.whole.as_secs_f64()
        });
        for (entrant, series) in entrants.iter().zip(&all) {
            println!(
                "| {} | {:.0} | {:.2} |",
                entrant.name(),
                series.median(),
                all[0].over(series)
            );
        }
    }
}

pub fn large(effort: Effort) {
    let entrants = with_floor(Era::Modern);
    for mebibytes in [1, 4, 16] {
        let title = format!("Echo of {mebibytes} MiB");
        table(&title, &["Client", "ms", "ms a MiB", "steadfast ÷ this"]);
        let text = prose(effort.of(mebibytes << 20));
        let all = interleave(effort.of(11), &entrants, |it| p50(&it.run(&text, 1, 3).each) * 1e3);
        for (entrant, series) in entrants.iter().zip(&all) {
            let (name, median, ours) = (entrant.name(), series.median(), all[1].over(series));
            println!("| {name} | {median:.1} | {:.2} | {ours:.2} |", median / mebibytes as f64);
        }
    }
}

/// The floor comes first, and ours second.
fn with_floor(era: Era) -> Vec<Box<dyn Contender>> {
    [Box::new(Floor::new(era)) as _].into_iter().chain(clients(era)).collect()
}
