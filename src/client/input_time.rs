//! Leaves the time that a server's questions take out of a call's timeout.
//!
//! This only moves a deadline, so it is outside the checked core.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Attempt;
use crate::sync::{self, after};

/// Runs while any request of the server's is being answered. Such a request names no call.
#[derive(Clone, Default)]
pub(super) struct QuestionClock(Arc<Mutex<ClockState>>);

#[derive(Default)]
struct ClockState {
    open: usize,
    total: Duration,
    updated: Option<Instant>,
}

/// Stops the clock when it is dropped, unless another is open.
pub(super) struct Question(QuestionClock);

impl QuestionClock {
    pub(super) fn begin(&self) -> Question {
        self.update(1);
        Question(self.clone())
    }

    fn update(&self, opened: isize) -> Duration {
        let (mut state, now) = (self.0.lock(), sync::now());
        if let Some(since) = state.updated.replace(now).filter(|_| state.open > 0) {
            state.total += now - since;
        }
        state.open = state.open.saturating_add_signed(opened);
        state.total
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.0.update(-1);
    }
}

impl Attempt<'_> {
    /// What the clock shows, if this call has a use for it.
    pub(super) fn question_time(&self) -> Duration {
        if self.call.input_time.is_zero() { Duration::ZERO } else { self.core.questions.update(0) }
    }

    /// Excludes what the clock has run `since`. Returns whether that has moved the deadline.
    pub(super) fn exclude_questions(&mut self, since: &mut Duration) -> bool {
        let now = self.question_time();
        self.exclude_from_timeout(now.saturating_sub(std::mem::replace(since, now)))
    }

    pub(super) fn exclude_from_timeout(&mut self, span: Duration) -> bool {
        let span = span.min(self.call.input_time);
        self.call.input_time -= span;
        self.call.deadline.at = after(self.deadline(), span);
        self.call.latest = after(self.call.latest, span);
        !span.is_zero()
    }
}
