//! Asks Git for the files that it tracks although they match a pattern to ignore.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::call::ToolCall;
use crate::protocol::Fault;
use crate::transport::process::lookup;

const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 16 << 20;
const PAUSE: Duration = Duration::from_millis(2);

/// It ends with the call, however that ends.
struct Git(Child);

impl Drop for Git {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl ToolCall<'_, '_> {
    /// If Git cannot tell, a note says so.
    pub(super) fn tracked_but_matched(&mut self) -> Result<Vec<PathBuf>, Fault> {
        let store = self.launch.repository.join(".git");
        // In a linked work tree it is a file. With no index, nothing is tracked.
        if !store.is_file() && !store.join("index").exists() {
            return Ok(Vec::new());
        }
        let Some(list) = self.ask_git()? else {
            let note = "`git ls-files` failed, so tracked files that match an ignore pattern were \
                        not searched";
            self.remarks.push(note.to_owned());
            return Ok(Vec::new());
        };
        let names =
            list.split(|it| *it == 0).filter_map(|it| str::from_utf8(it).ok()).map(Path::new);
        let is_below = |it: &&Path| it.components().all(|it| matches!(it, Component::Normal(_)));
        Ok(names.filter(is_below).map(|it| self.launch.repository.join(it)).collect())
    }

    fn ask_git(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let Some((mut git, mut output)) = self.start_git() else { return Ok(None) };
        let give_up_at = self.half_time().min(Instant::now() + MAX_TIME);
        loop {
            let status = git.0.try_wait();
            let is_short = output.metadata().is_ok_and(|it| it.len() <= MAX_BYTES);
            match status {
                Ok(None) if is_short && Instant::now() <= give_up_at => {
                    self.attempt.pause(PAUSE)?
                }
                Ok(Some(status)) if is_short && status.success() => break,
                _ => return Ok(None),
            }
        }
        let mut list = Vec::new();
        let read = output.rewind().and_then(|()| output.take(MAX_BYTES).read_to_end(&mut list));
        Ok(read.ok().map(|_| list))
    }

    /// Its output goes to a file, since a pipe cannot be read with a deadline on every system.
    fn start_git(&self) -> Option<(Git, File)> {
        let (top, env) = (&self.launch.repository, &self.launch.env);
        let path = env.get("PATH")?;
        let program = lookup::directories(path).find_map(|it| lookup::runnable(it.join("git")))?;
        let output = tempfile::tempfile().ok()?;
        let child = Command::new(program)
            // The repository's config can name programs to watch it and to fetch what it lacks.
            // Older versions would take `false` for the name of one.
            .args(["--no-pager", "-c", "core.fsmonitor="])
            .args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
            .env_clear()
            .envs(env.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_")))
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")])
            .current_dir(top)
            .stdin(Stdio::null())
            .stdout(output.try_clone().ok()?)
            .stderr(Stdio::null())
            .spawn();
        Some((Git(child.ok()?), output))
    }
}
