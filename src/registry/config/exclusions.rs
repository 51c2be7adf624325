//! Lists outside a server's entry that turn it off, or hide its tools.

use std::path::{Path, PathBuf};

use super::error::{ConfigError, Flaw};
use super::tree::Field;
use super::{syntax, text};

#[derive(Default)]
pub(super) struct Exclusions {
    lists: Vec<ServerList>,
    /// Patterns for the names that the application gives to tools, which include their server's.
    pub(super) tools: Vec<String>,
    /// What the application puts before a server's name, in both kinds of list.
    pub(super) qualifier: String,
    /// The flaws of other files, whose lists could not be applied.
    pub(super) warnings: Vec<ConfigError>,
}

struct ServerList {
    names: Vec<String>,
    /// Whether it names the servers that may run, or those that may not.
    allows: bool,
    file: PathBuf,
}

impl Exclusions {
    pub(super) fn exclude(&mut self, names: Vec<String>, file: &Path) {
        self.lists.push(ServerList { names, allows: false, file: file.into() });
    }

    pub(super) fn allow_only(&mut self, names: Vec<String>, file: &Path) {
        self.lists.push(ServerList { names, allows: true, file: file.into() });
    }

    /// The file whose list turns this server off. Case is ignored where that excludes more.
    pub(super) fn excluding(&self, server: &str) -> Option<&Path> {
        let server = format!("{}{server}", self.qualifier);
        let list = self.lists.iter().find(|list| match list.allows {
            true => !list.names.contains(&server),
            false => list.names.iter().any(|name| name.trim().eq_ignore_ascii_case(&server)),
        });
        list.map(|list| &*list.file)
    }

    /// Applies another of the application's files, if it exists. The application goes on without
    /// one that is damaged, so a flaw is only a warning.
    pub(super) fn add_file(
        &mut self,
        file: &Path,
        read: impl FnOnce(&mut Self, &Field<'_>) -> Result<(), Flaw>,
    ) {
        if !file.is_file() {
            return;
        }
        let text = text::read(file).map_err(|error| ConfigError::unreadable(file, error));
        let applied = text.and_then(|text| syntax::parse(file, &text)).and_then(|tree| {
            read(self, &Field::root(&tree)).map_err(|flaw| ConfigError::new(file, None, flaw))
        });
        self.warnings.extend(applied.err());
    }
}
