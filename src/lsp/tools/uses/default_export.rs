//! Finds the files that may import a JavaScript module's default export. Each of them chooses its
//! own name for it, so the search is for the names of the module.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::mentions::Mentions;
use crate::lsp::workspace::{ToolCall, read_text};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// Empty unless one of the mentions is a default export.
    pub(super) fn default_importers(
        &mut self,
        mentions: &Mentions,
    ) -> Result<BTreeSet<PathBuf>, Fault> {
        let mut importers = BTreeSet::new();
        if !self.server.merges_open_documents() {
            return Ok(importers);
        }
        let all = mentions.in_code.values().flatten();
        let exports = all.filter(|it| self.is_between(it, is_default_export));
        for module in BTreeSet::from_iter(exports.map(|it| &it.file_path)) {
            for name in module_names(module, &self.launch.repository) {
                let mut named = self.mentions_in(mentions.sources.clone(), &name, module)?;
                named.in_code.clear();
                importers.extend(self.nearest(module, &named));
            }
        }
        Ok(importers)
    }
}

fn is_default_export(before: &str, after: &str) -> bool {
    let modifiers = ["abstract", "async", "class", "function", "function*", "interface", "*"];
    let mut words = before.split_whitespace().rev().skip_while(|it| modifiers.contains(it));
    let is_exported = matches!(
        (words.next(), words.next()),
        (Some("default"), Some("export")) | (Some("="), Some("export" | "module.exports"))
    );
    is_exported || after.starts_with(" as default")
}

/// The last part of each path by which a file may be imported: its own, or its package's.
fn module_names(file: &Path, repository: &Path) -> BTreeSet<String> {
    let stem = |path: &Path| Some(path.file_name()?.to_str()?.split('.').next()?.to_owned());
    let directory = file.parent().and_then(stem).filter(|_| stem(file).as_deref() == Some("index"));
    let mut above = file.ancestors().skip(1).take_while(|it| it.starts_with(repository));
    let package = above.find_map(|it| read_text(&it.join("package.json")).ok()).and_then(|text| {
        let manifest: Value = serde_json::from_str(text.body()).ok()?;
        manifest["name"].as_str().map(str::to_owned)
    });
    [stem(file), directory, package].into_iter().flatten().collect()
}
