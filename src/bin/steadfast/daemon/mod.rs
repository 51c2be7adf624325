//! The daemon as the commands use it, or its absence.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "absent.rs")]
mod imp;

pub use imp::{host_pool, run, sharer, status, stop};
