//! An executor's URL, and one connection to it up to the end of the greeting.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::rpc::Reader;
use crate::error::{ErrorKind, Fault};
use crate::transport::http::sensitive;
use crate::transport::net::{
    Address, Control, Dialer, Network, Route, Stream, Tcp, misconfigured, transient,
};

/// The executor has not yet seen the end of the session's last connection.
const STILL_ATTACHED: i64 = -32010;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    /// With `http` in place of `ws`.
    url: String,
    token: Option<String>,
    network: Network,
}

pub(super) struct Socket {
    pub(super) messages: WebSocket<Unblocked>,
    pub(super) tcp: Arc<Tcp>,
}

/// TLS with a full buffer may take no bytes, which tungstenite would read as a closed connection.
pub(super) struct Unblocked(Stream);

impl Read for Unblocked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Unblocked {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes)? {
            0 if !bytes.is_empty() => Err(io::ErrorKind::WouldBlock.into()),
            written => Ok(written),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Endpoint {
    pub(super) fn new(url: &str, token: Option<&str>) -> Result<Self, Fault> {
        let url = match url
            .trim()
            .split_once("://")
            .map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest))
        {
            Some((scheme, rest)) if scheme == "ws" || scheme == "wss" => {
                format!("http{}://{rest}", &scheme[2..])
            }
            _ => return Err(misconfigured("the executor's URL must begin with ws:// or wss://")),
        };
        let endpoint = Self {
            url,
            token: token.map(Into::into),
            network: Network::default().with_variables(),
        };
        if endpoint.address()?.userinfo().is_some() {
            return Err(misconfigured(
                "the executor's URL has a user, but an executor takes only a token",
            ));
        } else if token.is_some_and(|token| token.is_empty() || sensitive(token).is_none()) {
            return Err(misconfigured(
                "the executor's token is empty, or has a line break or a control character",
            ));
        }
        Ok(endpoint)
    }

    fn address(&self) -> Result<Address, Fault> {
        Address::parse(&self.url).map_err(misconfigured)
    }

    pub(crate) fn named_secrets(&self) -> Vec<(String, String)> {
        let in_url = self.address().map(|it| Vec::from_iter(it.secrets())).unwrap_or_default();
        self.token
            .iter()
            .cloned()
            .chain(in_url)
            .map(|secret| ("token".to_owned(), secret))
            .collect()
    }

    pub(super) fn dialer(&self) -> Result<Arc<Dialer>, Fault> {
        Dialer::new(self.network.clone())
    }

    /// Begins a session, or resumes one. A fault is permanent if another try cannot help.
    pub(super) fn greet(
        &self,
        (dialer, control): (&Dialer, &Control),
        session: Option<&str>,
        reader: &Reader,
        deadline: Instant,
    ) -> Result<(Socket, Value), Fault> {
        let mut socket = self.upgrade(dialer, control, reader.limit, deadline)?;
        let mut hello =
            json!({ "id": 0, "method": "initialize", "params": { "clientName": "steadfast" } });
        session.iter().for_each(|id| hello["params"]["resumeSessionId"] = json!(id));
        socket.messages.send(Message::text(hello.to_string())).map_err(broken)?;
        let mut answer = loop {
            let Message::Text(text) = socket.messages.read().map_err(broken)? else { continue };
            match serde_json::from_str::<Value>(&text) {
                Ok(answer) if answer["id"] == 0 => break answer,
                _ => reader.take(text.as_bytes()),
            }
        };
        if let Some(error) = answer.get("error") {
            // Its words name the session, with which anybody who may connect could take it over.
            let words = error["message"].as_str().unwrap_or_default();
            let words = session.map_or(words.to_owned(), |id| words.replace(id, "***"));
            let fault = transient(format!("the executor says `{words:.200}`"));
            return Err(if error["code"] == STILL_ATTACHED { fault } else { fault.permanent() });
        }
        let done = json!({ "method": "initialized", "params": {} });
        socket.messages.send(Message::text(done.to_string())).map_err(broken)?;
        socket.tcp.stop_waiting();
        Ok((socket, answer["result"].take()))
    }

    fn upgrade(
        &self,
        dialer: &Dialer,
        control: &Control,
        limit: usize,
        deadline: Instant,
    ) -> Result<Socket, Fault> {
        let address = self.address()?;
        let request = address.url().as_str().replacen("http", "ws", 1).into_client_request();
        let mut request = request.map_err(|_| misconfigured("the executor's URL is invalid"))?;
        let bearer = self.token.as_ref().and_then(|token| sensitive(&format!("Bearer {token}")));
        bearer.map(|value| request.headers_mut().insert("authorization", value));
        let dialed = dialer.connect(
            Route { address: &address, is_ours: true, is_raw: true },
            control,
            Some(deadline),
        )?;
        let config =
            WebSocketConfig::default().max_message_size(Some(limit)).max_frame_size(Some(limit));
        match client_with_config(request, Unblocked(dialed.stream), Some(config)) {
            Ok((messages, _)) => Ok(Socket { messages, tcp: dialed.tcp }),
            Err(HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
                Err(match refusal.status() {
                    status if status == 401 || status == 403 => {
                        let hint = if self.token.is_some() {
                            "it refuses the token"
                        } else {
                            "it may want a token"
                        };
                        Fault::new(ErrorKind::Unauthorized, format!("it answered {status}: {hint}"))
                            .permanent()
                    }
                    status => transient(format!("it answered {status}")),
                })
            }
            Err(other) => Err(broken(other)),
        }
    }
}

pub(super) fn broken(error: impl fmt::Display) -> Fault {
    transient(format!("the connection broke: {error}"))
}

/// Only the origin, since the rest may hold a secret.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.address().map(|it| it.origin().replacen("http", "ws", 1)).unwrap_or_default(),
        )
    }
}
