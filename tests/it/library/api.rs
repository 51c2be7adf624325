//! What users may rely on about the public types. A breach fails to compile.

use std::error::Error as StdError;
use std::fmt::Debug;

use steadfast::protocol::{Fault, Peer};
use steadfast::transport::Inbox;
use steadfast::{
    CallOptions, CancelToken, Error, Event, PinGuard, Process, Request, RpcError, mcp,
};

fn shareable<T: Send + Sync + Debug + 'static>() {}

fn error<T: StdError + Clone + Send + Sync + 'static>() {}

const _: [fn(); 15] = [
    error::<Error>,
    error::<Fault>,
    error::<RpcError>,
    shareable::<CallOptions>,
    shareable::<CancelToken>,
    shareable::<Event>,
    shareable::<Inbox>,
    shareable::<Peer>,
    shareable::<PinGuard>,
    shareable::<Process>,
    shareable::<Request>,
    shareable::<mcp::Builder>,
    shareable::<mcp::Client>,
    shareable::<mcp::ToolResult>,
    shareable::<steadfast::WeakClient<mcp::Mcp>>,
];
