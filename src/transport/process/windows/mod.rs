//! A server's process on Windows: a thread for each blocking pipe, and a job object.

mod group;
mod input;
pub(crate) mod lookup;
mod running;

pub(super) use group::Group;
pub(in crate::transport) use running::Running;

/// The status of a process that exited with `code`.
#[cfg(feature = "executor")]
pub(in crate::transport) fn exit_status(code: i32) -> std::process::ExitStatus {
    std::os::windows::process::ExitStatusExt::from_raw(code.cast_unsigned())
}
