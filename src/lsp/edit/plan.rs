//! Checks a server's edit as a whole, and works out every file's new contents, without writing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types::{self as lsp, DocumentChange, TextEdit};
use serde::{Deserialize, Serialize};

use super::commit::Rewrite;
use crate::ErrorKind;
use crate::lsp::client::{Encoding, Text, uri};
use crate::lsp::workspace::{Location, ToolCall, location, read_text};
use crate::lsp::{caused, invalid};
use crate::protocol::Fault;
use crate::system::real_path;

const UNCHANGED: &str = "no file was changed";

/// One part of an edit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Replacement {
    /// What is replaced.
    #[serde(flatten)]
    pub location: Location,
    /// What takes its place.
    pub new_text: String,
}

/// Edits that all refer to one state of one file.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) uri: lsp::Uri,
    pub(crate) version: Option<i32>,
    pub(crate) edits: Vec<TextEdit>,
    /// Whether the server had the file closed when it made this. It may have been opened since.
    pub(crate) was_closed: bool,
}

impl Step {
    pub(crate) fn new(uri: lsp::Uri, edits: Vec<TextEdit>) -> Self {
        Self { uri, version: None, edits, was_closed: false }
    }
}

pub(crate) fn steps(edit: lsp::WorkspaceEdit) -> Result<Vec<Step>, String> {
    // A server that sends both forms means the same by them.
    let Some(changes) = edit.document_changes.filter(|changes| !changes.is_empty()) else {
        let changes = edit.changes.into_iter().flatten();
        return Ok(changes.map(|(uri, edits)| Step::new(uri, edits)).collect());
    };
    let plain = |edit| match edit {
        lsp::Edit::TextEdit(edit) => Ok(edit),
        lsp::Edit::AnnotatedTextEdit(annotated) => Ok(annotated.text_edit),
        lsp::Edit::SnippetTextEdit(_) => Err("it holds a snippet".to_owned()),
    };
    let step = |change| match change {
        DocumentChange::TextDocumentEdit(change) => Ok(Step {
            uri: change.text_document.text_document_identifier.uri,
            version: change.text_document.version,
            edits: change.edits.into_iter().map(plain).collect::<Result<_, _>>()?,
            was_closed: false,
        }),
        _ => Err("it would create, move or delete a file, which is not supported".to_owned()),
    };
    changes.into_iter().map(step).collect()
}

/// Joins the steps of one file that name one version. A step is left to follow another only if it
/// names the next version, since nothing else says that its ranges allow for the earlier edits.
fn merged(steps: Vec<Step>) -> Result<Vec<Step>, String> {
    let key = |edit: &TextEdit| (edit.range.start, edit.range.end, edit.new_text.clone());
    let (mut merged, mut seen) = (Vec::<Step>::new(), BTreeSet::new());
    for mut step in steps {
        let Some(last) = merged.last_mut() else {
            seen.extend(step.edits.iter().map(key));
            merged.push(step);
            continue;
        };
        let Some((before, version)) = last.version.zip(step.version) else {
            return Err("it is edited twice, with no version to tell the order".to_owned());
        };
        if version == before {
            // An insertion that another step already makes is a repeat, not a second insertion.
            step.edits.retain(|edit| !seen.contains(&key(edit)));
            seen.extend(step.edits.iter().map(key));
            last.edits.append(&mut step.edits);
        } else if before.checked_add(1) == Some(version) {
            seen = step.edits.iter().map(key).collect();
            merged.push(step);
        } else {
            return Err(format!("an edit for version {version} follows one for version {before}"));
        }
    }
    Ok(merged)
}

struct Draft {
    old: Arc<Text>,
    new: Arc<Text>,
    replacements: Vec<Replacement>,
}

impl Draft {
    fn apply(&mut self, path: &Path, edits: &[TextEdit], encoding: Encoding) -> Result<(), String> {
        let listed = |edit: &TextEdit| Replacement {
            location: location(path, Some(&self.new), edit.range, encoding),
            new_text: edit.new_text.clone(),
        };
        let mut listed: Vec<_> = edits.iter().map(listed).collect();
        self.new = Arc::new(self.new.edited(edits, encoding)?);
        let is_empty = |it: &Location| (it.line, it.character) == (it.end_line, it.end_character);
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        // A repeated replacement is made once.
        listed.dedup_by(|a, b| a.location == b.location && !is_empty(&a.location));
        self.replacements.append(&mut listed);
        Ok(())
    }
}

/// By the real path of each file.
#[derive(Default)]
pub(crate) struct Plan(BTreeMap<PathBuf, Draft>);

impl Plan {
    /// Adds one workspace edit. A file that is already in the plan, from an `applyEdit` or under
    /// another name, is edited once, and must come out the same both ways.
    pub(crate) fn add(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        steps: Vec<Step>,
    ) -> Result<(), Fault> {
        let mut by_name: BTreeMap<PathBuf, Vec<Step>> = BTreeMap::new();
        for step in steps.into_iter().filter(|step| !step.edits.is_empty()) {
            let path = uri::to_nearby_path(&step.uri, &call.launch.root);
            let path =
                path.ok_or_else(|| refusal(invalid(format!("{} is not a file", step.uri))))?;
            by_name.entry(path).or_default().push(step);
        }
        for (path, steps) in by_name {
            let about = |why: String| refusal(invalid(why).context(path.display()));
            let real = real_path(&path).map_err(|error| refusal(caused(path.display(), error)))?;
            let root = &call.launch.repository;
            if !real.starts_with(root) {
                return Err(about(format!("it is outside the workspace {}", root.display())));
            }
            let steps = merged(steps).map_err(about)?;
            let old = Arc::new(read_text(&real).map_err(refusal)?);
            let mut draft = draft(call, &path, old, &steps).map_err(about)?;
            for step in &steps {
                proceed(call)?;
                draft.apply(&real, &step.edits, call.server.encoding()).map_err(about)?;
            }
            if self.0.get(&real).is_some_and(|other| other.new != draft.new) {
                return Err(about("the server sent two different edits for it".to_owned()));
            }
            self.0.insert(real, draft);
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn replacements(&self) -> impl Iterator<Item = &Replacement> {
        self.0.values().flat_map(|draft| &draft.replacements)
    }

    /// The files as they will be.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.0.values().map(|draft| &*draft.new)
    }

    /// Leaves out files that would stay as they are.
    pub(crate) fn finish(self) -> (Vec<Rewrite>, Vec<Replacement>) {
        let (mut rewrites, mut replacements) = (Vec::new(), Vec::new());
        for (path, draft) in self.0.into_iter().filter(|(_, draft)| draft.old != draft.new) {
            rewrites.push(Rewrite { path, old: draft.old.contents(), new: draft.new.contents() });
            replacements.extend(draft.replacements);
        }
        (rewrites, replacements)
    }
}

/// Fails once the call has timed out or been cancelled, or its server is lost.
pub(crate) fn proceed(call: &mut ToolCall<'_, '_>) -> Result<(), Fault> {
    call.attempt.check().map_err(|fault| fault.remark(UNCHANGED))
}

pub(crate) fn refusal(cause: Fault) -> Fault {
    unwritten(cause.context("the server's edit was refused"))
}

pub(crate) fn unwritten(cause: Fault) -> Fault {
    cause.with_kind(ErrorKind::EditFailed).remark(UNCHANGED)
}

/// Makes sure that `old` is the text from which `steps` start.
fn draft(
    call: &ToolCall<'_, '_>,
    path: &Path,
    old: Arc<Text>,
    steps: &[Step],
) -> Result<Draft, String> {
    let was_open = call.server.takes_documents() && !steps.iter().any(|step| step.was_closed);
    let open = call.lsp.documents.get(path).filter(|_| was_open);
    let unchanged = match &open {
        Some(document) => document.text == old,
        None => call.sync.disk.is_unchanged(path, call.sync.started),
    };
    if !unchanged {
        return Err("it changed on disk since the server read it".to_owned());
    }
    if let Some(what) = disputed_line_break(call, &old) {
        return Err(format!("it has {what}, after which this server miscounts lines"));
    }
    // A closed file has no version, whatever number the server puts there.
    if let Some((meant, open)) = steps.first().and_then(|step| step.version).zip(open.as_ref())
        && meant != open.version
    {
        return Err(format!("the edit is for version {meant}, not {}", open.version));
    }
    let mut edits = steps.iter().flat_map(|step| &step.edits);
    if open.is_none() && old.bom && edits.any(|it| it.range.start.line == 0) {
        return Err("it is unclear whether the server counted its byte order mark".to_owned());
    }
    Ok(Draft { new: old.clone(), old, replacements: Vec::new() })
}

/// These servers do not break lines where LSP does, so their edits would land in the wrong place.
fn disputed_line_break(call: &ToolCall<'_, '_>, text: &Text) -> Option<&'static str> {
    let (server, body) = (call.server, text.body());
    if call.server.wraps_tsserver() && body.contains(['\u{2028}', '\u{2029}']) {
        return Some("a Unicode line or paragraph separator");
    }
    let only_lf = ["rust-analyzer", "clangd", "gopls"].iter().any(|name| server.is_named(name));
    let lone_cr = || body.split("\r\n").any(|line| line.contains('\r'));
    (only_lf && lone_cr()).then_some("a carriage return without a line feed")
}
