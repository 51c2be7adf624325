//! Other applications' lists of servers.
//!
//! ```text
//! reader       from text to servers, through all of these:
//! text         bounded reading of files
//! syntax       JSONC and TOML into one tree
//! tree         typed access to it, with the key's path in every flaw
//! context      the workspace that the file belongs to, and the environment
//! application  whose file it is
//! section      where its servers are
//! exclusions   what is turned off outside a server's entry, as claude and gemini find it
//! entry        one server's keys, with variables and env_file to expand them
//! server       reads an entry, through local and inherited or remote and oauth, timeouts, filter and options
//! spec         the values that result, and the client for them
//! summary      what may be printed of them
//! ```
//!
//! No error quotes a value, since any of them may be a secret.

mod application;
mod claude;
mod context;
mod entry;
mod env_file;
mod error;
mod exclusions;
mod filter;
mod gemini;
mod inherited;
mod local;
#[cfg(feature = "oauth")]
mod oauth;
mod options;
mod reader;
mod remote;
mod section;
mod server;
mod spec;
mod summary;
mod syntax;
mod text;
mod timeouts;
mod tree;
mod variables;

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::mcp;
use entry::Entry;
use error::Flaw;
use spec::{Spec, Target};
use summary::Summary;

pub use error::ConfigError;
#[cfg(all(unix, feature = "daemon"))]
pub(crate) use filter::Filter;
pub use reader::ConfigReader;

/// The servers in a file of Claude Code, Claude Desktop, Cline, Codex, Cursor, Gemini CLI, Kiro,
/// opencode, Roo Code, VS Code, Windsurf or Zed.
///
/// [`ConfigReader`] takes text in place of a file, and values for inputs.
///
/// ```
/// use steadfast::registry::Config;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join(".mcp.json");
/// std::fs::write(&path, r#"{ "mcpServers": {
///     "git": { "command": "mcp-server-git" },
///     "db": { "command": "db-server", "args": "--fast" }
/// } }"#)?;
/// let config = Config::read(&path)?;
/// let git = config.servers()[0].builder()?.build();
/// assert_eq!(git.name(), "git");
/// // A flaw affects its own server alone.
/// assert_eq!(config.servers()[1].error().and_then(|error| error.key()), Some("args"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    servers: Vec<ServerConfig>,
}

impl Config {
    /// Reads this file, those that it names, and those in which its application turns servers off.
    /// It starts nothing.
    ///
    /// Only a flaw of the whole file is an error here. See [`ServerConfig::error`] for the rest.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        ConfigReader::new().read(path)
    }

    /// Like [`read`](Self::read), but the file's variables and the home come from `variables` alone.
    pub fn read_with_env(
        path: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, ConfigError> {
        ConfigReader::new().env(variables).read(path)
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

/// Reads JSON or TOML as if it were a file in the current directory. Where applications share a
/// layout, only a path tells them apart: give one to [`ConfigReader::parse`].
///
/// ```
/// let config: steadfast::registry::Config = "[mcp_servers.git]\ncommand = 'mcp-server-git'".parse()?;
/// assert_eq!(config.servers()[0].name(), "git");
/// # Ok::<(), steadfast::registry::ConfigError>(())
/// ```
impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        ConfigReader::new().parse(text, "the config")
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
    warnings: Vec<ConfigError>,
    shown: Map<String, Value>,
}

impl ServerConfig {
    fn new(file: &Path, entry: &Entry<'_>) -> Self {
        let name = entry.name;
        let why_disabled = match entry.why_disabled() {
            Ok(why) => why,
            Err(flaw) => return Self::unusable(file, name, flaw),
        };
        let mut summary = Summary::new(entry);
        // The summary has expanded keys that this server may not use.
        entry.warnings.take();
        let read = entry.read(&mut summary);
        let (own, enabled) = (entry.warnings.take(), why_disabled.is_none());
        let locate = |flaw| ConfigError::new(file, Some(name), flaw);
        let spec = match why_disabled {
            Some(why) => Err(why),
            None => read.map_err(|flaw| flaw.explained_by(&own)),
        };
        let warnings = match spec {
            Ok(_) => own.into_iter().map(locate).chain(entry.exclusions.warnings.clone()).collect(),
            Err(_) => Vec::new(),
        };
        Self {
            name: name.into(),
            enabled,
            spec: spec.map_err(locate),
            warnings,
            shown: summary.shown,
        }
    }

    fn unusable(file: &Path, name: &str, flaw: Flaw) -> Self {
        let spec = Err(ConfigError::new(file, Some(name), flaw));
        Self { name: name.into(), enabled: true, spec, warnings: Vec::new(), shown: Map::new() }
    }

    /// Its key in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is turned on, both in its entry and in its application's lists.
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Why its entry cannot be used. A disabled server has no error.
    pub fn error(&self) -> Option<&ConfigError> {
        self.spec.as_ref().err().filter(|_| self.enabled)
    }

    /// What its application tolerates in a usable server, such as each variable that is not set.
    /// [`builder`](Self::builder) also gives these to the `log` crate.
    pub fn warnings(&self) -> &[ConfigError] {
        &self.warnings
    }

    /// A builder with the file's settings and tool filters, unless it is disabled or has an error.
    pub fn builder(&self) -> Result<mcp::Builder, ConfigError> {
        self.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(self.spec.as_ref().map_err(Clone::clone)?.builder().name(&self.name))
    }

    /// Its transport, if it is at a URL, as for a login.
    pub fn http(&self) -> Result<Option<crate::Http>, ConfigError> {
        Ok(match &self.spec.as_ref().map_err(Clone::clone)?.target {
            Target::Remote(remote) => Some(remote.http()),
            Target::Local(_) => None,
        })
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(flatten)]
    shown: &'a Map<String, Value>,
}

impl Serialize for ServerConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let error = self.error().map(ConfigError::to_string);
        let warnings = self.warnings.iter().map(ConfigError::to_string).collect();
        Printable { name: &self.name, enabled: self.enabled, error, warnings, shown: &self.shown }
            .serialize(serializer)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = serde_json::to_string(self).map_err(|_| fmt::Error)?;
        write!(f, "ServerConfig {printable}")
    }
}
