//! What the command is waiting for, as the status line tells it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use steadfast::{Progress, State, mcp};

use crate::print::status_line;

pub const FRAME: Duration = Duration::from_millis(100);
/// A wait shorter than this shows nothing.
const GRACE: Duration = Duration::from_millis(500);
const SPINNER: [char; 4] = ['|', '/', '-', '\\'];

#[derive(Default)]
pub struct Wait(Mutex<Option<Waiting>>);

struct Waiting {
    since: Instant,
    threads: usize,
    report: String,
}

impl Wait {
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let begin = || Waiting { since: Instant::now(), threads: 0, report: String::new() };
        self.0.lock().get_or_insert_with(begin).threads += 1;
        let value = work();
        self.0.lock().take_if(|waiting| {
            waiting.threads -= 1;
            waiting.threads == 0
        });
        value
    }

    pub fn report(&self, progress: &Progress) {
        let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
        let message = progress.message.as_deref().unwrap_or_default();
        if let Some(waiting) = &mut *self.0.lock() {
            waiting.report = format!(": {}{total} {message}", progress.progress);
        }
    }

    pub fn draw(&self, client: &mcp::Client) {
        let waiting = self.0.lock().as_ref().map(|it| (it.since.elapsed(), it.report.clone()));
        let Some((elapsed, report)) = waiting.filter(|(elapsed, _)| *elapsed >= GRACE) else {
            return drop(status_line::erase());
        };
        let doing = match client.state() {
            State::Starting => "starting",
            State::Recovering => "restarting",
            State::ShuttingDown => "stopping",
            _ => "waiting for",
        };
        let spinner = SPINNER[elapsed.div_duration_f64(FRAME) as usize % SPINNER.len()];
        let (name, seconds) = (client.name(), elapsed.as_secs());
        status_line::show(&format!("{spinner} {doing} {name} ({seconds}s){report}"));
    }
}
