//! The metadata that every message carries: `_meta`, and headers.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::headers::{self, Header};
use super::relay::OnToken;
use super::{Era, LogLevel, Mcp};
use crate::error::{ErrorKind, Fault};
use crate::protocol::{Attempt, RequestId};
use crate::wire::json::object;
use crate::wire::mcp::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, MODERN, PROTOCOL_VERSION};
use crate::wire::{Members, Request};

const MODERN_KEYS: [&str; 3] = [PROTOCOL_VERSION, CLIENT_INFO, CLIENT_CAPABILITIES];

/// Puts one revision's `_meta` and headers on messages.
pub(super) struct Envelope {
    version: String,
    /// In the modern era, an object with [`MODERN_KEYS`].
    modern: Option<Box<RawValue>>,
    has_headers: bool,
    /// Is told each progress token before it is sent.
    on_token: Option<OnToken>,
}

impl Envelope {
    pub(super) fn new(mcp: &Mcp, attempt: &Attempt<'_>, version: &str) -> Self {
        Self::of(mcp.introduction(Era::Modern), attempt, version, None)
    }

    /// The envelope of a client with this identity and these capabilities.
    pub(super) fn of(
        (identity, capabilities): (Value, Value),
        attempt: &Attempt<'_>,
        version: &str,
        on_token: Option<OnToken>,
    ) -> Self {
        let modern = (version == MODERN).then(|| {
            let members = MODERN_KEYS.into_iter().zip([version.into(), identity, capabilities]);
            to_raw_value(&Value::from(object(members))).unwrap_or_default()
        });
        Self {
            version: version.to_owned(),
            modern,
            has_headers: attempt.carries_headers(),
            on_token,
        }
    }

    /// Whether tools' arguments go into headers too.
    pub(super) fn mirrors_params(&self) -> bool {
        self.has_headers && self.modern.is_some()
    }

    /// A request of the protocol's own.
    pub(super) fn request(&self, method: &'static str) -> Request {
        let mut request = self.notification(method);
        self.stamp_plainly(&mut request);
        request
    }

    pub(super) fn notification(&self, method: &'static str) -> Request {
        let mut notification = Request::new(method);
        self.label(&mut notification, &[]);
        notification
    }

    /// Gives a caller's request the `_meta` that this era demands, keeping the caller's own.
    pub(super) fn stamp(
        &self,
        request: &mut Request,
        progress_token: Option<RequestId>,
        log_level: Option<LogLevel>,
    ) -> Result<(), Fault> {
        if let (Some(tell), Some(token)) = (&self.on_token, progress_token) {
            tell(token);
        }
        let (given, log_level) =
            (request.get("_meta"), log_level.filter(|_| self.modern.is_some()));
        if given.is_none() && progress_token.is_none() && log_level.is_none() {
            self.stamp_plainly(request);
            return Ok(());
        }
        let invalid =
            |error| Fault::new(ErrorKind::InvalidRequest, format!("invalid _meta: {error}"));
        let token = progress_token.as_ref().map(to_raw_value).transpose().map_err(invalid)?;
        let level = log_level.as_ref().map(to_raw_value).transpose().map_err(invalid)?;
        let given: Members<'_> =
            serde_json::from_str(given.map_or("{}", RawValue::get)).map_err(invalid)?;
        // An earlier attempt may have gone to a modern server.
        let is_due =
            |key: &str| self.modern.is_some() || (key != LOG_LEVEL && !MODERN_KEYS.contains(&key));
        let mut meta = Members::new();
        meta.extend(given.into_iter().filter(|(key, _)| is_due(key)));
        meta.extend(token.as_deref().map(|token| ("progressToken".into(), token)));
        if let Some(modern) = &self.modern {
            meta.extend(serde_json::from_str::<Members<'_>>(modern.get()).map_err(invalid)?);
            meta.extend(level.as_deref().map(|level| (LOG_LEVEL.into(), level)));
        }
        let meta = to_raw_value(&meta).map_err(invalid)?;
        request.set_raw("_meta", meta);
        Ok(())
    }

    /// Sets the protocol's headers, keeping the caller's own.
    pub(super) fn label(&self, message: &mut Request, params: &[Header]) {
        if !self.has_headers {
            return;
        }
        let mut all = message.headers().to_vec();
        all.retain(|(name, _)| !headers::is_ours(name));
        all.push((headers::VERSION.to_owned(), self.version.clone()));
        if self.modern.is_some() {
            all.extend(headers::standard(message).chain(params.iter().cloned()));
        }
        message.set_headers(all);
    }

    fn stamp_plainly(&self, request: &mut Request) {
        if let Some(meta) = &self.modern {
            request.set_raw("_meta", meta.clone());
        }
    }
}
