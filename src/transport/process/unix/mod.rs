//! A server's process on Unix: non-blocking pipes, and a process group.

mod group;
pub(crate) mod lookup;
mod output;
mod running;

pub(super) use group::Group;
pub(in crate::transport) use running::Running;

/// The status of a process that exited with `code`.
#[cfg(feature = "executor")]
pub(in crate::transport) fn exit_status(code: i32) -> std::process::ExitStatus {
    std::os::unix::process::ExitStatusExt::from_raw((code & 0xff) << 8)
}
