//! The protocol, and what is replayed to each new server. It knows nothing of the disk.

mod documents;
mod handshake;
mod incoming;
mod protocol;
mod registrations;
mod reports;
mod server;
mod text;
pub(super) mod uri;

pub(crate) use documents::{Document, Documents};
pub(crate) use protocol::{Lsp, Setup};
pub(crate) use reports::{Scope, ServerReports};
pub(crate) use server::{RunningServer, TSSERVER_REQUEST};
pub(crate) use text::{Encoding, Text};
