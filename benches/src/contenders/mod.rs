//! The clients under comparison. Each runs its own copy of the echo server.

mod floor;
mod ours;
mod sdk;

use std::path::PathBuf;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use floor::Floor;
pub use ours::Ours;
pub use sdk::Sdk;
use steadfast::mcp::Era;

use crate::programs::{cargo, output};

pub trait Contender {
    fn name(&self) -> &'static str;

    /// Echoes `text` `calls` times from each of `callers` at once, and checks every reply.
    fn run(&self, text: &str, callers: usize, calls: usize) -> Timing;
}

pub struct Timing {
    pub whole: Duration,
    pub each: Vec<Duration>,
}

/// Ours, and then rmcp in each of its modes.
pub fn clients(era: Era) -> Vec<Box<dyn Contender>> {
    let sdks = Sdk::MODES.map(|mode| Box::new(Sdk::new(mode, era)) as Box<dyn Contender>);
    [Box::new(Ours::new(era)) as _].into_iter().chain(sdks).collect()
}

/// `cargo run` builds only this program.
pub fn build_echo_server() {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    output(cargo("build").args(["--bin=echo", "--profile", profile]));
}

pub fn echo_server() -> PathBuf {
    env::current_exe().expect("our own path").with_file_name("echo")
}

fn echo_args(era: Era) -> Option<&'static str> {
    (era == Era::Legacy).then_some("--legacy")
}

/// `call` returns how long it took, so that checking and freeing a reply are not timed.
pub fn on_threads(callers: usize, calls: usize, call: impl Fn() -> Duration + Sync) -> Timing {
    let ready = Barrier::new(callers);
    let caller = || {
        ready.wait();
        (Instant::now(), (0..calls).map(|_| call()).collect::<Vec<_>>())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..callers).map(|_| scope.spawn(caller)).collect();
        let (starts, each): (Vec<_>, Vec<_>) =
            threads.into_iter().map(|thread| thread.join().expect("a caller")).unzip();
        Timing { whole: starts.iter().min().expect("a caller").elapsed(), each: each.concat() }
    })
}
