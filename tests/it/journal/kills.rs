//! A journalled batch that is killed again and again, against the server's ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::cli::driver::{on, run_with_input};
use crate::support::{Kind, eventually};

const KILLS: usize = 1000;
const KILLS_OF_A_JOB: usize = 10;
const LINES: usize = 60;

struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % sides
    }
}

fn runs(rig: &Rig) -> BTreeMap<String, usize> {
    let mut runs = BTreeMap::new();
    for run in rig.details(Kind::Run) {
        *runs.entry(run["charge ".len()..].to_owned()).or_default() += 1;
    }
    runs
}

/// Kills one job several times, and then lets it finish. Returns how many keys stay in doubt.
fn job(dice: &mut Dice) -> usize {
    let rig = Rig::new(&[]);
    let line = |n| json!({ "id": n, "tool": "charge", "arguments": { "key": n } });
    let input: String = (0..LINES).map(|n| format!("{}\n", line(n))).collect();
    fs::write(rig.path("input"), &input).unwrap();
    let jobs = (1 + dice.roll(4)).to_string();
    let batch = || on(&rig, &["batch", "--journal", &rig.path("db"), "--jobs", &jobs]);
    let (mut printed, mut known, mut start_up) =
        (Vec::<Value>::new(), 0, Duration::from_millis(10));
    for _ in 0..KILLS_OF_A_JOB {
        let (input, began) = (File::open(rig.path("input")).unwrap(), Instant::now());
        let mut child = batch().stdin(input).stderr(Stdio::null()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        // One kill in four falls in the start, and the others amid new calls.
        let is_early = dice.roll(4) == 0;
        let awaited = if is_early { 0 } else { known + 1 + dice.roll(3) as usize };
        let mut lines: Vec<_> = output.by_ref().take(awaited).collect();
        let span = if is_early { start_up } else { Duration::from_millis(2) };
        start_up = if is_early { start_up } else { began.elapsed() };
        thread::sleep(span * dice.roll(1000) as u32 / 1000);
        child.kill().unwrap();
        child.wait().unwrap();
        lines.extend(output);
        known = known.max(lines.len());
        // The last line may be cut.
        printed.extend(lines.iter().filter_map(|line| serde_json::from_str(line).ok()));
    }
    // A server may still run what its dead caller had written.
    eventually("the servers have gone", || rig.survivors().is_empty());
    // A child that the caller was just spawning holds its lock until it executes.
    let is_free = || open(&rig).entries().all(|it| it.unwrap().state != KeyState::Running);
    eventually("the caller's lock is released", is_free);
    let before = runs(&rig);
    for entry in open(&rig).entries().map(Result::unwrap) {
        let has_run = before.contains_key(&entry.key);
        let allowed = if has_run { KeyState::Answered } else { KeyState::NotSent };
        assert!([allowed, KeyState::Unknown].contains(&entry.state), "{entry:?}");
    }

    let last = run_with_input(batch(), &input);
    let (answers, runs) = (last.answers(), runs(&rig));
    assert!(runs.values().all(|runs| *runs == 1), "a duplicate: {runs:?}");
    assert_eq!(answers.len(), LINES);
    let doubted = answers.iter().filter(|it| it["result"].is_null());
    let in_doubt: BTreeSet<_> = doubted.map(|it| it["id"].to_string()).collect();
    for answer in printed.iter().chain(&answers) {
        let key = answer["id"].to_string();
        if answer["result"].is_null() {
            assert_eq!(answer["error"]["delivery"], "unknown", "{answer}");
            assert!(last.stderr.contains(&format!("key {key:?}")), "{last:?}");
        } else {
            assert_eq!(answer["result"]["content"][0]["text"], format!("charge {key}"));
            assert!(runs.contains_key(&key) && !in_doubt.contains(&key), "{answer}");
        }
    }
    in_doubt.len()
}

#[test]
fn a_thousand_kills_cause_no_duplicate_and_no_false_verdict() {
    let mut dice = Dice(1);
    let in_doubt: usize = (0..KILLS / KILLS_OF_A_JOB).map(|_| job(&mut dice)).sum();
    println!("{KILLS} kills left {in_doubt} keys in doubt");
    assert!(in_doubt > 0, "no kill met a call");
}
