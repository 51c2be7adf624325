//! Whether a process that lives through the faults keeps growing.

use std::fs;

use crate::Outcome;

/// What an allocator's caches and a few large messages may add, in KiB.
const SLACK: u64 = 16 << 10;

/// The private memory of one process over time, in KiB.
pub struct Memory {
    name: &'static str,
    pid: u32,
    samples: Vec<u64>,
}

impl Memory {
    pub fn of(name: &'static str, pid: u32) -> Self {
        Self { name, pid, samples: Vec::new() }
    }

    pub fn sample(&mut self) -> Outcome {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let size = size.ok_or_else(|| format!("the {} has ended by itself", self.name))?;
        self.samples.push(size.trim_end_matches("kB").trim().parse()?);
        Ok(())
    }

    /// Compares the end with the peak of the first quarter, in which it warms up.
    pub fn check(&self) -> Outcome {
        let early = self.samples[..self.samples.len().div_ceil(4)].iter().max();
        let (early, last) = early.zip(self.samples.last()).ok_or("no sample of memory")?;
        println!("memory of the {}: {early} KiB at first, {last} KiB at last", self.name);
        if *last > early + SLACK {
            Err(format!("the memory of the {} grows", self.name))?;
        }
        Ok(())
    }
}
