//! The `steadfast` key. Users store it, so a key or a word here never changes its meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::error::Flaw;
use super::filter::Filter;
use super::tree::{Field, Node};
use crate::mcp::{self, Era, TrustHints};

const KEY: &str = "steadfast";
const MEMBERS: &str = "timeout, start_timeout, idle_timeout, health_interval, max_in_flight, \
                       idempotent_tools, idempotency_arguments, trust_hints, era, meta, tasks, \
                       enabled_tools, disabled_tools, ca_file, client_cert, client_key, oauth";

const HINTS: [(&str, Option<TrustHints>); 3] = [
    ("off", None),
    ("read-only", Some(TrustHints::ReadOnly)),
    ("idempotent", Some(TrustHints::Idempotent)),
];
const ERAS: [(&str, Option<Era>); 3] =
    [("auto", None), ("legacy", Some(Era::Legacy)), ("modern", Some(Era::Modern))];

#[derive(Clone, Default, PartialEq)]
pub(super) struct ClientOptions {
    pub(super) timeout: Option<Duration>,
    pub(super) start_timeout: Option<Duration>,
    /// In these two, `Some(None)` is off.
    idle_timeout: Option<Option<Duration>>,
    health_interval: Option<Option<Duration>>,
    max_in_flight: Option<usize>,
    idempotent_tools: BTreeSet<String>,
    trust_hints: Option<TrustHints>,
    era: Option<Era>,
    idempotency_arguments: BTreeMap<String, String>,
    meta: BTreeMap<String, Value>,
    tasks: bool,
}

impl ClientOptions {
    pub(super) fn read(keys: &Field<'_>, filter: &mut Filter) -> Result<Self, Flaw> {
        let mut names = keys.object()?.iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| *name != KEY && name.eq_ignore_ascii_case(KEY)) {
            return Err(Flaw::at(name, format!("must be spelled `{KEY}`")));
        }
        let mut options = Self::default();
        for (key, field) in keys.members_of(KEY)? {
            match key {
                "timeout" => options.timeout = Some(duration(&field)?),
                "start_timeout" => options.start_timeout = Some(duration(&field)?),
                "idle_timeout" => options.idle_timeout = Some(period(&field)?),
                "health_interval" => options.health_interval = Some(period(&field)?),
                "max_in_flight" => options.max_in_flight = Some(count(&field)?),
                "idempotent_tools" => options.idempotent_tools = exact_names(&field)?,
                "trust_hints" => options.trust_hints = field.choice(&HINTS)?,
                "era" => options.era = field.choice(&ERAS)?,
                "idempotency_arguments" => options.idempotency_arguments = each(&field, argument)?,
                "meta" => options.meta = each(&field, json)?,
                "tasks" => options.tasks = field.flag()?,
                "enabled_tools" => filter.keep_only(field.texts()?),
                "disabled_tools" => filter.hide(field.texts()?),
                // These are read with the URL.
                "ca_file" | "client_cert" | "client_key" | "oauth" => {}
                _ => return Err(field.flaw(format!("unknown key; the keys are {MEMBERS}"))),
            }
        }
        Ok(options)
    }

    pub(super) fn apply(&self, builder: mcp::Builder) -> mcp::Builder {
        let mut builder = builder
            .idempotent_tools(&self.idempotent_tools)
            .trust_hints(self.trust_hints)
            .tasks(self.tasks)
            .era(self.era);
        for (tool, argument) in &self.idempotency_arguments {
            builder = builder.idempotency_argument(tool, argument);
        }
        for (name, value) in &self.meta {
            builder = builder.meta(name, value.clone());
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(timeout) = self.start_timeout {
            builder = builder.start_timeout(timeout);
        }
        if let Some(timeout) = self.idle_timeout {
            builder = builder.idle_timeout(timeout);
        }
        if let Some(interval) = self.health_interval {
            builder = builder.health_interval(interval);
        }
        if let Some(calls) = self.max_in_flight {
            builder = builder.max_in_flight(calls);
        }
        builder
    }
}

fn duration(field: &Field<'_>) -> Result<Duration, Flaw> {
    let text = field.scalar()?;
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err(field.flaw("must be longer than zero")),
        Ok(duration) => Ok(duration),
        Err(_) if text.parse::<f64>().is_ok() => {
            Err(field.flaw("the unit is ambiguous: write one, as in \"200ms\", \"30s\" or \"5m\""))
        }
        Err(_) => Err(field.flaw("expected a duration such as \"200ms\", \"30s\" or \"5m\"")),
    }
}

fn period(field: &Field<'_>) -> Result<Option<Duration>, Flaw> {
    match field.node {
        Node::Text(text) if text == "off" => Ok(None),
        Node::Flag(_) | Node::Null => Err(field.expected("a duration or \"off\"")),
        _ => duration(field).map(Some),
    }
}

fn count(field: &Field<'_>) -> Result<usize, Flaw> {
    let Node::Number(number) = field.node else { return Err(field.expected("a number")) };
    let count = number.parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| field.flaw("must be a whole number above zero"))
}

/// A pattern would also allow a replay of tools that the server gains later.
fn exact_names(field: &Field<'_>) -> Result<BTreeSet<String>, Flaw> {
    let names = field.texts()?;
    if names.iter().any(|name| name.contains(['*', '?'])) {
        return Err(field.flaw("takes exact names, not patterns"));
    }
    Ok(names.into_iter().collect())
}

fn each<T>(
    object: &Field<'_>,
    read: fn(&Field<'_>) -> Result<T, Flaw>,
) -> Result<BTreeMap<String, T>, Flaw> {
    object.members()?.iter().map(|(name, member)| Ok((name.to_string(), read(member)?))).collect()
}

fn argument(field: &Field<'_>) -> Result<String, Flaw> {
    let name = Some(field.text()?).filter(|name| !name.split('.').any(str::is_empty));
    name.map(Into::into).ok_or_else(|| field.flaw("expected the name of an argument"))
}

fn json(field: &Field<'_>) -> Result<Value, Flaw> {
    Ok(match field.node {
        Node::Null => Value::Null,
        Node::Flag(flag) => (*flag).into(),
        Node::Number(number) => number.parse().map_err(|_| field.flaw("is no JSON number"))?,
        Node::Text(text) => text.as_str().into(),
        Node::List(_) => field.items()?.iter().map(json).collect::<Result<_, _>>()?,
        Node::Object(_) => each(field, json)?.into_iter().collect(),
    })
}
