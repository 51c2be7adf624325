//! Makes the call of one line, through the journal and on the first server if that was asked for.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use steadfast::journal::{Journal, KeyState};
use steadfast::{CallOptions, Error, ServerGuard, mcp};

use super::line::{self, Call};
use crate::server::Runner;

pub struct Caller<'a> {
    pub runner: &'a Runner,
    pub journal: Option<&'a Journal>,
    /// By the server's name, with `--same-server`.
    pub guards: Option<Mutex<HashMap<String, ServerGuard>>>,
}

impl Caller<'_> {
    /// The key of a line, if there is a journal.
    pub fn key(&self, id: &RawValue, key: Option<&RawValue>) -> Result<Option<String>, String> {
        match (self.journal, key) {
            (None, Some(_)) => Err("`key` needs --journal".into()),
            (journal, key) => journal.map(|_| line::key(key.unwrap_or(id))).transpose(),
        }
    }

    /// The outer error is what is wrong with the line.
    pub fn call(
        &self,
        id: &RawValue,
        call: Call<'_>,
        key: Option<&str>,
    ) -> Result<Result<Box<RawValue>, Error>, String> {
        let (client, tool) = self.runner.route(&call.tool)?;
        Ok(self.runner.call(|options| {
            let options = call
                .timeout
                .into_iter()
                .fold(self.runner.with_line_id(options, id), CallOptions::timeout);
            let options =
                call.meta.into_iter().fold(options, |options, it| options.meta(it.0, it.1));
            let options = self.bind(&client, options)?;
            match self.journal.zip(key) {
                Some((journal, key)) => {
                    journal.call_tool_raw(&client, key, tool, call.arguments, &options)
                }
                None => client.call_tool_raw(tool, call.arguments, &options),
            }
        }))
    }

    /// What an earlier run has left of a key. One that cannot be read is unknown.
    pub fn state(&self, key: &str) -> Option<KeyState> {
        self.journal?.entry(key).map_or(Some(KeyState::Unknown), |entry| Some(entry?.state))
    }

    fn bind(&self, client: &mcp::Client, options: CallOptions) -> Result<CallOptions, Error> {
        let Some(guards) = &self.guards else { return Ok(options) };
        if let Some(guard) = guards.lock().get(client.name()) {
            return Ok(options.same_server(guard));
        }
        let guard = client.same_server_with(&options)?;
        Ok(options.same_server(guards.lock().entry(client.name().to_owned()).or_insert(guard)))
    }
}
