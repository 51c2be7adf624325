//! What only the server's own origin may see, and no error may show.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::http::header::AUTHORIZATION;
use super::http::{HeaderMap, HeaderName, HeaderValue};
use super::{Address, Dialer, Fault, Network, misconfigured, text_of};

/// A user's value for these would break the framing of messages, or the session.
const RESERVED: [&str; 6] = [
    "accept-encoding",
    "content-length",
    "expect",
    "last-event-id",
    "mcp-session-id",
    "transfer-encoding",
];

/// A server's URL, the way to it, and the headers that the user has for it.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) home: Address,
    pub(crate) headers: HeaderMap,
    pub(crate) dialer: Arc<Dialer>,
}

impl Site {
    pub(crate) fn new(
        url: &str,
        given: &[(String, String)],
        network: Network,
    ) -> Result<Self, Fault> {
        let home = Address::parse(url).map_err(misconfigured)?;
        let mut headers = header_map(given).map_err(misconfigured)?;
        let basic = home.userinfo().map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        if let Some(basic) = basic.as_deref().and_then(sensitive) {
            headers.entry(AUTHORIZATION).or_insert(basic);
        }
        Ok(Self { home, headers, dialer: Dialer::new(network)? })
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let userinfo = String::from_utf8_lossy(self.home.userinfo().unwrap_or_default());
        let in_url = userinfo.splitn(2, ':').map(str::to_owned).chain(self.home.secrets());
        let whole = self.headers.values().map(|value| text_of(value).into_owned());
        in_url.chain(whole).chain(secrets_in(&self.headers)).collect()
    }
}

pub(crate) fn header_map(given: &[(String, String)]) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (number, (name, value)) in (1..).zip(given) {
        // A bad name is not shown, since it may be a whole line with its value.
        let name = HeaderName::try_from(name.trim())
            .map_err(|_| format!("the name of header number {number} is invalid"))?;
        unreserved(&name)?;
        let value = sensitive(value)
            .ok_or_else(|| format!("the header {name} has a line break or a control character"))?;
        headers.try_append(name, value).map_err(|_| "too many headers")?;
    }
    Ok(headers)
}

/// The last word of each value, which follows a scheme such as `Bearer`.
pub(super) fn secrets_in(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers.values().filter_map(|value| text_of(value).split_whitespace().last().map(Into::into))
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

/// A header's value that `Debug` hides, or `None` if `text` cannot be one.
pub(crate) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
