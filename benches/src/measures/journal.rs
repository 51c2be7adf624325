//! What a journal adds to a call, beside a bare synced write on the same disk.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;
use steadfast::journal::Journal;
use steadfast::mcp::Era;

use super::{Effort, SMALL, table};
use crate::contenders::{Ours, on_threads};
use crate::rounds::{interleave, p50};

pub fn all(effort: Effort) {
    // The temporary directory may be in memory, where a sync is free.
    let directory = tempfile::tempdir_in(env!("CARGO_MANIFEST_DIR")).expect("a directory");
    let ours = Ours::new(Era::Modern);
    new_keys(effort, &ours, directory.path());
    lookups(effort, &ours, directory.path());
}

fn call(ours: &Ours, journal: &Journal, key: &str) -> Duration {
    let (arguments, began) = (json!({ "text": SMALL }), Instant::now());
    let result = journal.call_tool(&ours.0, key, "echo", arguments);
    let took = began.elapsed();
    assert!(result.expect("an echo").text() == SMALL);
    took
}

fn new_keys(effort: Effort, ours: &Ours, directory: &Path) {
    let journal = Journal::open(directory.join("new.db")).expect("a journal");
    let count = AtomicUsize::new(0);
    let [growing, fixed] =
        ["growing", "fixed"].map(|it| File::create(directory.join(it)).expect("a file"));
    let synced = |mut file: &File| {
        let began = Instant::now();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).expect("a sync");
        began.elapsed()
    };
    let overwrite = || (&fixed).rewind().map(|()| synced(&fixed)).expect("a seek");
    let keyed = || call(ours, &journal, &count.fetch_add(1, Relaxed).to_string());
    let ways: [&(dyn Fn() -> Duration + Sync); 4] =
        [&|| ours.call(SMALL), &keyed, &|| synced(&growing), &overwrite];
    let (rounds, calls) = (effort.of(21), effort.of(320));
    let all = interleave(rounds, &ways, |way| p50(&on_threads(1, calls, way).each) * 1e6);
    table("A lone journalled call", &["Step", "µs", "What the journal adds ÷ this"]);
    for (name, series) in
        ["Plain call", "Journalled call", "Synced append", "Synced overwrite"].iter().zip(&all)
    {
        println!(
            "| {name} | {:.0} | {:.2} |",
            series.median(),
            all[1].beyond(&all[0]) / series.median()
        );
    }

    let rates = interleave(rounds, &[1, 16], |&callers| {
        let timing = on_threads(callers, calls / 4 + 1, keyed);
        timing.each.len() as f64 / timing.whole.as_secs_f64()
    });
    table("Journalled calls a second", &["1 caller", "16 callers", "Ratio"]);
    let (one, many, ratio) = (rates[0].median(), rates[1].median(), rates[1].over(&rates[0]));
    println!("| {one:.0} | {many:.0} | {ratio:.1} |");
}

fn lookups(effort: Effort, ours: &Ours, directory: &Path) {
    const SAMPLES: usize = 1000;
    let journals = [1000, effort.of(1_000_000)].map(|size| {
        let path = directory.join(format!("{size}.db"));
        let journal = Journal::open(&path).expect("a journal");
        // Real keys, spread evenly among copies of the first.
        let keys: Vec<_> = (0..SAMPLES).map(|n| (n * (size / SAMPLES)).to_string()).collect();
        let database = rusqlite::Connection::open(&path).expect("a database");
        let copies = "WITH RECURSIVE n(i) AS (SELECT ?1 + 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1 + ?2)
            INSERT INTO calls SELECT i, server, tool, digest, state, updated, owner, run, NULL, NULL,
            NULL, 0, answer FROM n, calls WHERE key = '0' AND i < ?1 + ?2";
        for (n, key) in keys.iter().enumerate() {
            call(ours, &journal, key);
            let step = (size / SAMPLES) as i64;
            database.execute(copies, [n as i64 * step, step]).expect("copies");
        }
        assert_eq!(journal.entries().count(), size);
        (journal, keys)
    });
    let calls = ours.0.counters().calls;
    let all = interleave(effort.of(21), &journals, |(journal, keys)| {
        let scattered = (0..SAMPLES).map(|n| call(ours, journal, &keys[n * 387 % SAMPLES]));
        p50(&scattered.collect::<Vec<_>>()) * 1e6
    });
    assert_eq!(ours.0.counters().calls, calls);
    table("A stored answer", &["Among a thousand, µs", "Among a million, µs", "Ratio"]);
    println!("| {:.1} | {:.1} | {:.2} |", all[0].median(), all[1].median(), all[1].over(&all[0]));
}
