//! The registry, and the config files that fill it.

mod flaws;
mod formats;
mod running;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use steadfast::registry::{Config, ConfigError};
use tempfile::TempDir;

use crate::support::Rig;

/// The value of `TOKEN`, which nothing may print.
const SECRET: &str = "hunter2-hunter2";

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: impl ToString) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text.to_string()).unwrap();
        path
    }

    fn read(&self, name: &str, text: impl ToString) -> Result<Config, ConfigError> {
        let env = [
            ("HOME", "/home/ada"),
            ("PATH", "/usr/bin:/bin"),
            ("PORT", "8123"),
            ("TOKEN", SECRET),
            ("PLAIN", SECRET),
            ("TRICKY", "$(id) \"${PORT}\" {env:PORT}"),
        ];
        Config::read_with_env(self.write(name, text), env)
    }
}

/// The entry of a rig's server, with more keys.
pub fn entry(rig: &Rig, mut keys: Value) -> Value {
    keys["command"] = json!(rig.program());
    keys["args"] = json!(rig.args());
    keys
}

/// What the fault server finds when it is started as `name`.
fn surroundings(config: &Config, name: &str) -> Value {
    let client = config.server(name).unwrap().builder().unwrap().build();
    client.call_tool("env", ()).unwrap().structured().unwrap()
}
