//! How fast calls are, against the floor and rmcp.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use steadfast::mcp::Era;

use super::{Effort, SMALL, prose, table};
use crate::contenders::{Contender, Floor, Server, Web, clients};
use crate::rounds::{interleave, p50};
use crate::usage;

const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];

pub fn latency(effort: Effort) {
    for era in ERAS {
        small_call(effort, &format!("{era:?}"), Box::new(Floor::new(era)), &Server::Stdio(era));
    }
}

pub fn throughput(effort: Effort) {
    ERAS.into_iter().for_each(|era| many_callers(effort, &format!("{era:?}"), &Server::Stdio(era)));
}

pub fn large(effort: Effort) {
    large_echo(effort, "stdio", Box::new(Floor::new(Era::Modern)), &Server::Stdio(Era::Modern));
}

pub fn http(effort: Effort) {
    let web = Web::start();
    let server = Server::Http(web.url());
    small_call(effort, "HTTP", web.floor(), &server);
    many_callers(effort, "HTTP", &server);
    large_echo(effort, "HTTP", web.floor(), &server);
    web.stop();
}

fn small_call(effort: Effort, label: &str, floor: Box<dyn Contender>, server: &Server) {
    let (rounds, calls) = (effort.of(21), effort.of(1000));
    let title = format!("Small call, {label}");
    table(&title, &["Client", "p50, µs", "× floor", "steadfast ÷ this", "CPU a call, µs"]);
    let entrants = Vec::from_iter([floor].into_iter().chain(clients(server)));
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

fn many_callers(effort: Effort, label: &str, server: &Server) {
    let (rounds, calls) = (effort.of(21), effort.of(6400));
    for callers in [8, 64] {
        table(
            &format!("{callers} callers, {label}"),
            &["Client", "Calls a second", "steadfast ÷ this"],
        );
        let entrants = clients(server);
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

fn large_echo(effort: Effort, label: &str, floor: Box<dyn Contender>, server: &Server) {
    let entrants = Vec::from_iter([floor].into_iter().chain(clients(server)));
    for mebibytes in [1, 4, 16] {
        let title = format!("Echo of {mebibytes} MiB, {label}");
        table(&title, &["Client", "ms", "ms a MiB", "steadfast ÷ this"]);
        let text = prose(effort.of(mebibytes << 20));
        let all = interleave(effort.of(11), &entrants, |it| p50(&it.run(&text, 1, 3).each) * 1e3);
        for (entrant, series) in entrants.iter().zip(&all) {
            let (name, median, ours) = (entrant.name(), series.median(), all[1].over(series));
            println!("| {name} | {median:.1} | {:.2} | {ours:.2} |", median / mebibytes as f64);
        }
    }
}
