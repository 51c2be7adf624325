//! All integration tests, in one binary so that they are linked once.

#![cfg(unix)]

#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod daemon;
#[cfg(all(feature = "executor", feature = "mcp"))]
mod executor;
mod fault_server;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "cli")]
mod journal;
#[cfg(feature = "mcp")]
mod library;
mod lifecycle;
#[cfg(feature = "lsp")]
mod lsp;
#[cfg(feature = "mcp")]
mod mcp_protocol;
#[cfg(feature = "cli")]
mod oauth;
#[cfg(feature = "proxy")]
mod proxy;
#[cfg(feature = "cli")]
mod real_conformance;
#[cfg(feature = "cli")]
mod real_daemon;
#[cfg(all(feature = "executor", feature = "mcp"))]
mod real_executor;
#[cfg(feature = "http")]
mod real_http;
#[cfg(feature = "lsp")]
mod real_lsp;
#[cfg(feature = "cli")]
mod real_oauth;
#[cfg(feature = "mcp")]
mod real_stdio;
#[cfg(feature = "cli")]
mod real_tasks;
#[cfg(feature = "cli")]
mod real_websocket;
#[cfg(feature = "config")]
mod registry;
#[cfg(feature = "cli")]
mod released;
mod support;
