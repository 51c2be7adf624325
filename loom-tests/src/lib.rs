//! steadfast's core under loom.
//!
//! The modules with a `path` are the files that ship. Only `sync` is swapped, for one whose locks,
//! threads and clock loom can see. `docs/verification.md` explains the method.

#![cfg(test)]
#![allow(unexpected_cfgs)]

/// The models use only part of the core's API, and none of its features.
macro_rules! shipped {
    ($($name:ident = $path:literal;)*) => {
        $(#[allow(dead_code, unused_imports)] #[path = $path] mod $name;)*
    };
}

shipped! {
    admission = "../../src/daemon/server/admission.rs";
    client = "../../src/client/mod.rs";
    connection = "../../src/connection/mod.rs";
    error = "../../src/error/mod.rs";
    exposure = "../../src/transport/net/exposure.rs";
    key = "../../src/journal/key.rs";
    lifecycle = "../../src/lifecycle/mod.rs";
    progress = "../../src/progress.rs";
    refresh = "../../src/oauth/refresh.rs";
    unanswered = "../../src/transport/executor/unanswered.rs";
    wire = "../../src/wire/mod.rs";
}

mod documented;
mod explore;
mod fake;
mod invariant;
mod models;
mod sync;
mod world;
