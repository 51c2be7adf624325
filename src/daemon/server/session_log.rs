//! A session's recent stderr and transitions. They may quote a secret, and so stay in memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::binding::Binding;
use crate::error::secrets::Secrets;
use crate::{Event, Transition, mcp};

const MAX_BYTES: usize = 256 << 10;
const TIME: &str = "2026-01-01T00:00:00.000Z \n";

#[derive(Default)]
pub(super) struct SessionLog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    all: VecDeque<(SystemTime, String)>,
    bytes: usize,
    dropped: u64,
}

impl SessionLog {
    pub(super) fn follow(self: &Arc<Self>, client: &mcp::Client, binding: Arc<Binding>) {
        let own = self.clone();
        client.observe(move |event| {
            match event {
                Event::Stderr { line } => own.add(format!("stderr: {line}")),
                Event::Skipped { what } => own.add(format!("skipped {what}")),
                // Refused starts would push out the lines that say why the server was lost.
                Event::Transition(Transition { from, to, epoch, cause, .. })
                    if binding.is_starting() || *epoch <= binding.epoch() =>
                {
                    own.add(format!("{from} -> {to} (epoch {epoch}): {cause}"));
                }
                _ => {}
            }
            true
        });
    }

    fn add(&self, entry: String) {
        let Entries { all, bytes, dropped } = &mut *self.0.lock();
        *bytes += TIME.len() + entry.len();
        all.push_back((SystemTime::now().max(SystemTime::UNIX_EPOCH), entry));
        while *bytes > MAX_BYTES
            && let Some((_, oldest)) = all.pop_front()
        {
            *bytes -= TIME.len() + oldest.len();
            *dropped += 1;
        }
    }

    pub(super) fn text(&self, secrets: &Secrets) -> String {
        let entries = self.0.lock();
        let gap = (entries.dropped > 0)
            .then(|| format!("({} earlier lines are left out)\n", entries.dropped));
        let lines = entries
            .all
            .iter()
            .map(|(time, entry)| format!("{} {entry}\n", humantime::format_rfc3339_millis(*time)));
        let text: String = gap.into_iter().chain(lines).collect();
        drop(entries);
        secrets.hide(&text)
    }
}
