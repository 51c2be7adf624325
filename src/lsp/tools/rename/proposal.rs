//! The edit that a server proposes for a rename, put together from one answer or several.

use gen_lsp_types as lsp;
use serde_json::Value;

use crate::lsp::client::uri;
use crate::lsp::edit::{Plan, Step, refusal, steps};
use crate::lsp::workspace::{Location, Role, ToolCall};
use crate::lsp::{invalid, not_ready, undecodable};
use crate::protocol::Fault;

const RENAME: &str = "textDocument/rename";

/// Each of its parts is one workspace edit.
#[derive(Default)]
pub(super) struct Proposal(Vec<Vec<Step>>);

impl Proposal {
    pub(super) fn ask(
        call: &mut ToolCall<'_, '_>,
        place: &Value,
        new_name: &str,
    ) -> Result<Self, Fault> {
        let mut params = place.clone();
        params["newName"] = new_name.into();
        let reports = &call.server.reports;
        let reloads = reports.lock().reloads;
        reports.lock().offered_edits = Some(Vec::new());
        let answer = call.request(Role::Write, RENAME, &params);
        let offered = reports.lock().offered_edits.take();
        let answer: Option<lsp::WorkspaceEdit> =
            serde_json::from_value(answer?).map_err(|error| undecodable(RENAME, error))?;
        if reports.lock().reloads != reloads {
            return Err(not_ready("the server reloaded the workspace; no file was changed"));
        }
        let parts = offered.into_iter().flatten().chain(answer).map(steps);
        let mut parts: Vec<_> =
            parts.collect::<Result<_, _>>().map_err(|why| refusal(invalid(why)))?;
        for step in parts.iter_mut().flatten() {
            let file = uri::to_nearby_path(&step.uri, &call.launch.root);
            step.was_closed = file.is_some_and(|it| call.lsp.documents.get(&it).is_none());
        }
        Ok(Self(parts))
    }

    /// Replaces what stands at these sorted places.
    pub(super) fn replacing(
        call: &mut ToolCall<'_, '_>,
        places: &[Location],
        new_text: &str,
    ) -> Result<Self, Fault> {
        let (encoding, mut steps) = (call.server.encoding(), Vec::new());
        for places in places.chunk_by(|a, b| a.file_path == b.file_path) {
            let file = &places[0].file_path;
            let Some(text) = call.text(file) else { continue };
            let edits = places.iter().filter_map(|it| it.span(&text)).map(|span| {
                let [start, end] = [span.start, span.end].map(|at| text.position(at, encoding));
                lsp::TextEdit { range: lsp::Range { start, end }, new_text: new_text.to_owned() }
            });
            steps.push(Step::new(uri::document(file)?.uri, edits.collect()));
        }
        Ok(Self(vec![steps]))
    }

    pub(super) fn edits(&mut self) -> impl Iterator<Item = &mut lsp::TextEdit> {
        self.0.iter_mut().flatten().flat_map(|step| &mut step.edits)
    }

    /// Adds the edits that this one lacks. `settle` may give the text for a range that the two edit
    /// differently. Other conflicts are refused when it is planned.
    pub(super) fn join(&mut self, other: Self, settle: impl Fn(&str, &str) -> Option<String>) {
        for step in other.0.into_iter().flatten() {
            let (file, mut is_known) = (uri::to_path(&step.uri), false);
            for known in self.0.iter_mut().flatten().filter(|it| uri::to_path(&it.uri) == file) {
                is_known = true;
                for edit in &step.edits {
                    match known.edits.iter_mut().find(|it| it.range == edit.range) {
                        Some(same) if same == edit => {}
                        Some(rival) => match settle(&rival.new_text, &edit.new_text) {
                            Some(text) => rival.new_text = text,
                            None => known.edits.push(edit.clone()),
                        },
                        None => known.edits.push(edit.clone()),
                    }
                }
            }
            self.0.extend((!is_known).then(|| vec![step]));
        }
    }

    pub(super) fn places(&self, call: &mut ToolCall<'_, '_>) -> Vec<Location> {
        let edits = self
            .0
            .iter()
            .flatten()
            .flat_map(|step| step.edits.iter().map(|it| (step.uri.to_string(), it.range)));
        edits.filter_map(|(uri, range)| call.locate(&uri, range)).collect()
    }

    pub(super) fn plan(&self, call: &mut ToolCall<'_, '_>) -> Result<Plan, Fault> {
        let mut plan = Plan::default();
        self.0.iter().try_for_each(|steps| plan.add(call, steps.clone()))?;
        Ok(plan)
    }
}
