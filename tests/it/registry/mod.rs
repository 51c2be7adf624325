//! The registry, and the config files that fill it.

mod claude;
mod editors;
mod flaws;
mod formats;
mod fuzz;
mod gemini;
mod running;
mod sources;
mod unset;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use steadfast::registry::{Config, ConfigError, ConfigReader};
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

    /// A reader whose home is the folder `home`, and whose open project is the folder `app`.
    fn reader(&self, variables: &[(&str, &str)]) -> ConfigReader {
        let (home, app) = (self.path("home"), self.path("app"));
        fs::create_dir_all(&app).unwrap();
        let home = [("HOME", home.to_str().unwrap())];
        ConfigReader::new().env([&home, variables].concat()).project(app)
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

/// The fault server's entry, with more keys.
fn server(mut keys: Value) -> Value {
    keys["command"] = json!(Rig::new(&[]).program());
    keys
}

/// A file with one server, named `a`.
fn only(entry: Value) -> Value {
    json!({ "mcpServers": { "a": entry } })
}

fn shown(config: &Config, name: &str) -> Value {
    json!(config.server(name).unwrap())
}

fn enabled(config: &Config) -> Vec<&str> {
    config.servers().iter().filter(|it| it.is_enabled()).map(|it| it.name()).collect()
}

fn hidden<'a>(config: &Config, name: &str, tools: &[&'a str]) -> Vec<&'a str> {
    let client = config.server(name).unwrap().builder().unwrap().build();
    tools.iter().copied().filter(|tool| client.hides_tool(tool)).collect()
}

/// Each without the file and the server.
fn warnings(config: &Config, name: &str) -> Vec<String> {
    let all = config.server(name).unwrap().warnings().iter().map(ConfigError::to_string);
    all.map(|it| it.rsplit(&format!("server {name:?}: ")).next().unwrap().to_owned()).collect()
}
