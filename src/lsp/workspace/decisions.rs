//! The user's answers to "may this server be installed?".
//!
//! Each has a file of its own, so that two processes can save at once and neither answer is lost.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::files::{read_text, stage};
use super::os;

/// The user's answer to "may this server be installed?".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Whoever asked may run the install hint.
    Allowed,
    /// It is not to be installed, and the user is not to be asked again.
    Declined,
}

/// A stored format. Readers ignore members that they do not know.
#[derive(Deserialize, Serialize)]
struct Saved {
    version: u32,
    decision: Decision,
}

const VERSION: u32 = 1;
const FOLDER: &str = "lsp-decisions";

fn file(state: &Path, id: &str) -> PathBuf {
    state.join(FOLDER).join(format!("{id}.json"))
}

pub(crate) fn save(state: &Path, id: &str, decision: Decision) -> io::Result<()> {
    os::create_private_directory(&state.join(FOLDER))?;
    let json = serde_json::to_string(&Saved { version: VERSION, decision })? + "\n";
    let file = file(state, id);
    Ok(stage(&file, json.as_bytes(), |_| Ok(()))?.persist(&file)?)
}

/// A file that cannot be understood counts as no answer, so the user is asked again.
pub(crate) fn load(state: Option<&Path>, id: &str) -> Option<Decision> {
    let saved: Saved = serde_json::from_str(read_text(&file(state?, id)).ok()?.body()).ok()?;
    (saved.version == VERSION).then_some(saved.decision)
}

/// What to do about a server that is not installed.
pub(crate) fn advice(state: Option<&Path>, definition: &Definition) -> String {
    let id = &definition.id;
    let missing =
        format!("{id} is not installed: {} was not found", definition.program().display());
    let Some(hint) = &definition.install_hint else { return missing };
    match load(state, id) {
        None => format!(
            "{missing}. To install it: {hint}. An agent should ask the user first, and save the \
             answer with install_decision for server_id {id}"
        ),
        Some(Decision::Allowed) => {
            format!("{missing}. The user has allowed installing it. To do so: {hint}")
        }
        Some(Decision::Declined) => {
            format!("{missing}. The user has declined to install it, so do not ask again")
        }
    }
}
