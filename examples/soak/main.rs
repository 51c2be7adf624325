//! Many threads call one client while its server is killed, frozen and left to go idle.
//!
//! ```text
//! cargo run --release --example soak
//! cargo run --example soak -- --calls 3000 --disruptions 30
//! ```
//!
//! | Flag | Meaning | Default |
//! |---|---|---|
//! | `--threads N` | Calling threads | 32 |
//! | `--calls N` | The least number of calls that must succeed | 100000 |
//! | `--disruptions N` | The least number of kills, freezes and idle stops, a third of each | 1000 |
//! | `--layer NAME` | Call through one of `layers::NAMES`, whose processes are killed and frozen too, as is a second calling process. It needs the feature `cli`, and the command built beside it | none |
//! | `--plant-duplicate` | Without a layer, let a mutating tool be replayed, which must fail the soak | |
//! | `--plant-leak` | Without a layer, leak memory at each disruption, which must fail it too | |
//!
//! It exits 1 if a verdict contradicts the server's ledger, a mutating call ran twice, anything
//! hangs, memory grows, or a process, thread or descriptor is left over. It needs Linux.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod callers;
#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod census;
#[cfg(target_os = "linux")]
mod disrupt;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod layers;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod network;
#[cfg(target_os = "linux")]
mod run;
#[path = "../fault_server/server/mod.rs"]
mod server;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod site;

use std::process::ExitCode;
use std::time::{Duration, Instant};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const ATTEMPTS: u32 = 3;
/// Whatever takes this much longer than it should has hung.
const HANG: Duration = Duration::from_secs(30);
/// The keys of this process's own calls begin with this.
const HOST: &str = "host";

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("serve") {
        server::run(std::env::args().skip(2).collect());
    }
    #[cfg(target_os = "linux")]
    let outcome = run::soak();
    #[cfg(not(target_os = "linux"))]
    let outcome: Outcome = Err("it needs Linux".into());
    if let Err(error) = outcome {
        eprintln!("the soak failed: {error}");
        return ExitCode::FAILURE;
    }
    println!("the soak passed");
    ExitCode::SUCCESS
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) -> Outcome {
    let deadline = Instant::now() + HANG;
    while !condition() {
        if Instant::now() > deadline {
            Err(format!("waited {HANG:?} in vain until {what}"))?;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
