//! All integration tests, in one binary so that they are linked once.

#![cfg(unix)]

#[cfg(feature = "cli")]
mod cli;
mod fault_server;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod library;
#[cfg(feature = "mcp")]
mod mcp_protocol;
#[cfg(feature = "http")]
mod real_http;
#[cfg(feature = "mcp")]
mod real_stdio;
mod support;
