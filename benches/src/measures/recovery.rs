//! What a crash costs beyond the start of a new server.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use steadfast::mcp::Era;

use super::{Effort, SMALL, table};
use crate::contenders::Ours;
use crate::rounds::interleave;

pub fn crash(effort: Effort) {
    let build = || Ours(Ours::builder(Era::Modern).idempotent_tools(["echo"]).build());
    let cold_start = || build().call(SMALL);
    let survivor = build();
    let after_a_crash = || {
        survivor.call(SMALL);
        let pid = survivor.0.pid().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        let (epoch, began) = (survivor.0.epoch(), Instant::now());
        kill_process(pid.expect("a server"), Signal::KILL).expect("a kill");
        survivor.call(SMALL);
        let took = began.elapsed();
        assert_eq!(survivor.0.epoch(), epoch + 1, "a new server answered");
        took
    };
    let ways: [&dyn Fn() -> Duration; 2] = [&cold_start, &after_a_crash];
    let all = interleave(effort.of(201), &ways, |way| way().as_secs_f64() * 1e3);
    table("Time to a result", &["From a cold start, ms", "From SIGKILL, ms", "Difference, ms"]);
    println!("| {:.2} | {:.2} | {:.2} |", all[0].median(), all[1].median(), all[1].beyond(&all[0]));
}
