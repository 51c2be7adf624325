//! Checks a server's edit, and writes it as a whole.

mod commit;
mod plan;

pub(crate) use commit::{CommitFailure, Rewrite, commit};
pub use plan::Replacement;
pub(crate) use plan::{Plan, Step, proceed, refusal, steps, unwritten};
