//! The MCP protocol in both eras, against a scripted server inside the test's own process.

mod handlers;
mod headers;
mod idempotency;
mod input_time;
mod negotiation;
mod notifications;
mod offerings;
mod rounds;
pub mod stage;
mod subscriptions;
pub mod tasks;
