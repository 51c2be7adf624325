//! Each measure prints a table. None fails for being slow.

mod footprint;
mod http_footprint;
mod journal;
mod recovery;
mod shared;
mod speed;
mod weight;

pub type Measure = fn(Effort);

pub const ALL: [(&str, Measure); 14] = [
    ("latency", speed::latency),
    ("throughput", speed::throughput),
    ("large", speed::large),
    ("http", speed::http),
    ("http-footprint", http_footprint::all),
    ("journal", journal::all),
    ("peak", footprint::peak),
    ("crash", recovery::crash),
    ("rest", footprint::rest),
    ("servers", footprint::servers),
    ("million", footprint::million),
    ("shared", shared::whole_process),
    ("proxy", shared::proxy),
    ("weight", weight::minimal_program),
];

const SMALL: &str = "The quick brown fox jumps over the lazy dog";

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Full,
    /// Only enough to show that the measure runs. Its figures mean nothing.
    Smoke,
}

impl Effort {
    fn of(self, full: usize) -> usize {
        if self == Self::Full { full } else { full.div_ceil(100) }
    }
}

fn table(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Text that JSON need not escape.
fn prose(bytes: usize) -> String {
    let mut text = SMALL.repeat(bytes.div_ceil(SMALL.len()));
    text.truncate(bytes);
    text
}
