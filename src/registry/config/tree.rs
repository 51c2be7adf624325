//! A parsed file, and typed access to it.

use std::collections::BTreeSet;

use super::error::Flaw;

const REPEATED: &str = "is given twice";

/// It keeps the order of keys, repeated keys, and the spelling of numbers.
pub(super) enum Node {
    Null,
    Flag(bool),
    Number(String),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// A node with the path of keys that leads to it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    path: String,
    pub(super) node: &'a Node,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node) -> Self {
        Self { path: String::new(), node }
    }

    pub(super) fn flaw(&self, what: impl Into<String>) -> Flaw {
        Flaw::at(&self.path, what)
    }

    pub(super) fn expected(&self, what: &str) -> Flaw {
        let found = match self.node {
            Node::Null => "null",
            Node::Flag(_) => "a boolean",
            Node::Number(_) => "a number",
            Node::Text(_) => "text",
            Node::List(_) => "an array",
            Node::Object(_) => "an object",
        };
        self.flaw(format!("expected {what}, found {found}"))
    }

    /// A member, where `null` counts as none.
    pub(super) fn get(&self, key: &str) -> Result<Option<Self>, Flaw> {
        let mut found = self.object()?.iter().filter(|(name, _)| name == key);
        match (found.next(), found.next()) {
            (_, Some((_, node))) => Err(self.child(key, node).flaw(REPEATED)),
            (None | Some((_, Node::Null)), _) => Ok(None),
            (Some((_, node)), _) => Ok(Some(self.child(key, node))),
        }
    }

    /// Reads a member, if there is one.
    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Self) -> Result<T, Flaw>,
    ) -> Result<Option<T>, Flaw> {
        self.get(key)?.as_ref().map(read).transpose()
    }

    /// The members of the object at `key`, if there is one.
    pub(super) fn members_of(&self, key: &str) -> Result<Vec<(&'a str, Self)>, Flaw> {
        Ok(self.read(key, Self::members)?.unwrap_or_default())
    }

    /// The items of the array at `key`, if there is one.
    pub(super) fn items_of(&self, key: &str) -> Result<Vec<Self>, Flaw> {
        Ok(self.read(key, Self::items)?.unwrap_or_default())
    }

    /// The texts in the array at `key`, if there is one.
    pub(super) fn texts_of(&self, key: &str) -> Result<Vec<String>, Flaw> {
        Ok(self.read(key, Self::texts)?.unwrap_or_default())
    }

    /// The member at the end of these keys, if there is one.
    pub(super) fn at(&self, keys: &[&str]) -> Result<Option<Self>, Flaw> {
        let Some((key, rest)) = keys.split_first() else { return Ok(Some(self.clone())) };
        Ok(self.read(key, |member| member.at(rest))?.flatten())
    }

    /// The first of these members that is there.
    pub(super) fn first_of(&self, keys: &[&str]) -> Result<Option<Self>, Flaw> {
        keys.iter().find_map(|key| self.get(key).transpose()).transpose()
    }

    pub(super) fn object(&self) -> Result<&'a [(String, Node)], Flaw> {
        match self.node {
            Node::Object(members) => Ok(members),
            _ => Err(self.expected("an object")),
        }
    }

    pub(super) fn members(&self) -> Result<Vec<(&'a str, Self)>, Flaw> {
        let mut seen = BTreeSet::new();
        let members = self.object()?.iter().map(|(key, node)| match seen.insert(key) {
            true => Ok((key.as_str(), self.child(key, node))),
            false => Err(self.child(key, node).flaw(REPEATED)),
        });
        members.collect()
    }

    pub(super) fn items(&self) -> Result<Vec<Self>, Flaw> {
        let Node::List(items) = self.node else { return Err(self.expected("an array")) };
        let item = |(index, node)| Self { path: format!("{}[{index}]", self.path), node };
        Ok(items.iter().enumerate().map(item).collect())
    }

    pub(super) fn flag(&self) -> Result<bool, Flaw> {
        match self.node {
            Node::Flag(flag) => Ok(*flag),
            _ => Err(self.expected("true or false")),
        }
    }

    pub(super) fn text(&self) -> Result<&'a str, Flaw> {
        match self.node {
            Node::Text(text) => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    pub(super) fn texts(&self) -> Result<Vec<String>, Flaw> {
        self.items()?.iter().map(|item| item.text().map(Into::into)).collect()
    }

    /// Text, or a number or a boolean as it is written.
    pub(super) fn scalar(&self) -> Result<&'a str, Flaw> {
        match self.node {
            Node::Number(number) => Ok(number),
            Node::Flag(flag) => Ok(if *flag { "true" } else { "false" }),
            _ => self.text(),
        }
    }

    /// The meaning of one of a few words.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Flaw> {
        let text = self.text()?;
        let words = || Vec::from_iter(choices.iter().map(|(word, _)| *word)).join(", ");
        let chosen = choices.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning);
        chosen.ok_or_else(|| self.flaw(format!("expected one of {}", words())))
    }

    fn child(&self, key: &str, node: &'a Node) -> Self {
        // A whole `NAME=value` or `Name: value` is sometimes pasted as a key.
        let (name, cut) = key.split_once(['=', ':', ' ']).map_or((key, ""), |it| (it.0, "..."));
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{}{cut}", self.path, name.escape_debug()), node }
    }
}
