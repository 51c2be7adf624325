//! The course of a soak.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use steadfast::{Process, mcp};

use crate::callers::Callers;
use crate::census::Census;
use crate::memory::Memory;
use crate::{ATTEMPTS, HANG, HOST, Outcome, audit, calls, disrupt, wait_until};

const HEALTH_INTERVAL: Duration = Duration::from_millis(40);

struct Plan {
    threads: u64,
    calls: u64,
    disruptions: u64,
    layer: Option<String>,
    plants_duplicate: bool,
    plants_leak: bool,
}

impl Plan {
    fn from_args() -> Outcome<Self> {
        let mut plan = Self {
            threads: 32,
            calls: 100_000,
            disruptions: 1000,
            layer: None,
            plants_duplicate: false,
            plants_leak: false,
        };
        let mut args = env::args().skip(1);
        while let Some(flag) = args.next() {
            let setting = match flag.as_str() {
                "--threads" => &mut plan.threads,
                "--calls" => &mut plan.calls,
                "--disruptions" => &mut plan.disruptions,
                "--layer" => {
                    plan.layer = Some(args.next().ok_or("--layer needs a name")?);
                    continue;
                }
                "--plant-duplicate" => {
                    plan.plants_duplicate = true;
                    continue;
                }
                "--plant-leak" => {
                    plan.plants_leak = true;
                    continue;
                }
                _ => Err(format!("unknown flag `{flag}`"))?,
            };
            let number = args.next().and_then(|text| text.parse().ok()).filter(|n| *n > 0);
            *setting = number.ok_or(format!("{flag} needs a positive whole number"))?;
        }
        Ok(plan)
    }
}

pub fn soak() -> Outcome {
    #[cfg(feature = "cli")]
    if let [_, role, layer, ledger, address, name] = &Vec::from_iter(env::args())[..]
        && role == crate::site::GUEST
    {
        return guest(layer, ledger.as_ref(), address, name);
    }
    let plan = Plan::from_args()?;
    let directory = tempfile::tempdir()?;
    let ledger = directory.path().join("ledger");
    let before = Census::take()?;
    let audited = match &plan.layer {
        None => direct(&plan, directory.path(), &ledger),
        #[cfg(feature = "cli")]
        Some(name) => layered(&plan, name, directory.path(), &ledger),
        #[cfg(not(feature = "cli"))]
        Some(_) => Err("--layer needs the feature `cli`".into()),
    };
    // The kernel lists a thread for a moment after it has been joined.
    let restored = wait_until("all that the client held is released", || {
        Census::take().is_ok_and(|now| now == before)
    });
    println!("before: {before:?}\nafter:  {:?}", Census::take()?);
    audited.and(restored)
}

#[cfg(feature = "cli")]
fn layered(plan: &Plan, name: &str, folder: &Path, ledger: &Path) -> Outcome {
    let mut site = crate::site::Site::new(name, ledger)?;
    let layer = Arc::new(site.connect()?);
    let callers = Callers::start(layer.clone(), plan.threads, folder, HOST)?;
    let (began, share) = (Instant::now(), plan.calls.div_ceil(plan.disruptions));
    let mut disrupt = || {
        let (mut own, mut relay) = (Memory::default(), Memory::default());
        for round in 0..plan.disruptions {
            callers.await_successes(share)?;
            own.sample(process::id());
            site.relay(&layer).inspect(|pid| relay.sample(*pid));
            // A proxy or daemon is spared for the first half, so that it has the time to grow.
            let spares_relay = round < plan.disruptions.div_ceil(2);
            while !site.disrupt(spares_relay)? {
                callers.await_successes(1)?;
            }
        }
        callers.await_successes(1)?;
        own.check("caller").and(relay.check("proxy or daemon"))
    };
    let disrupted = disrupt().and(callers.finish()).and(site.end_guest());
    let calls = calls::read(folder).map(|calls| layer.rerun(calls));
    layer.client.shutdown();
    site.stop().and(disrupted)?;
    println!("{name} for {:.1?}: {}", began.elapsed(), site.summary());
    audit::check(&calls?, ledger, None)
}

/// A second calling process. It runs until it is killed, or the soak has ended.
#[cfg(feature = "cli")]
fn guest(layer: &str, ledger: &Path, address: &str, name: &str) -> Outcome {
    let layer = Arc::new(crate::layers::Layer::connect(layer, ledger, address, name)?);
    let callers = Callers::start(layer, 2, ledger.parent().ok_or("no folder")?, name)?;
    std::io::stdin().read_line(&mut String::new())?;
    callers.finish()
}

fn direct(plan: &Plan, folder: &Path, ledger: &Path) -> Outcome {
    let began = Instant::now();
    let server = Process::new(env::current_exe()?).args(["serve", "--journal"]).arg(ledger);
    let client = mcp::Client::builder(server)
        .idempotent_tools(
            if plan.plants_duplicate { &["read", "sleep"][..] } else { &["read"] }.iter().copied(),
        )
        .attempts(ATTEMPTS)
        .idle_timeout(disrupt::IDLE_TIMEOUT)
        .health_interval(HEALTH_INTERVAL)
        .build();
    let callers = Callers::start(Arc::new(client.clone()), plan.threads, folder, HOST)?;
    let mut memory = Memory::default();

    // Each round of three disruptions waits for its share of successes, so refusing calls fails.
    let rounds = plan.disruptions.div_ceil(3);
    let share = plan.calls.div_ceil(3 * rounds);
    let mut done = [0; 3];
    for _ in 0..rounds {
        for (count, disrupt) in done.iter_mut().zip(disrupt::KINDS) {
            let give_up = Instant::now() + 10 * HANG;
            callers.await_successes(share)?;
            while !disrupt(&client, &callers)? {
                if Instant::now() > give_up {
                    Err("a disruption never takes effect")?;
                }
                callers.await_successes(1)?;
            }
            *count += 1;
            if plan.plants_leak {
                std::hint::black_box(vec![1_u8; 4 << 20].leak());
            }
            memory.sample(process::id());
        }
    }
    callers.await_successes(1)?;
    callers.finish()?;
    let counters = client.counters();
    let closing = thread::Builder::new().name("closer".into()).spawn(move || drop(client))?;
    wait_until("the client has shut down", || closing.is_finished())?;
    closing.join().map_err(|_| "the shutdown panicked")?;

    let [kills, freezes, idle_stops] = done;
    println!("{} threads for {:.1?}", plan.threads, began.elapsed());
    println!("disruptions: {kills} kills, {freezes} freezes, {idle_stops} idle stops");
    println!("{counters:?}");
    audit::check(&calls::read(folder)?, ledger, Some(counters)).and(memory.check("caller"))
}
