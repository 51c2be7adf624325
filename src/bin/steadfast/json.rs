//! JSON read as text. A `serde_json::Value` would round numbers and refuse lone surrogates.

use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The members of an object as they were written, repeated names included.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn of(value: &'a RawValue) -> Option<Self> {
        serde_json::from_str(value.get()).ok()
    }

    /// A member that is `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        let (_, value) =
            self.0.iter().rfind(|(key, _)| text(key).is_some_and(|key| key == name))?;
        Some(*value).filter(|value| value.get() != "null")
    }

    pub fn text(&self, name: &str) -> Option<String> {
        text(self.get(name)?)
    }

    pub fn array(&self, name: &str) -> Option<Vec<&'a RawValue>> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// A string's text for people, with replacement characters for half of a surrogate pair.
pub fn text(value: &RawValue) -> Option<String> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    value.deserialize_bytes(Lossy).ok()
}

/// The same JSON value as one ended line, which neither a line reader nor a terminal can misread.
pub fn line(json: &str) -> String {
    let mut line = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        match character {
            // Valid JSON has these only between tokens, and the next ones only in strings.
            '\n' | '\r' => {}
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => {
                _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_keeps_its_value_and_has_no_break() {
        let pretty = "{\r\n \"a\": [1.10,\n\"x\\n\u{2028}\u{85}\u{9b}é\"]\n}";
        assert_eq!(super::line(pretty), "{ \"a\": [1.10,\"x\\n\\u2028\\u0085\\u009bé\"]}\n");
    }
}
