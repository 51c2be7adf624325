//! Messages that the client sends.

use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::{Members, RequestId, encode};
use crate::error::{ErrorKind, Fault};

/// A JSON-RPC method with its parameters, to be sent as a request or as a notification.
///
/// Pass a [`RawValue`] to keep numbers exactly as they are written. A value that cannot be
/// serialized fails the call with [`ErrorKind::InvalidRequest`] before anything is sent.
///
/// ```
/// use steadfast::Request;
///
/// let request = Request::new("resources/read").param("uri", "file:///notes.txt");
/// assert_eq!(request.get("uri").unwrap().get(), r#""file:///notes.txt""#);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(crate) method: Cow<'static, str>,
    params: Params,
    headers: Vec<(String, String)>,
    idempotent: bool,
}

#[derive(Clone)]
enum Params {
    Absent,
    /// Kept apart, so that a protocol can add one without copying the rest.
    Named(Vec<(Cow<'static, str>, Box<RawValue>)>),
    Positional(Box<RawValue>),
    Invalid(Fault),
}

impl Request {
    /// A request with no parameters, not yet idempotent. The call's options or the protocol may
    /// declare it so, as MCP does for its reads.
    pub fn new(method: impl Into<Cow<'static, str>>) -> Self {
        Self {
            method: method.into(),
            params: Params::Absent,
            headers: Vec::new(),
            idempotent: false,
        }
    }

    /// Replaces all parameters with an object or an array, or removes them with `null`.
    pub fn params(mut self, params: impl Serialize) -> Self {
        let sorted = to_raw_value(&params).and_then(|raw| match raw.get().as_bytes().first() {
            Some(b'n') => Ok(Params::Absent),
            Some(b'[') => Ok(Params::Positional(raw)),
            _ => serde_json::from_str(raw.get()).map(|members: Members<'_>| {
                let owned = members.into_iter().map(|(name, it)| (name.into(), it.to_owned()));
                Params::Named(owned.collect())
            }),
        });
        self.params = sorted.unwrap_or_else(Params::invalid);
        self
    }

    /// Adds or replaces one named parameter.
    pub fn param(mut self, name: impl Into<Cow<'static, str>>, value: impl Serialize) -> Self {
        self.set(name, value);
        self
    }

    /// Declares whether running this request twice is as good as running it once.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = idempotent;
        self
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// One named parameter.
    pub fn get(&self, name: &str) -> Option<&RawValue> {
        match &self.params {
            Params::Named(members) => Some(&members.iter().find(|it| it.0 == name)?.1),
            _ => None,
        }
    }

    /// Like [`param`](Self::param), in place.
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Serialize) {
        match (to_raw_value(&value), &self.params) {
            (Ok(value), _) => self.set_raw(name, value),
            (Err(_), Params::Invalid(_)) => {}
            (Err(error), _) => self.params = Params::invalid(error),
        }
    }

    pub(crate) fn set_raw(&mut self, name: impl Into<Cow<'static, str>>, value: Box<RawValue>) {
        let name = name.into();
        self.remove(&name);
        match &mut self.params {
            Params::Invalid(_) => {}
            Params::Named(members) => members.push((name, value)),
            Params::Absent => self.params = Params::Named(vec![(name, value)]),
            Params::Positional(_) => {
                self.params = Params::invalid(serde::ser::Error::custom("they must be named"))
            }
        }
    }

    /// Removes one named parameter.
    pub fn remove(&mut self, name: &str) {
        if let Params::Named(members) = &mut self.params {
            members.retain(|it| it.0 != name);
        }
    }

    /// Whether the request may be replayed after a lost connection.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent
    }

    /// Like [`idempotent`](Self::idempotent), in place.
    pub fn set_idempotent(&mut self, idempotent: bool) {
        self.idempotent = idempotent;
    }

    /// Replaces the metadata that travels beside the message, on transports that have headers.
    pub fn set_headers(&mut self, headers: Vec<(String, String)>) {
        self.headers = headers;
    }

    pub(crate) fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The JSON text of the message. Without an id, it is a notification.
    pub(crate) fn encode(&self, id: Option<RequestId>) -> Result<Vec<u8>, Fault> {
        let (params, payload) = match &self.params {
            Params::Absent => (None, 0),
            Params::Named(members) => {
                (Some(&self.params), members.iter().map(|it| it.1.get().len()).sum())
            }
            Params::Positional(array) => (Some(&self.params), array.get().len()),
            Params::Invalid(fault) => return Err(fault.clone()),
        };
        encode::within_depth(&encode::call(id, &self.method, params), payload)
    }
}

impl Serialize for Params {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(members) => to.collect_map(members.iter().map(|(name, it)| (name, it))),
            Self::Positional(array) => array.serialize(to),
            Self::Absent | Self::Invalid(_) => to.serialize_none(),
        }
    }
}

impl Params {
    fn invalid(why: serde_json::Error) -> Self {
        let fault = Fault::new(ErrorKind::InvalidRequest, format!("invalid parameters: {why}"));
        Self::Invalid(fault.with_source(why))
    }
}

/// Parameters and headers may hold secrets.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}
