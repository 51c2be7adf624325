//! The keys of a server at a URL.

use std::collections::BTreeMap;

use super::entry::Entry;
use super::error::Flaw;
use super::spec::{Local, Remote, Target};
use super::summary::Summary;
use super::tree::Field;
use crate::Http;

impl Entry<'_> {
    pub(super) fn remote(
        &self,
        field: &Field<'_>,
        is_sse: bool,
        summary: &mut Summary,
    ) -> Result<Target, Flaw> {
        let url = self.expand(field)?;
        let scheme = url.value.trim().split_once("://").map(|it| it.0.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(field.flaw("must begin with http:// or https://"));
        }
        Http::new(&url.value).check().map_err(|fault| field.flaw(fault.to_string()))?;
        summary.show_url(&url);

        // By lower-case name, so that a later key replaces a header rather than repeats it.
        let mut headers = BTreeMap::new();
        let mut set = |name: &str, field: &Field<'_>, value: &str| {
            if name.is_empty() || !name.bytes().all(is_token) {
                return Err(field.flaw("is not a header's name"));
            } else if value.trim().contains(|it: char| it.is_control() && it != '\t') {
                return Err(field.flaw("holds a line break or a control character"));
            }
            let alone = Http::new(&url.value).header(name, value);
            alone.check().map_err(|fault| field.flaw(fault.to_string()))?;
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
            Ok(())
        };
        for key in ["headers", "http_headers"] {
            for (name, field) in self.transport.members_of(key)? {
                set(name, &field, &self.expand_setting(&field)?.value)?;
            }
        }
        for (name, field) in self.keys.members_of("env_http_headers")? {
            field.text()?;
            match self.value_named_by(&field) {
                Ok(value) => set(name, &field, value)?,
                Err(what) => self.warn(field.flaw(format!("{what}, so the header is left out"))),
            }
        }
        if let Some(field) = self.keys.get("bearer_token_env_var")? {
            let token = self.value_named_by(&field).map_err(|what| field.flaw(what))?;
            set("Authorization", &field, &format!("Bearer {token}"))?;
        }
        summary.show_headers(headers.keys());
        let mut remote = Remote { url: url.value, headers, is_sse, ..Remote::default() };
        self.read_certificates(&mut remote)?;
        remote.helper = self.header_helper(&remote.url)?;
        #[cfg(feature = "oauth")]
        {
            remote.oauth = self.oauth(&remote)?;
        }
        Ok(Target::Remote(remote.into()))
    }

    fn read_certificates(&self, remote: &mut Remote) -> Result<(), Flaw> {
        let Some(own) = self.keys.get("steadfast")? else { return Ok(()) };
        let file = |key| own.read(key, |field| Ok(self.in_workspace(&self.path(field)?)));
        remote.ca_file = file("ca_file")?;
        remote.identity = match (file("client_cert")?, file("client_key")?) {
            (Some(chain), key) => Some((chain.clone(), key.unwrap_or(chain))),
            (None, Some(_)) => return Err(own.flaw("has a `client_key`, and no `client_cert`")),
            (None, None) => None,
        };
        remote.http().check().map_err(|fault| own.flaw(fault.to_string()))
    }

    /// The shell expands its variables, so that no value becomes a part of the command.
    fn header_helper(&self, url: &str) -> Result<Option<Local>, Flaw> {
        let line = self.keys.first_of(&["headersHelper", "http_headers_helper"])?;
        let Some(line) = line.as_ref().map(Field::text).transpose()?.filter(|it| !it.is_empty())
        else {
            return Ok(None);
        };
        let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
        let told =
            [("CLAUDE_CODE_MCP_SERVER_NAME", self.name), ("CLAUDE_CODE_MCP_SERVER_URL", url)];
        let mut env = told.map(|(name, value)| (name.into(), Some(value.into()))).into();
        let inherits = self.add_inherited(&mut env);
        let cwd = self.context.is_project.then(|| self.context.workspace.clone());
        Ok(Some(Local {
            program: program.into(),
            args: vec![flag.into(), line.into()],
            cwd,
            inherits,
            env,
        }))
    }
}

/// Whether HTTP allows it in a header's name.
fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
}
