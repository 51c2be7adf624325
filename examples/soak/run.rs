//! The course of a soak.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use steadfast::{Process, mcp};

use crate::callers::Callers;
use crate::census::Census;
use crate::{Outcome, audit, disrupt};

pub const ATTEMPTS: u32 = 3;
pub const IDLE_TIMEOUT: Duration = Duration::from_millis(20);
const HEALTH_INTERVAL: Duration = Duration::from_millis(40);
/// Whatever takes this much longer than it should has hung.
pub const HANG: Duration = Duration::from_secs(30);

struct Plan {
    threads: u64,
    calls: u64,
    disruptions: u64,
    layer: Option<String>,
    plants_duplicate: bool,
}

impl Plan {
    fn from_args() -> Outcome<Self> {
        let mut plan = Self {
            threads: 32,
            calls: 100_000,
            disruptions: 1000,
            layer: None,
            plants_duplicate: false,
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
                _ => Err(format!("unknown flag `{flag}`"))?,
            };
            let number = args.next().and_then(|text| text.parse().ok()).filter(|n| *n > 0);
            *setting = number.ok_or(format!("{flag} needs a positive whole number"))?;
        }
        Ok(plan)
    }
}

pub fn soak() -> Outcome {
    let plan = Plan::from_args()?;
    let directory = tempfile::tempdir()?;
    let ledger = directory.path().join("ledger");
    let before = Census::take()?;
    let audited = match &plan.layer {
        None => direct(&plan, &ledger),
        #[cfg(feature = "cli")]
        Some(name) => layered(&plan, name, &ledger),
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
fn layered(plan: &Plan, name: &str, ledger: &Path) -> Outcome {
    let serve = [
        env::current_exe()?,
        "serve".into(),
        "--journal".into(),
        ledger.into(),
        "--lifetime".into(),
        "3600".into(),
    ];
    let layer = Arc::new(crate::layers::Layer::new(
        name,
        &serve.map(|it| it.display().to_string()),
        ledger,
    )?);
    let (callers, began) = (Callers::start(layer.clone(), plan.threads)?, Instant::now());
    let disrupted = (0..plan.disruptions).try_for_each(|_| {
        callers.await_successes(plan.calls.div_ceil(plan.disruptions))?;
        while !layer.disrupt()? {
            callers.await_successes(1)?;
        }
        callers.await_successes(1)
    });
    let calls = callers.finish();
    layer.stop().and(disrupted)?;
    layer.await_no_process()?;
    let cuts = layer.cuts.load(std::sync::atomic::Ordering::SeqCst);
    println!(
        "{name}: {} kills and freezes and {cuts} cuts in {:.1?}",
        plan.disruptions,
        began.elapsed()
    );
    audit::check(&calls?, ledger, None)
}

fn direct(plan: &Plan, ledger: &Path) -> Outcome {
    let began = Instant::now();
    let server = Process::new(env::current_exe()?).args(["serve", "--journal"]).arg(ledger);
    let client = mcp::Client::builder(server)
        .idempotent_tools(
            if plan.plants_duplicate { &["read", "sleep"][..] } else { &["read"] }.iter().copied(),
        )
        .attempts(ATTEMPTS)
        .idle_timeout(IDLE_TIMEOUT)
        .health_interval(HEALTH_INTERVAL)
        .build();
    let callers = Callers::start(Arc::new(client.clone()), plan.threads)?;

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
        }
    }
    callers.await_successes(1)?;
    let calls = callers.finish()?;
    let counters = client.counters();
    let closing = thread::Builder::new().name("closer".into()).spawn(move || drop(client))?;
    wait_until("the client has shut down", || closing.is_finished())?;
    closing.join().map_err(|_| "the shutdown panicked")?;

    let [kills, freezes, idle_stops] = done;
    println!("{} threads for {:.1?}", plan.threads, began.elapsed());
    println!("disruptions: {kills} kills, {freezes} freezes, {idle_stops} idle stops");
    println!("{counters:?}");
    audit::check(&calls, ledger, Some(counters))
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) -> Outcome {
    let deadline = Instant::now() + HANG;
    while !condition() {
        if Instant::now() > deadline {
            Err(format!("waited {HANG:?} in vain until {what}"))?;
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
