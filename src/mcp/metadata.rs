//! The metadata that every message carries: `_meta`, and headers.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::LogLevel;
use super::headers::{self, Header};
use crate::error::{ErrorKind, Fault};
use crate::protocol::{Attempt, RequestId};
use crate::wire::json::{object, raw};
use crate::wire::mcp::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, MODERN, PROTOCOL_VERSION};
use crate::wire::{Members, Request};

const MODERN_KEYS: [&str; 3] = [PROTOCOL_VERSION, CLIENT_INFO, CLIENT_CAPABILITIES];

/// Is told each progress token before it is sent.
pub(crate) type OnToken = Arc<dyn Fn(RequestId) + Send + Sync>;

/// Puts one revision's `_meta` and headers on messages.
pub(super) struct Metadata {
    pub(super) version: String,
    /// In the modern era, an object with [`MODERN_KEYS`].
    modern: Option<Box<RawValue>>,
    has_headers: bool,
    on_token: Option<OnToken>,
}

impl Metadata {
    /// For a client with this identity and these capabilities.
    pub(super) fn new(
        (identity, capabilities): (Value, Value),
        attempt: &Attempt<'_>,
        version: &str,
        on_token: Option<OnToken>,
    ) -> Self {
        let modern = (version == MODERN).then(|| {
            let members = MODERN_KEYS.into_iter().zip([version.into(), identity, capabilities]);
            raw(Value::from(object(members)))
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
        self.add_default_meta(&mut request);
        request
    }

    pub(super) fn notification(&self, method: &'static str) -> Request {
        let mut notification = Request::new(method);
        self.add_headers(&mut notification, &[]);
        notification
    }

    /// Gives a caller's request the `_meta` that this era demands, keeping the caller's own.
    pub(super) fn add_meta(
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
            self.add_default_meta(request);
            return Ok(());
        }
        let invalid =
            |error| Fault::new(ErrorKind::InvalidRequest, format!("invalid _meta: {error}"));
        let (token, level) = (progress_token.map(raw), log_level.map(raw));
        let given: Members<'_> =
            serde_json::from_str(given.map_or("{}", RawValue::get)).map_err(invalid)?;
        // An earlier attempt may have added a modern server's keys, which a legacy one must not get.
        let is_due =
            |key: &str| self.modern.is_some() || (key != LOG_LEVEL && !MODERN_KEYS.contains(&key));
        let mut meta = Members::new();
        meta.extend(given.into_iter().filter(|(key, _)| is_due(key)));
        meta.extend(token.as_deref().map(|token| ("progressToken".into(), token)));
        if let Some(modern) = &self.modern {
            meta.extend(serde_json::from_str::<Members<'_>>(modern.get()).map_err(invalid)?);
            meta.extend(level.as_deref().map(|level| (LOG_LEVEL.into(), level)));
        }
        request.set_raw("_meta", raw(meta));
        Ok(())
    }

    /// Sets the protocol's headers, keeping the caller's own.
    pub(super) fn add_headers(&self, message: &mut Request, params: &[Header]) {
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

    fn add_default_meta(&self, request: &mut Request) {
        if let Some(meta) = &self.modern {
            request.set_raw("_meta", meta.clone());
        }
    }
}
