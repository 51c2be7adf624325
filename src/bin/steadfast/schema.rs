//! What a JSON Schema says about a tool's parameters or a form's fields, as far as a person needs it.

use serde_json::{Value, json};

/// A schema may refer to itself, and branch at each level.
const MAX_DEPTH: usize = 4;
const MAX_BRANCHES: usize = 12;

/// One part of a schema.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    given: &'a Value,
    depth: usize,
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self { root, given: root, depth: 0 }
    }

    fn at(self, given: &'a Value) -> Self {
        Self {
            given: if self.depth < MAX_DEPTH { given } else { &Value::Null },
            depth: self.depth + 1,
            ..self
        }
    }

    /// A member of this part, or else of what it refers to.
    pub fn get(self, name: &str) -> &'a Value {
        let target =
            || self.root.pointer(self.given["$ref"].as_str()?.strip_prefix('#')?)?.get(name);
        self.given.get(name).or_else(target).unwrap_or(&Value::Null)
    }

    fn list(self, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.get(name).as_array().into_iter().flatten()
    }

    /// Its alternatives, or itself if it has none.
    fn branches(self) -> Vec<Self> {
        let all = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|name| self.list(name));
        let all = Vec::from_iter(all.take(MAX_BRANCHES).flat_map(|it| self.at(it).branches()));
        if all.is_empty() || !self.get("type").is_null() { vec![self] } else { all }
    }

    pub fn items(self) -> Self {
        self.at(self
            .branches()
            .into_iter()
            .map(|it| it.get("items"))
            .find(|it| it.is_object())
            .unwrap_or(&Value::Null))
    }

    /// The required ones first, in the server's order.
    pub fn parameters(self) -> Vec<Parameter<'a>> {
        let Some(object) = self.branches().into_iter().find(|it| it.get("properties").is_object())
        else {
            return Vec::new();
        };
        let position = |name: &str| object.list("required").position(|it| it == name);
        let all = object.get("properties").as_object().into_iter().flatten();
        let mut all = Vec::from_iter(all.map(|(name, given)| Parameter {
            name,
            schema: self.at(given),
            is_required: position(name).is_some(),
        }));
        all.sort_by_key(|it| position(it.name).unwrap_or(usize::MAX));
        all
    }

    /// JSON Schema's names for its types. There are none if it allows any.
    pub fn types(self) -> Vec<&'a str> {
        let of = |it: Self| {
            Vec::from_iter(
                [it.get("type")].into_iter().chain(it.list("type")).filter_map(Value::as_str),
            )
        };
        let each = Vec::from_iter(self.branches().into_iter().map(of));
        let mut all = if each.iter().any(Vec::is_empty) { Vec::new() } else { each.concat() };
        all.dedup();
        all
    }

    /// The only values that it allows, if it lists them.
    pub fn choices(self) -> Vec<&'a Value> {
        let alternatives = ["anyOf", "oneOf", "allOf"]
            .into_iter()
            .flat_map(|name| self.list(name))
            .map(|it| self.at(it));
        let of = |it: Self| it.list("enum").chain(Some(it.get("const")).filter(|it| !it.is_null()));
        [self].into_iter().chain(alternatives).flat_map(of).collect()
    }

    pub fn takes_text(self) -> bool {
        match (self.types(), self.choices()) {
            (types, choices) if types.is_empty() => {
                choices.is_empty() || choices.iter().any(|it| it.is_string())
            }
            (types, _) => types.contains(&"string"),
        }
    }

    /// Such as `integer`, `array of string` or `"asc" | "desc"`.
    pub fn in_words(self) -> String {
        let named = |name: &str| match name {
            "array" if self.items().given.is_object() => {
                format!("array of {}", self.items().in_words())
            }
            other => other.to_owned(),
        };
        match (self.choices(), self.types()) {
            (choices, _) if !choices.is_empty() => {
                Vec::from_iter(choices.iter().map(|it| it.to_string())).join(" | ")
            }
            (_, types) if types.is_empty() => "any".into(),
            (_, types) => Vec::from_iter(types.into_iter().map(named)).join(" | "),
        }
    }

    /// A value of the right shape.
    pub fn example(self) -> Value {
        let given = self
            .list("examples")
            .chain([self.get("default")])
            .chain(self.choices())
            .find(|it| !it.is_null());
        match (given, self.types().into_iter().find(|it| *it != "null")) {
            (Some(given), _) => given.clone(),
            (_, Some("integer" | "number")) => self.get("minimum").as_i64().unwrap_or(1).into(),
            (_, Some("boolean")) => true.into(),
            (_, Some("array")) => json!([self.items().example()]),
            (_, Some("object")) => {
                let required = self.parameters().into_iter().filter(|it| it.is_required);
                required.map(|it| (it.name, it.schema.example())).collect()
            }
            _ => "TEXT".into(),
        }
    }
}

/// One word for a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "...".into(), Into::into)
}

/// The argument of `call` that gives this value.
pub fn argument(name: &str, value: &Value) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || "_-.$".contains(it);
    match value {
        _ if name.starts_with('-') || name.is_empty() || !name.chars().all(is_plain) => {
            quoted(&json!({ name: value }).to_string())
        }
        Value::String(text) => format!("{}={}", quoted(name), quoted(text)),
        other => format!("{}:={}", quoted(name), quoted(&other.to_string())),
    }
}
