//! Gives a Python server the packages of its project.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::definition::Definition;
use crate::lsp::client::overlay;
use crate::system::Environment;

const VARIABLE: &str = "VIRTUAL_ENV";
const INTERPRETER: &str = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };

/// An activated environment comes first, and an empty variable means none. `PATH` stays as it is,
/// so that the project cannot replace the server's other programs.
pub(super) fn use_environment(
    definition: &mut Definition,
    env: &mut Environment,
    root: &Path,
    repository: &Path,
) {
    if !definition.extensions.values().any(|language| language == "python") {
        return;
    }
    let named = env.get(VARIABLE).map(PathBuf::from);
    let environment = named.or_else(|| nearest(root, repository));
    let Some(environment) = environment.filter(|it| it.is_absolute()) else { return };
    if let Some(interpreter) = environment.join(INTERPRETER).to_str() {
        let mut settings = json!({ "python": { "pythonPath": interpreter } });
        overlay(&mut settings, definition.settings.clone().into());
        definition.settings = settings.as_object().cloned().unwrap_or_default();
    }
    env.insert(VARIABLE.into(), environment.into());
}

fn nearest(root: &Path, repository: &Path) -> Option<PathBuf> {
    let directories = root.ancestors().take_while(|above| above.starts_with(repository));
    let mut usual = directories.flat_map(|at| [".venv", "venv"].map(|name| at.join(name)));
    usual.find(|it| it.join("pyvenv.cfg").is_file() && it.join(INTERPRETER).exists())
}
