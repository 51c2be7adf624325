//! Finds a name in the text of a repository, with no help from a server.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::lsp::client::Text;
use crate::lsp::tools::syntax::span_around;
use crate::lsp::workspace::{Location, ToolCall, read_bytes, read_text};
use crate::protocol::Fault;

const MAX_MENTIONS: usize = 100_000;

#[derive(Default)]
pub(crate) struct Mentions {
    pub(crate) name: String,
    /// Every file that was searched.
    pub(crate) sources: BTreeSet<PathBuf>,
    pub(crate) in_code: BTreeMap<PathBuf, Vec<Location>>,
    /// In comments and strings.
    pub(crate) in_prose: Vec<Location>,
    /// Those of them that only a server can tell from uses.
    pub(crate) quoted: BTreeMap<PathBuf, Vec<Location>>,
}

impl Mentions {
    /// Those in a file that a server may take for uses.
    pub(crate) fn candidates(&self, file: &Path) -> impl Iterator<Item = &Location> {
        self.in_code.get(file).into_iter().chain(self.quoted.get(file)).flatten()
    }
}

impl ToolCall<'_, '_> {
    /// Searches the repository, and `also` even if that is no part of it.
    pub(crate) fn mentions(&mut self, name: &str, also: &Path) -> Result<Mentions, Fault> {
        let sources = self.sources()?;
        self.mentions_in(sources, name, also)
    }

    pub(crate) fn mentions_in(
        &mut self,
        sources: BTreeSet<PathBuf>,
        name: &str,
        also: &Path,
    ) -> Result<Mentions, Fault> {
        let (mut found, mut count) = (Mentions { name: name.into(), ..Mentions::default() }, 0);
        // First, so that it is searched even if the limit is reached.
        let others = sources.iter().map(PathBuf::as_path).filter(|it| *it != also);
        'files: for file in [also].into_iter().chain(others) {
            self.attempt.check()?;
            let syntax = self.syntax(file);
            let fold =
                |text: String| if syntax.ignores_case { text.to_ascii_lowercase() } else { text };
            let name = fold(name.to_owned());
            let may_match = |text| syntax.whole_words(&fold(text), &name).next().is_some();
            let Some(text) = self.read_if(file, may_match) else { continue };
            let (body, prose) = (fold(text.body().to_owned()), syntax.prose(text.body()));
            for span in syntax.whole_words(&body, &name) {
                count += 1;
                if count > MAX_MENTIONS {
                    self.gaps.push(format!("{name} is mentioned over {MAX_MENTIONS} times"));
                    break 'files;
                }
                let (start, place) = (span.start, Location::of(file, &text, span));
                let Some(around) = span_around(&prose, start) else {
                    found.in_code.entry(file.to_owned()).or_default().push(place);
                    continue;
                };
                let part = body.as_bytes().get(around.clone()).unwrap_or_default();
                if syntax.may_be_code(part, start - around.start) {
                    found.quoted.entry(file.to_owned()).or_default().push(place.clone());
                }
                found.in_prose.push(place);
            }
        }
        Ok(Mentions { sources, ..found })
    }

    /// Reads a file whose text `matters`. If it does and no server could be shown it, that is a gap.
    pub(crate) fn read_if(
        &mut self,
        file: &Path,
        matters: impl Fn(String) -> bool,
    ) -> Option<Text> {
        // In UTF-16, zero bytes stand between the letters.
        let rough = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', "");
        if read_bytes(file).is_ok_and(|bytes| !matters(rough(bytes))) {
            return None;
        }
        let text = read_text(file).map_err(|fault| self.gaps.push(fault.to_string())).ok()?;
        if text.body().contains('\0') && !matters(text.body().to_owned()) {
            self.gaps.push(format!("{} is not UTF-8", file.display()));
        }
        Some(text)
    }
}
