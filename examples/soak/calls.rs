//! One call, and the files that say what each was told. On disk they take no memory of the process
//! that is measured, and they outlast a caller that is killed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steadfast::{CallOptions, Delivery, ErrorKind, mcp};

use crate::Outcome;

#[derive(Debug, Serialize, Deserialize)]
pub enum Verdict {
    /// Its caller was killed meanwhile.
    None,
    Reply(String),
    Failed(Delivery, ErrorKind),
}

/// What the calls go to.
pub trait Target: Send + Sync + 'static {
    fn call(&self, tool: &str, arguments: Value, timeout: Duration) -> Verdict;
}

impl Target for mcp::Client {
    fn call(&self, tool: &str, arguments: Value, timeout: Duration) -> Verdict {
        match self.call_tool_with(tool, arguments, &CallOptions::new().timeout(timeout)) {
            Ok(reply) => Verdict::Reply(reply.text()),
            Err(error) => Verdict::Failed(error.delivery(), error.kind()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub verdict: Verdict,
    /// How long after its deadline it returned.
    pub overrun: Duration,
}

/// By `TOOL KEY`, which is both a call's line in the ledger and the text of its reply.
pub type Calls = HashMap<String, Call>;

/// The calls of one thread.
pub struct Log(File);

impl Log {
    pub fn create(folder: &Path, caller: &str) -> io::Result<Self> {
        File::create_new(folder.join(caller).with_extension("calls")).map(Self)
    }

    /// Returns whether it succeeded.
    pub fn call(&mut self, target: &impl Target, key: &str) -> io::Result<bool> {
        let name = format!("{} {key}", request(key).0);
        self.write(&name, &Call { verdict: Verdict::None, overrun: Duration::ZERO })?;
        let call = make(target, key);
        self.write(&name, &call)?;
        Ok(matches!(call.verdict, Verdict::Reply(_)))
    }

    fn write(&mut self, name: &str, call: &Call) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(&(name, call))? + "\n").as_bytes())
    }
}

pub fn read(folder: &Path) -> Outcome<Calls> {
    let mut calls = Calls::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "calls") {
            // A kill can cut the last line short.
            let text = fs::read_to_string(path)?;
            for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
                let (name, call) = serde_json::from_str(line)?;
                calls.insert(name, call);
            }
        }
    }
    Ok(calls)
}

pub fn make(target: &impl Target, key: &str) -> Call {
    let (tool, arguments) = request(key);
    // Some deadlines are short enough to fall inside a write, a start or a recovery.
    let timeout = Duration::from_micros(below(if below(10) == 0 { 10_000 } else { 300_000 }));
    let began = Instant::now();
    let verdict = target.call(tool, arguments, timeout);
    Call { verdict, overrun: began.elapsed().saturating_sub(timeout) }
}

/// It depends on the key alone, so that another process can make the same call again.
fn request(key: &str) -> (&'static str, Value) {
    let random = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
    match random % 100 {
        0..35 => ("read", json!({ "key": key })),
        35..85 => ("charge", json!({ "key": key })),
        // These have run and are not yet answered for long enough that a kill finds some.
        85..95 => ("sleep", json!({ "key": key, "ms": random / 100 % 4 })),
        95..99 => ("charge", json!({ "key": key, "fault": "rpc-error" })),
        // More than a pipe holds, so that a disruption can leave it half written.
        _ => ("charge", json!({ "key": key, "padding": "x".repeat(70_000) })),
    }
}

/// A random number. A seed would repeat nothing, since the scheduler decides what happens.
pub fn below(limit: u64) -> u64 {
    RandomState::new().hash_one(()) % limit
}
