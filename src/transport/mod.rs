//! Ways to reach a server, and what it takes to write another.
//!
//! A [`Transport`] makes connections. Each has a [`Link`], which the client writes to, and an
//! [`Inbox`], which the transport fills from threads of its own.

#[cfg(feature = "executor")]
pub(crate) mod executor;
pub(crate) mod fd;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(feature = "http")]
pub(crate) mod net;
pub(crate) mod process;
#[cfg(target_os = "linux")]
mod sigpipe;
mod socket;
pub(crate) mod worker;

#[cfg(feature = "executor")]
pub use executor::Executor;
#[cfg(feature = "http")]
pub use http::Http;
pub use process::Process;
pub use socket::Socket;

pub use crate::client::{Decoder, Inbox, Transport};
pub use crate::connection::{Link, Outgoing, SendError, Stop};
pub use crate::error::Fault;
