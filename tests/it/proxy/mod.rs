//! The proxy between a scripted host and a scripted server, each of either era.

mod calls;
mod host;
mod load;
#[cfg(feature = "config")]
mod merged;
mod notices;
mod questions;
