//! Integers as JSON Schema has them: `1024.0` is one too.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) fn whole<'de, D: Deserializer<'de>, T: TryFrom<i64>>(from: D) -> Result<T, D::Error> {
    whole_or_none(from)?.ok_or_else(|| D::Error::custom("a number is not a whole one in its range"))
}

/// For a count that nothing depends on, which some servers give as -1 when they do not know it.
pub(crate) fn whole_or_none<'de, D: Deserializer<'de>, T: TryFrom<i64>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let number = Value::deserialize(from)?;
    let float = number.as_f64().filter(|float| *float == *float as i64 as f64);
    Ok(number.as_i64().or(float.map(|float| float as i64)).and_then(|it| it.try_into().ok()))
}
