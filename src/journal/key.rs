//! The states of a key, and every change between them. loom checks this file.
//!
//! A change names its run and compares that with the key's. So a late reply, or a claim that is given
//! back late, cannot free a key that another call has taken since.

use serde::Serialize;

/// What is known of a key's call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeyState {
    /// A process that lives is making it.
    Running,
    /// It has a result or an error from the server, or was resolved as having run.
    Answered,
    /// It did not run, and the next call with its key will.
    NotSent,
    /// It may have run. It stays so until it is [resolved](super::Journal::resolve).
    Unknown,
}

/// How a run has ended, or as `Task` how it goes on.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Answered(String),
    /// This run has sent nothing.
    NotSent,
    /// With the task that may still give a result.
    Unknown(Option<String>),
    Task(String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub(crate) state: KeyState,
    /// The last run to claim it.
    pub(crate) run: i64,
    /// Whether a run before that one may have reached the server.
    pub(crate) follows_doubt: bool,
}

impl Key {
    pub(crate) const NEW: Self = Self { state: KeyState::NotSent, run: 0, follows_doubt: false };

    /// Gives the key to `run`, if it is free. One in doubt is free only to a run that can do no harm.
    pub(crate) fn claim(self, run: i64, is_harmless: bool) -> Option<Self> {
        let follows_doubt = match self.state {
            KeyState::NotSent => false,
            KeyState::Unknown if is_harmless => true,
            KeyState::Unknown | KeyState::Running | KeyState::Answered => return None,
        };
        Some(Self { state: KeyState::Running, run, follows_doubt })
    }

    /// Records what `run` has learned, unless another has claimed the key since. Once the run has
    /// ended, that can only settle a doubt, or show that a key which was resolved did run.
    pub(crate) fn finish(self, run: i64, outcome: &Outcome) -> Option<Self> {
        use KeyState::{Answered, NotSent, Running, Unknown};
        let state = match (self.state, outcome) {
            _ if self.run != run => return None,
            (_, Outcome::Answered(_)) => Answered,
            (Running, Outcome::NotSent) if self.follows_doubt => Unknown,
            (Running | Unknown, Outcome::NotSent) if !self.follows_doubt => NotSent,
            (Running, Outcome::Task(_)) => Running,
            (Running, Outcome::Unknown(_)) | (Unknown | NotSent, Outcome::Unknown(Some(_))) => {
                Unknown
            }
            _ => return None,
        };
        Some(Self { state, ..self })
    }

    /// Whether no call but `run` can have used the key.
    pub(crate) fn is_unused(self, run: i64) -> bool {
        self.state == KeyState::NotSent || (self.run == run && !self.follows_doubt)
    }
}
