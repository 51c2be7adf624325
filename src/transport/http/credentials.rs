//! What only the server's own origin may see, and no error may show.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName};

use super::token::{TokenSource, sensitive};
use super::{Address, Fault, misconfigured};

/// A user's value for these would break the framing of messages, or the session.
const RESERVED: [&str; 6] = [
    "accept-encoding",
    "content-length",
    "expect",
    "last-event-id",
    "mcp-session-id",
    "transfer-encoding",
];

pub(super) struct Credentials {
    pub(super) headers: HeaderMap,
    pub(super) tokens: Option<Arc<TokenSource>>,
    secrets: Vec<String>,
}

impl Credentials {
    pub(super) fn new(
        home: &Address,
        given: &[(String, String)],
        tokens: Option<Arc<TokenSource>>,
    ) -> Result<Self, Fault> {
        let mut headers = HeaderMap::new();
        let mut secrets: Vec<String> = home.secrets().collect();
        let basic = home.userinfo().map(|userinfo| {
            let text = String::from_utf8_lossy(userinfo);
            secrets.extend(text.splitn(2, ':').map(str::to_owned));
            let colon: &[u8] = if text.contains(':') { b"" } else { b":" };
            let encoded = BASE64_STANDARD.encode([userinfo, colon].concat());
            (AUTHORIZATION.to_string(), format!("Basic {encoded}"))
        });
        let overridden = given.iter().any(|(name, _)| AUTHORIZATION == name.trim());
        for (index, (name, value)) in given.iter().chain(&basic.filter(|_| !overridden)).enumerate()
        {
            // A bad name is not shown, since it may be a whole line with its value.
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                misconfigured(format!("the name of header number {} is invalid", index + 1))
            })?;
            unreserved(&name).map_err(misconfigured)?;
            let sensitive = sensitive(value).ok_or_else(|| {
                misconfigured(format!("the header {name} has a line break or a control character"))
            })?;
            headers.try_append(name, sensitive).map_err(|_| misconfigured("too many headers"))?;
            secrets.push(value.trim().to_owned());
            secrets.extend(value.split_whitespace().last().map(str::to_owned));
        }
        Ok(Self { headers, tokens, secrets })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.secrets.iter().cloned().chain(self.tokens.iter().flat_map(|tokens| tokens.recent()))
    }
}

pub(super) fn unreserved(name: &HeaderName) -> Result<(), String> {
    if RESERVED.contains(&name.as_str()) {
        return Err(format!("the header {name} is the transport's own"));
    }
    Ok(())
}

/// Whether a message's header is the protocol's. Any other is its caller's, and may be a secret.
pub(super) fn may_cross_origins(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("mcp-") || matches!(name, "accept" | "content-type" | "last-event-id")
}
