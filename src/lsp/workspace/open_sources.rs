//! A server without its project file knows only open documents. This opens what an answer needs,
//! and notes what is still missing.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::call::ToolCall;
use super::files::{read_bytes, read_text};
use super::sync::MAX_OPENED;
use crate::ErrorKind;
use crate::lsp::client::Text;
use crate::lsp::invalid;
use crate::protocol::Fault;

const MAX_UNREADABLE_NAMED: usize = 10;

impl ToolCall<'_, '_> {
    /// Opens every source file, since one can use `word` under another name. If there are too many,
    /// it opens those that have `word` in them. A gap is an error if `must_be_whole`, else a note.
    pub(crate) fn open_sources(&mut self, word: &str, must_be_whole: bool) -> Result<(), Fault> {
        let (definition, root) = (&self.launch.definition, &self.launch.root);
        if definition.indexes(root) {
            return Ok(());
        }
        let mut gap = |fault: Fault| {
            self.gaps.push(fault.to_string());
            if must_be_whole { Err(fault.remark("no file was changed")) } else { Ok(()) }
        };
        let needs = format!("{} needs a {}", root.display(), definition.index_markers[0]);
        // A link would open one file under two names.
        let is_source = |file: &&PathBuf| definition.language(file).is_some() && !file.is_symlink();
        let sources: Vec<_> = self.sync.disk.files().filter(is_source).cloned().collect();
        let opens_all = sources.len() <= MAX_OPENED;
        if !opens_all {
            let why = format!("there are over {MAX_OPENED} source files, so {needs}");
            gap(Fault::new(ErrorKind::TooLarge, why))?;
        }

        let (lowercase, mut texts, mut unreadable) = (word.to_lowercase(), Vec::new(), Vec::new());
        for file in sources {
            self.attempt.check()?;
            match read_text(&file) {
                Ok(text) if opens_all || text.body().to_lowercase().contains(&lowercase) => {
                    texts.push((file, text))
                }
                Err(fault) if may_mention(&file, &lowercase) => unreadable.push(fault),
                _ => {}
            }
            if texts.len() > MAX_OPENED {
                let why = format!("over {MAX_OPENED} files matter here, so {needs}");
                return Err(Fault::new(ErrorKind::TooLarge, why));
            }
        }
        let unnamed = unreadable.len().saturating_sub(MAX_UNREADABLE_NAMED);
        unreadable.into_iter().take(MAX_UNREADABLE_NAMED).try_for_each(&mut gap)?;
        if unnamed > 0 {
            gap(invalid(format!("{unnamed} more files cannot be read")))?;
        }
        if self.server.is_named("clangd") && splits_c_from_header(root, &texts, word) {
            let why = format!(
                "clangd reads headers as C++ and cannot match them with C files, so {needs}, or a \
                 compile_flags.txt with the line -xc"
            );
            gap(invalid(why))?;
        }

        for (file, text) in texts {
            // An open one stays as it is, since the position was worked out from it.
            let known = self.lsp.documents.get(&file).map(|document| document.text);
            self.put(&file, known.unwrap_or_else(|| Arc::new(text)));
        }
        self.lsp.sync_documents(self.attempt, self.server)?;
        self.await_ready().map(drop)
    }
}

/// For a file that cannot be read as text. In UTF-16, zero bytes stand between the letters.
fn may_mention(file: &Path, lowercase: &str) -> bool {
    let Ok(bytes) = read_bytes(file) else { return true };
    !lowercase.is_ascii()
        || String::from_utf8_lossy(&bytes).replace('\0', "").to_lowercase().contains(lowercase)
}

/// Whether `word` is in both a C file and a header that clangd has not been told is C.
fn splits_c_from_header(root: &Path, texts: &[(PathBuf, Text)], word: &str) -> bool {
    let is_in = |extension: &str| {
        let mut fitting = texts.iter().filter(|(it, _)| it.extension() == Some(extension.as_ref()));
        fitting.any(|(_, text)| {
            text.body().split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == word)
        })
    };
    let says_c = |flags: Text| flags.body().lines().any(|flag| flag.trim() == "-xc");
    is_in("c") && is_in("h") && !read_text(&root.join("compile_flags.txt")).is_ok_and(says_c)
}
