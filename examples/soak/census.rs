//! What this process holds, by the kernel's count. The integration tests include this file too.

use std::{fs, io};

#[derive(Debug, PartialEq)]
pub struct Census {
    /// Zombies included.
    pub children: usize,
    pub threads: usize,
    pub descriptors: usize,
}

impl Census {
    pub fn take() -> io::Result<Self> {
        let children = fs::read_dir("/proc")?
            .filter_map(|entry| status(entry.ok()?.file_name().to_str()?.parse().ok()?))
            .filter(|(_, parent)| *parent == std::process::id())
            .count();
        let threads = fs::read_dir("/proc/self/task")?.count();
        Ok(Self { children, threads, descriptors: fs::read_dir("/proc/self/fd")?.count() })
    }
}

/// A process's state, such as `T` for stopped, and its parent.
pub fn status(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
