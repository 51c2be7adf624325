//! All integration tests, in one binary so that they are linked once.

#![cfg(unix)]

mod fault_server;
mod support;
