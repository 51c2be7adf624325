//! A [`Process`], put into the words of `process/start`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::rpc::{PROCESS_ID, RpcFailure};
use crate::error::{ErrorKind, RpcError};
use crate::transport::{Fault, Process};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub(super) struct Launch<'a> {
    server: &'a Process,
    argv: Vec<&'a str>,
    env: BTreeMap<&'a str, &'a str>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(server: &'a Process) -> Result<Self, Fault> {
        server.check_variables()?;
        let mut argv = vec![text(&server.program, "the command")?];
        for arg in &server.args {
            argv.push(text(arg, &format!("argument {}", argv.len()))?);
        }
        let mut env = BTreeMap::new();
        for (name, value) in &server.env {
            let what = format!("the variable {name:?}");
            env.insert(text(name, &what)?, text(value, &what)?);
        }
        Ok(Self { server, argv, env })
    }

    /// The server's directory as a URI. `info` is the executor's answer to `initialize`.
    pub(super) fn directory(&self, info: &Value) -> Result<String, Fault> {
        let chosen = self.server.current_dir.as_deref();
        // To Windows `/srv` is not absolute, as it lacks a drive.
        if let Some(absolute) = chosen.filter(|path| path.has_root()) {
            return Ok(uri(absolute));
        }
        let base = match info["environmentInfo"]["cwd"].as_str() {
            Some(executors) => executors.to_owned(),
            // Our directory may not exist on the executor's machine. That fails with a clear error,
            // whereas a guess such as `/` would run the server in the wrong place.
            None => uri(&std::env::current_dir().map_err(|error| {
                Fault::new(ErrorKind::StartFailed, format!("no working directory: {error}"))
            })?),
        };
        Ok(match chosen {
            Some(relative) => {
                format!("{}/{}", base.strip_suffix('/').unwrap_or(&base), escape(relative))
            }
            None => base,
        })
    }

    pub(super) fn params(&self, directory: &str) -> Value {
        let needs_path = !self.argv[0].contains('/');
        let (inherit, only): (_, &[&str]) = match (self.server.inherit_env, needs_path) {
            (true, _) => ("core", &[]),
            (false, true) => ("core", &["PATH"]),
            (false, false) => ("none", &[]),
        };
        json!({
            "processId": PROCESS_ID,
            "argv": self.argv,
            "cwd": directory,
            "env": self.env,
            "envPolicy": {
                "inherit": inherit,
                "includeOnly": only,
                "ignoreDefaultExcludes": false,
                "exclude": [],
                "set": {},
            },
            "tty": false,
            "pipeStdin": true,
            "arg0": null,
        })
    }

    /// The executor does not say whether it missed the program or the directory, so name both.
    pub(super) fn refusal(&self, directory: &str, failed: &RpcFailure) -> Fault {
        let message = format!("cannot run {:?} in {directory}: {failed}", self.argv[0]);
        let fault = Fault::new(failed.start_kind(), message);
        match failed {
            RpcFailure::Refused(error)
                if error["code"] != RpcError::INTERNAL_ERROR
                    || error["data"]["kind"] == "spawnNotFound" =>
            {
                fault.permanent()
            }
            _ => fault,
        }
    }
}

/// The error leaves the text out, since it may be a secret.
fn text<'a>(text: &'a OsStr, what: &str) -> Result<&'a str, Fault> {
    text.to_str().ok_or_else(|| {
        let message = format!("{what} is not UTF-8, which an executor needs");
        Fault::new(ErrorKind::StartFailed, message).permanent()
    })
}

fn uri(absolute: &Path) -> String {
    let path = escape(absolute);
    // A drive is the first segment.
    format!("file://{}{path}", if path.starts_with('/') { "" } else { "/" })
}

fn escape(path: &Path) -> String {
    let escaped = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED).to_string();
    if cfg!(windows) { escaped.replace("%5C", "/").replace("%3A", ":") } else { escaped }
}
