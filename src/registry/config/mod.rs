//! Other applications' lists of servers.
//!
//! ```text
//! text       bounded reading of files
//! syntax     JSONC and TOML into one tree
//! tree       typed access to it, with the key's path in every flaw
//! format     which application wrote the file, and where its servers are
//! context    the workspace that the file belongs to, and the environment
//! entry      one server's keys, with variables and env_file to expand them
//! server     reads an entry, through local or remote, and timeouts, filter and options
//! spec       the values that result, and the client for them
//! summary    what may be printed of them, with the help of secrets and mask
//! ```
//!
//! No error quotes a value, since any of them may be a secret.

mod context;
mod entry;
mod env_file;
mod error;
mod filter;
mod format;
mod local;
mod mask;
mod options;
mod remote;
mod server;
mod spec;
mod summary;
mod syntax;
mod text;
mod timeouts;
mod tree;
mod variables;

use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::mcp;
use context::FileContext;
use entry::Entry;
use error::Flaw;
use spec::Spec;
use summary::Summary;
use tree::Field;

pub use error::ConfigError;

/// A listing starts all servers at once, each with a thread and a process.
const MAX_SERVERS: usize = 1000;

/// The servers in a file of Claude Desktop, Claude Code, Cursor, VS Code, Codex or opencode.
///
/// ```
/// use steadfast::registry::Config;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join(".mcp.json");
/// std::fs::write(&path, r#"{ "mcpServers": {
///     "git": { "command": "mcp-server-git" },
///     "db": { "command": "db-server", "timeout": 60 }
/// } }"#)?;
/// let config = Config::read(&path)?;
/// let git = config.servers()[0].builder()?.build();
/// assert_eq!(git.name(), "git");
/// // A flaw affects its own server alone.
/// assert_eq!(config.servers()[1].error().and_then(|error| error.key()), Some("timeout"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    servers: Vec<ServerConfig>,
}

impl Config {
    /// Reads this file, and those that it names. It starts nothing.
    ///
    /// Only a flaw of the whole file is an error here. See [`ServerConfig::error`] for the rest.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read_with_env(path, env::vars_os())
    }

    /// Like [`read`](Self::read), but the file's variables and the home come from `variables` alone.
    pub fn read_with_env(
        path: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let env = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let of_file = |flaw| ConfigError::new(path, None, flaw);
        let unreadable = |error| ConfigError::unreadable(path, error);
        let tree = syntax::parse(path, &text::read(path).map_err(unreadable)?)?;
        let context = FileContext::of(path, env).map_err(unreadable)?;
        let root = Field::root(&tree);

        let mut servers: Vec<ServerConfig> = Vec::new();
        for section in format::sections(path, &root).map_err(of_file)? {
            for (name, node) in section.servers() {
                if let Some(earlier) = servers.iter_mut().find(|server| server.name == name) {
                    let flaw = Flaw::new("two servers have this name");
                    *earlier = ServerConfig::unusable(path, name, flaw);
                } else if servers.len() == MAX_SERVERS {
                    return Err(of_file(Flaw::new(format!("has over {MAX_SERVERS} servers"))));
                } else {
                    let entry = Entry {
                        name,
                        keys: Field::root(node),
                        section: &section,
                        context: &context,
                    };
                    servers.push(ServerConfig::new(path, name, &entry));
                }
            }
        }
        Ok(Self { servers })
    }

    /// All servers in the file's order, including the disabled and the misconfigured.
    pub fn servers(&self) -> &[ServerConfig] {
        &self.servers
    }

    /// The server of this name.
    pub fn server(&self, name: &str) -> Option<&ServerConfig> {
        self.servers.iter().find(|server| server.name == name)
    }
}

/// One server of a [`Config`].
///
/// It serializes as `steadfast servers --json` prints it. Neither that nor `Debug` has the values
/// of its environment or headers, and both mask what looks like a secret in arguments and URLs.
#[derive(Clone)]
pub struct ServerConfig {
    name: String,
    enabled: bool,
    spec: Result<Spec, ConfigError>,
    shown: Map<String, Value>,
}

impl ServerConfig {
    fn new(file: &Path, name: &str, entry: &Entry<'_>) -> Self {
        let enabled = match entry.is_enabled() {
            Ok(enabled) => enabled,
            Err(flaw) => return Self::unusable(file, name, flaw),
        };
        let mut summary = Summary::new(entry);
        let read = entry.read(&mut summary);
        let spec = if enabled { read } else { Err(Flaw::new("it is disabled")) };
        let spec = spec.map_err(|flaw| ConfigError::new(file, Some(name), flaw));
        Self { name: name.into(), enabled, spec, shown: summary.shown }
    }

    fn unusable(file: &Path, name: &str, flaw: Flaw) -> Self {
        let spec = Err(ConfigError::new(file, Some(name), flaw));
        Self { name: name.into(), enabled: true, spec, shown: Map::new() }
    }

    /// Its key in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the file leaves it turned on.
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Why its entry cannot be used. A disabled server has no error.
    pub fn error(&self) -> Option<&ConfigError> {
        self.spec.as_ref().err().filter(|_| self.enabled)
    }

    /// A builder with the file's settings and tool filters, unless it is disabled or has an error.
    pub fn builder(&self) -> Result<mcp::Builder, ConfigError> {
        Ok(self.spec.as_ref().map_err(Clone::clone)?.builder().name(&self.name))
    }

    /// Whether both are usable, and a client of one would do for the other.
    pub(super) fn runs_like(&self, other: &Self) -> bool {
        matches!((&self.spec, &other.spec), (Ok(own), Ok(other)) if own == other)
    }
}

#[derive(Serialize)]
struct Printable<'a> {
    name: &'a str,
    enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    shown: &'a Map<String, Value>,
}

impl Serialize for ServerConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let error = self.error().map(ConfigError::to_string);
        Printable { name: &self.name, enabled: self.enabled, error, shown: &self.shown }
            .serialize(serializer)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        write!(f, "ServerConfig {printable}")
    }
}
