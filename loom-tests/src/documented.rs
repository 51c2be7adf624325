//! Keeps the docs equal to the code. These are plain tests, and do not run under loom.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::error::Fault;
use crate::lifecycle::{Admission, Machine, Policy, Reaped};

const LIFECYCLE: &str = include_str!("../../docs/lifecycle.md");
const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");
const VERIFICATION: &str = include_str!("../../docs/verification.md");

/// The state before, the operation, and the state after.
type Edge = [String; 3];

/// Every change of state that the machine makes on a long, fixed, random walk.
fn edges_in_the_code() -> BTreeSet<Edge> {
    let second = Duration::from_secs(1);
    let policy = Policy {
        idle_timeout: Some(second * 3),
        health_interval: Some(second),
        ..Policy::default()
    };
    let (mut edges, mut seed) = (BTreeSet::new(), 1u64);
    let mut roll = |sides: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % sides
    };
    for _ in 0..10_000 {
        let (mut machine, mut now) = (Machine::new(policy.clone()), Instant::now());
        let (mut tickets, mut leases, mut pins) = (Vec::new(), Vec::new(), Vec::new());
        // Each walk leaves out some operations, or the rare paths would never get their turn.
        let enabled = roll(1 << 17) | roll(1 << 17);
        for _ in 0..300 {
            let (choice, epoch, fault) = (roll(17), machine.epoch(), Fault::lost("lost"));
            let (operation, outcome) = match choice {
                _ if enabled & (1 << choice) == 0 => continue,
                0..=2 => {
                    let (admission, effects) = match choice {
                        1 if !tickets.is_empty() => machine.poll_admission(tickets.remove(0), now),
                        2 if !leases.is_empty() => machine.readmit(leases.remove(0), now),
                        _ => machine.admit(now),
                    };
                    match admission {
                        Admission::Granted(lease) => leases.push(lease),
                        Admission::Wait(it) | Admission::StartFailed(it, _) => tickets.push(it),
                        Admission::Refused(_) => {}
                    }
                    // The page says once that the three make the same decision.
                    ("admit", Ok(effects))
                }
                3 if !tickets.is_empty() => ("withdraw", machine.withdraw(tickets.remove(0))),
                4 if !leases.is_empty() => ("release", machine.release(leases.remove(0), now)),
                5 => {
                    let (pin, effects) = machine.pin(now);
                    pins.push(pin);
                    ("pin", Ok(effects))
                }
                6 if !pins.is_empty() => ("unpin", machine.unpin(pins.remove(0), now)),
                7 => ("handle_probe_reply", machine.handle_probe_reply(epoch, now)),
                8 => ("handle_timeout", machine.handle_timeout(epoch, now, now, false)),
                9 => ("handle_fault", machine.handle_fault(epoch, now, fault)),
                10 => ("handle_ready", machine.handle_ready(epoch, now)),
                11 => ("handle_message", machine.handle_message(epoch, now)),
                12 => ("handle_reaped", machine.handle_reaped(epoch, now, Reaped::default())),
                13 => {
                    now += second;
                    ("poll_order", Ok(machine.poll_order(now, None).1))
                }
                14 => ("handle_no_supervisor", machine.handle_no_supervisor(now, fault)),
                15 if roll(10) == 0 => ("shutdown", machine.shutdown(now)),
                16 => ("restart", machine.restart(now)),
                _ => continue,
            };
            let effects = outcome.unwrap_or_default();
            let changes = effects.transitions.iter();
            edges.extend(
                changes.map(|it| [it.from.to_string(), operation.to_owned(), it.to.to_string()]),
            );
        }
    }
    edges
}

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("\n## {heading}\n")).expect(heading);
    rest.split("\n## ").next().unwrap()
}

fn rows(section: &str) -> impl Iterator<Item = Vec<&str>> {
    let rows = section.lines().filter(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').skip(1).map(|cell| cell.trim_matches([' ', '`'])).collect())
}

#[test]
fn the_table_and_the_diagram_are_the_machine() {
    let code = edges_in_the_code();
    let table = rows(section(LIFECYCLE, "Transitions"))
        .map(|row| [row[0], row[1], row[3]].map(str::to_owned));
    assert_eq!(table.collect::<BTreeSet<Edge>>(), code);

    let arrows = section(LIFECYCLE, "States").lines().filter_map(|line| {
        let (from, rest) = line.trim().split_once(" --> ")?;
        let (to, operations) = rest.split_once(": ")?;
        Some(operations.split(", ").map(move |operation| [from, operation, to].map(str::to_owned)))
    });
    assert_eq!(arrows.flatten().collect::<BTreeSet<Edge>>(), code);
}

/// Each model as `family::name`, with its source text.
fn models() -> Vec<(String, String)> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/models")).unwrap();
    let mut models = Vec::new();
    for path in files.map(|file| file.unwrap().path()) {
        let family = path.file_stem().unwrap().to_str().unwrap();
        for model in std::fs::read_to_string(&path).unwrap().split("#[test]\nfn ").skip(1) {
            models.push((
                format!("{family}::{}", model.split('(').next().unwrap()),
                model.to_owned(),
            ));
        }
    }
    models
}

#[test]
fn each_invariant_is_asserted_and_links_to_models_that_exist() {
    let (models, invariants) =
        (models(), rows(section(LIFECYCLE, "Invariants")).collect::<Vec<_>>());
    assert_eq!(invariants.len(), 9);
    let bugs = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/bugs")).unwrap();
    let patches =
        Vec::from_iter(bugs.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    for row in invariants {
        let is_planted = |patch: &String| {
            let named = patch.lines().find_map(|line| line.strip_prefix("Invariant: "));
            named.is_some_and(|numbers| numbers.split('|').any(|it| it == row[0]))
        };
        assert!(patches.iter().any(is_planted), "no planted bug shows that {} is asserted", row[1]);
        let links: Vec<_> =
            row[3].split("[`").skip(1).map(|link| link.split('`').next().unwrap()).collect();
        assert!(!links.is_empty(), "{} has no model", row[1]);
        for link in links {
            assert!(models.iter().any(|(name, _)| name == link), "there is no model {link}");
        }
    }
}

#[test]
fn every_model_is_listed_with_its_bound() {
    let listed =
        rows(section(VERIFICATION, "Models")).map(|row| (row[0].to_owned(), row[1].to_owned()));
    let written = models().into_iter().map(|(name, source)| {
        let bound =
            source.split_once("explore(").unwrap().1.trim_start().strip_prefix("Preemptions(");
        (name, bound.map_or("none", |rest| &rest[..1]).to_owned())
    });
    assert_eq!(listed.collect::<BTreeSet<_>>(), written.collect());
}

#[test]
fn the_core_is_as_short_as_promised() {
    let guide = section(ARCHITECTURE, "Reading the core");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../src");
    let files = rows(guide).flat_map(|row| row[0].split("` `"));
    let texts = files.map(|file| std::fs::read_to_string(format!("{source}/{file}")).expect(file));
    let is_code = |line: &&str| !["///", "//!"].iter().any(|doc| line.trim().starts_with(doc));
    let lines: usize = texts.map(|text| text.lines().filter(is_code).count()).sum();
    assert!(guide.contains("under 2,700 lines") && (1..2700).contains(&lines), "{lines} lines");
}
