//! The threads, connections and memory that calls over HTTP take.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use super::{Effort, SMALL, prose, table};
use crate::contenders::{Sdk, Server, Web, client};
use crate::programs::output;
use crate::usage;

/// Names the one client whose peak a child process measures.
const ALONE: &str = "BENCHES_CLIENT";
const CALLERS: usize = 16;

pub fn all(effort: Effort) {
    let web = Web::start();
    let server = Server::Http(web.url());
    if let Ok(number) = env::var(ALONE) {
        let client = client(number.parse().expect("a number"), &server);
        client.run(&prose(effort.of(16 << 20)), 1, 10);
        println!("| {} | {} |", client.name(), usage::peak_kib() / 1024);
        web.stop();
        return;
    }
    let (before, url) = (usage::threads(), server.clone());
    let calls =
        thread::spawn(move || client(0, &url).run(SMALL, CALLERS, effort.of(20_000 / CALLERS)));
    let mut most = before;
    while !calls.is_finished() {
        most = most.max(usage::threads());
        thread::sleep(Duration::from_millis(1));
    }
    table("20,000 calls from 16 callers", &["The client's threads at most", "Connections"]);
    println!("| {} | {} |", most.saturating_sub(before + CALLERS + 1), web.stop());

    table("Ten echoes of 16 MiB over HTTP", &["Client", "Peak of the process, MiB"]);
    for number in 0..=Sdk::MODES.len() {
        let mut alone = Command::new(env::current_exe().expect("our own path"));
        print!("{}", output(alone.args(env::args().skip(1)).env(ALONE, number.to_string())));
    }
}
