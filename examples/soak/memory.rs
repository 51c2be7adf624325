//! Whether a process that lives through the faults keeps growing.

use std::collections::HashMap;
use std::fs;

use crate::Outcome;

/// What an allocator's caches and a few large messages may add, in KiB.
const SLACK: u64 = 16 << 10;

/// The private memory of each process that has had one role, over time, in KiB.
#[derive(Default)]
pub struct Memory(HashMap<u32, Vec<u64>>);

impl Memory {
    /// A process that has just ended gives no sample.
    pub fn sample(&mut self, pid: u32) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let size = size.and_then(|it| it.trim_end_matches("kB").trim().parse::<u64>().ok());
        self.0.entry(pid).or_default().extend(size);
    }

    /// For the one that lived longest, compares its end with the peak of its first quarter.
    pub fn check(&self, role: &str) -> Outcome {
        let Some(samples) = self.0.values().max_by_key(|it| it.len()) else { return Ok(()) };
        let (count, early) = (samples.len(), samples[..samples.len().div_ceil(4)].iter().max());
        let (early, last) = early.zip(samples.last()).ok_or("no sample of memory")?;
        println!("memory of the {role} over {count} faults: from {early} KiB to {last} KiB");
        if *last > early + SLACK {
            Err(format!("the memory of the {role} grows"))?;
        }
        Ok(())
    }
}
