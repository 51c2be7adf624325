//! One server's keys, and what is needed to interpret them.

use std::cell::RefCell;

use super::application::Application;
use super::context::FileContext;
use super::error::Flaw;
use super::exclusions::Exclusions;
use super::section::Section;
use super::tree::{Field, Node};

/// A generated file could name any number of unset variables.
const MAX_WARNINGS: usize = 64;

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) keys: Field<'a>,
    /// The object that says how to reach the server. It is `keys`, except in Cline's newer layout
    /// and Zed's older one.
    pub(super) transport: Field<'a>,
    pub(super) section: &'a Section<'a>,
    pub(super) context: &'a FileContext,
    pub(super) exclusions: &'a Exclusions,
    pub(super) warnings: RefCell<Vec<Flaw>>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(
        name: &'a str,
        node: &'a Node,
        section: &'a Section<'a>,
        context: &'a FileContext,
        exclusions: &'a Exclusions,
    ) -> Self {
        let keys = Field::root(node);
        let key = if section.application == Application::Zed { "command" } else { "transport" };
        let has = |key| matches!(keys.get(key), Ok(Some(it)) if it.object().is_err());
        let nested = keys.get(key).unwrap_or_default().filter(|it| it.object().is_ok());
        let transport = nested.filter(|_| !has("command") && !has("url")).unwrap_or(keys.clone());
        Self { name, keys, transport, section, context, exclusions, warnings: RefCell::default() }
    }

    pub(super) fn application(&self) -> Application {
        self.section.application
    }

    pub(super) fn warn(&self, flaw: Flaw) {
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&flaw) {
            warnings.push(flaw);
        }
    }
}
