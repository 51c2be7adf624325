//! Keeps a loop at 60 frames a second while its server crashes and is replaced.
//!
//! The server is this program again, run with `serve`.

#[path = "fault_server/server/mod.rs"]
mod server;

use std::error::Error;
use std::time::{Duration, Instant};

use serde_json::json;
use steadfast::{CallOptions, Delivery, Process, mcp};

const FRAME: Duration = Duration::from_micros(16_667);

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().nth(1).as_deref() == Some("serve") {
        server::run(std::env::args().skip(2).collect());
    }
    let server =
        Process::new(std::env::current_exe()?).args(["serve", "--fault", "slow-start=300"]);
    let client = mcp::Client::builder(server).build();
    let mut calls =
        [json!({ "ms": 200 }), json!({ "ms": 200, "fault": "crash-after" }), json!({ "ms": 200 })]
            .into_iter()
            .map(|arguments| client.spawn_tool("sleep", arguments, &CallOptions::new()));

    let (mut call, mut failures) = (calls.next(), Vec::new());
    let (mut longest, mut frame) = (Duration::ZERO, 0);
    for _ in crossbeam_channel::tick(FRAME) {
        let Some(handle) = &call else { break };
        let began = Instant::now();
        frame += 1;
        if let Some(outcome) = handle.poll() {
            match outcome {
                Ok(_) => println!("frame {frame}: a result"),
                Err(error) => {
                    println!("frame {frame}: {:?} ({:?})", error.delivery(), error.kind())
                }
            }
            failures.push(outcome.as_ref().err().map(|error| error.delivery()));
            call = calls.next();
        }
        longest = longest.max(began.elapsed());
    }
    println!("the client took at most {longest:?} of a frame's {FRAME:?}");
    if failures == [None, Some(Delivery::Unknown), None] {
        Ok(())
    } else {
        Err("unexpected".into())
    }
}
