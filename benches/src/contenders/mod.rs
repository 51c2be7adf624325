//! The clients under comparison. Each runs its own copy of the echo server.

mod floor;
mod ours;
mod sdk;
mod web;

use std::path::PathBuf;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use floor::Floor;
pub use ours::Ours;
pub use sdk::Sdk;
use steadfast::mcp::Era;
pub use web::Web;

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

#[derive(Clone)]
pub enum Server {
    /// A process for each client.
    Stdio(Era),
    /// The URL of a [`Web`].
    Http(String),
}

/// Ours is number 0, and the others are rmcp's modes.
pub fn client(number: usize, server: &Server) -> Box<dyn Contender> {
    match number.checked_sub(1) {
        None => Box::new(Ours::of(server)),
        Some(mode) => Box::new(Sdk::new(Sdk::MODES[mode], server)),
    }
}

pub fn clients(server: &Server) -> Vec<Box<dyn Contender>> {
    (0..=Sdk::MODES.len()).map(|number| client(number, server)).collect()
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
