//! What the first release wrote or said must still be understood. Add samples, and never change one.
//!
//! Its `lsp.toml` is in `lsp/stored.rs`, and `.ci/released` checks its public API.

mod daemon;
mod files;
