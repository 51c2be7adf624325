//! The argument by which a server drops the repeats of a call.

use std::hash::{BuildHasher, RandomState};

use serde_json::value::RawValue;

use super::{Builder, Mcp};
use crate::error::{ErrorKind, Fault};
use crate::wire::Request;
use crate::wire::json::{Object, member, text_param};

impl Builder {
    /// Declares that the server runs `tool` only once for each value of `argument`, and answers a
    /// repeat as it did the first call. A dot leads into an object, as in `meta.idempotency_key`.
    ///
    /// The client gives the argument a new UUID for each call, unless the call has a value for it.
    /// Every attempt sends the same one, so the call is replayed after a lost connection. The
    /// server must remember these values across its own restart.
    ///
    /// ```
    /// let client = steadfast::mcp::Client::builder(steadfast::Process::new("payments"))
    ///     .idempotency_argument("create_payment", "idempotency_key")
    ///     .build();
    /// ```
    pub fn idempotency_argument(
        mut self,
        tool: impl Into<String>,
        argument: impl Into<String>,
    ) -> Self {
        self.protocol.allowlist.arguments.insert(tool.into(), argument.into());
        self
    }
}

impl Mcp {
    pub(crate) fn has_idempotency_arguments(&self) -> bool {
        !self.allowlist.arguments.is_empty()
    }

    pub(crate) fn idempotency_argument(&self, tool: &str) -> Option<&str> {
        self.allowlist.arguments.get(tool).map(String::as_str)
    }

    /// The idempotency argument of a tool call that needs one and has none.
    pub(crate) fn lacks_idempotency_argument(&self, request: &Request) -> Option<&str> {
        if !self.has_idempotency_arguments() || request.method() != "tools/call" {
            return None;
        }
        let argument = self.idempotency_argument(&text_param(request, "name")?)?;
        let path = Vec::from_iter(argument.split('.'));
        let given = request.get("arguments").and_then(|it| member(it, &path));
        // A blank, as a model gives for an optional argument, would make all calls the same one.
        given.is_none_or(|it| ["null", "\"\""].contains(&it.get())).then_some(argument)
    }

    pub(crate) fn fill_idempotency_argument(
        &self,
        request: &mut Request,
        key: impl FnOnce() -> String,
    ) -> Result<(), Fault> {
        let Some(argument) = self.lacks_idempotency_argument(request) else { return Ok(()) };
        let path = Vec::from_iter(argument.split('.'));
        let filled = with_member(request.get("arguments"), &path, &key()).ok_or_else(|| {
            let why = format!("the idempotency argument {argument} must lie in an object");
            Fault::new(ErrorKind::InvalidRequest, why)
        })?;
        request.set("arguments", filled);
        Ok(())
    }
}

fn with_member(object: Option<&RawValue>, path: &[&str], key: &str) -> Option<Object> {
    let object = object.filter(|it| it.get() != "null");
    let mut object = object.map_or(Some(Object::default()), Object::parse)?;
    match path.split_first()? {
        (name, []) => object.set(name, key),
        (name, rest) => object.set(name, with_member(object.get(name), rest, key)?),
    }
    Some(object)
}

/// A UUID of version 4. The standard hasher's keys are 128 random bits from the system.
pub(crate) fn new_key() -> String {
    let random = RandomState::new();
    let [high, low] = [0, 1].map(|half: u8| random.hash_one(half));
    let (a, b, c) = (high >> 32, (high >> 16) & 0xffff, high & 0xfff);
    format!("{a:08x}-{b:04x}-4{c:03x}-{:04x}-{:012x}", 0x8000 | (low >> 50), low & 0xffff_ffff_ffff)
}
