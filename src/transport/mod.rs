//! Ways to reach a server, and what it takes to write another.
//!
//! A [`Transport`] makes connections. Each has a [`Link`], which the client writes to, and an
//! [`Inbox`], which the transport fills from threads of its own.

#[cfg(all(unix, feature = "executor"))]
mod executor;
#[cfg(unix)]
mod fd;
#[cfg(feature = "http")]
mod http;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod socket;
#[cfg(unix)]
mod worker;

#[cfg(all(unix, feature = "executor"))]
pub use executor::Executor;
#[cfg(feature = "http")]
pub use http::Http;
#[cfg(unix)]
pub use process::Process;
#[cfg(unix)]
pub use socket::Socket;

pub use crate::client::{Decoder, Inbox, Transport};
pub use crate::connection::{Link, Outgoing, SendError, Stop};
pub use crate::error::Fault;
