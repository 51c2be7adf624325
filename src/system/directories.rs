//! Where this program keeps a user's files.

use std::path::{Path, PathBuf};

use super::Environment;

/// The default of a base directory: a variable, and a path below the directory that it names.
type Base = (&'static str, &'static str);

const CONFIG: Base = if cfg!(windows) { ("APPDATA", "") } else { ("HOME", ".config") };
const STATE: Base = if cfg!(windows) { ("LOCALAPPDATA", "") } else { ("HOME", ".local/state") };

impl Environment {
    /// A variable that holds a path. An empty one counts as not set.
    pub(crate) fn path(&self, name: &str) -> Option<&Path> {
        self.get(name).filter(|value| !value.is_empty()).map(Path::new)
    }

    pub(crate) fn config_directory(&self) -> Option<PathBuf> {
        self.own_directory("XDG_CONFIG_HOME", CONFIG)
    }

    /// A relative `STEADFAST_DIR` starts from `current`.
    pub(crate) fn state_directory(&self, current: &Path) -> Option<PathBuf> {
        let named = self.path("STEADFAST_DIR").map(|path| current.join(path));
        named.or_else(|| self.own_directory("XDG_STATE_HOME", STATE))
    }

    /// A relative base directory is ignored, since it would point into the current project.
    fn own_directory(&self, variable: &str, (base, below): Base) -> Option<PathBuf> {
        let absolute = |name| self.path(name).filter(|path| path.is_absolute());
        let default = || Some(absolute(base)?.join(below));
        Some(absolute(variable).map(Path::to_owned).or_else(default)?.join("steadfast"))
    }
}
