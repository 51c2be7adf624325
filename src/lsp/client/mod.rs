//! The protocol, and what is replayed to each new server. It knows nothing of the disk.

mod builder;
mod calls;
mod documents;
mod handshake;
mod incoming;
mod methods;
mod protocol;
mod registrations;
mod reports;
mod server;
mod text;
pub(super) mod uri;

pub use calls::{file_uri, notification};
pub(crate) use documents::{Document, Documents};
pub use protocol::Lsp;
pub(crate) use protocol::overlay;
pub(crate) use reports::{Scope, ServerReports};
pub(crate) use server::{RunningServer, TSSERVER_REQUEST};
pub(crate) use text::{Encoding, Text};
