//! A server's process on Unix: non-blocking pipes, and a process group.

mod group;
pub(super) mod lookup;
mod output;
mod running;

pub(super) use group::Group;
pub(in crate::transport) use running::Running;
