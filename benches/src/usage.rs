//! What this process holds and has spent, as Linux reports it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub fn threads() -> usize {
    entries("/proc/self/task").count()
}

pub fn descriptors() -> usize {
    entries("/proc/self/fd").count()
}

pub fn resident_kib() -> usize {
    status(Path::new("/proc/self"), "VmRSS:")
}

pub fn peak_kib() -> usize {
    status(Path::new("/proc/self"), "VmHWM:")
}

/// The private memory of the shells that are our children.
pub fn watchdogs_kib() -> usize {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let is_watchdog =
        |status: String| status.starts_with("Name:\tsh\n") && status.contains(&parent);
    let all = entries("/proc").map(|process| process.path());
    let watchdogs = all.filter(|it| fs::read_to_string(it.join("status")).is_ok_and(is_watchdog));
    watchdogs.map(|watchdog| status(&watchdog, "RssAnon:")).sum()
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("a time")
}

/// How often the threads other than the main one have gone to sleep.
pub fn background_sleeps() -> usize {
    let main = std::process::id().to_string();
    let others = entries("/proc/self/task").filter(|task| task.file_name() != *main);
    others.map(|task| status(&task.path(), "voluntary_ctxt_switches:")).sum()
}

fn entries(directory: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(directory).expect("/proc").flatten()
}

fn status(task: &Path, label: &str) -> usize {
    let status = fs::read_to_string(task.join("status")).expect("a status");
    let line = status.lines().find_map(|line| line.strip_prefix(label)).expect(label);
    line.trim().trim_end_matches(" kB").parse().expect("a number")
}
