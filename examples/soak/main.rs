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
//! | `--layer NAME` | Call through one of `layers::NAMES`, whose processes are killed and frozen too. It needs the feature `cli`, and the command built beside it | none |
//! | `--plant-duplicate` | Without a layer, let a mutating tool be replayed, which must fail the soak | |
//!
//! It exits 1 if a verdict contradicts the server's ledger, a mutating call ran twice, anything
//! hangs, or a process, thread or descriptor is left over. It needs Linux.

#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod callers;
#[cfg(target_os = "linux")]
mod census;
#[cfg(target_os = "linux")]
mod disrupt;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod layers;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod network;
#[cfg(target_os = "linux")]
mod run;
#[path = "../fault_server/server/mod.rs"]
mod server;

use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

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
