//! One server's keys, and what is needed to interpret them.

use super::context::FileContext;
use super::format::Section;
use super::tree::Field;

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) keys: Field<'a>,
    pub(super) section: &'a Section<'a>,
    pub(super) context: &'a FileContext,
}
