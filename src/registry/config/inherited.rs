//! The variables that an application gives a server besides those in its entry.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::application::Application;
use super::entry::Entry;
use crate::error::secrets::holds_a_credential;
use crate::system::Environment;

/// All that the TypeScript SDK passes on, and so Cline and Roo. Few programs start on Windows
/// without its system variables.
const BASICS: &str = match cfg!(windows) {
    false => "HOME LOGNAME PATH SHELL TERM USER",
    true => {
        "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROCESSOR_ARCHITECTURE \
         PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE"
    }
};
/// What Codex passes on besides.
const CODEX: &str = match cfg!(windows) {
    false => "LANG LC_ALL TMPDIR TZ __CF_USER_TEXT_ENCODING",
    true => "PROGRAMDATA PROGRAMFILES(X86) PROGRAMW6432 SHELL TMP TMPDIR USERDOMAIN WINDIR",
};
/// Codex passes these on as absolute paths, since a server may run in another directory.
const CA_FILES: &str = "CODEX_CA_CERTIFICATE SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO PIP_CERT BUNDLE_SSL_CA_CERT \
    npm_config_cafile NPM_CONFIG_CAFILE";
/// Gemini CLI withholds a variable whose name has one of these words, or is one of these names.
const GEMINI_WORDS: &str = "TOKEN SECRET PASSWORD PASSWD KEY AUTH CREDENTIAL CREDS PRIVATE CERT";
const GEMINI_NAMES: &str = "CLIENT_ID DB_URI CONNECTION_STRING AWS_DEFAULT_REGION AZURE_CLIENT_ID \
    AZURE_TENANT_ID SLACK_WEBHOOK_URL TWILIO_ACCOUNT_SID DATABASE_URL GOOGLE_CLOUD_PROJECT \
    GOOGLE_CLOUD_ACCOUNT FIREBASE_PROJECT_ID";

impl Entry<'_> {
    /// Adds them to `env`, where the entry has not set or removed them. Returns whether the server
    /// gets all of this process's variables as well.
    pub(super) fn add_inherited(&self, env: &mut BTreeMap<OsString, Option<OsString>>) -> bool {
        let mut add = |name: &str, value| _ = env.entry(Environment::key(name)).or_insert(value);
        match self.application() {
            Application::Cline | Application::Roo => {
                BASICS.split(' ').for_each(|name| add(name, self.inherited(name)));
                false
            }
            Application::Codex => {
                for name in BASICS.split(' ').chain(CODEX.split(' ')) {
                    add(name, self.inherited(name));
                }
                for name in CA_FILES.split(' ') {
                    let file = self.inherited(name).and_then(|it| std::path::absolute(it).ok());
                    add(name, file.map(Into::into));
                }
                false
            }
            Application::Gemini => {
                for (name, value) in self.context.env.iter() {
                    let name = name.to_string_lossy();
                    if !gemini_withholds(&name.to_uppercase(), &value.to_string_lossy()) {
                        add(&name, Some(value.clone()));
                    }
                }
                false
            }
            Application::ClaudeCode => {
                add("CLAUDE_PROJECT_DIR", Some(self.context.workspace.clone().into()));
                if let Some(plugin) = &self.context.plugin {
                    add("CLAUDE_PLUGIN_ROOT", Some(plugin.into()));
                }
                true
            }
            _ => true,
        }
    }

    pub(super) fn inherited(&self, name: &str) -> Option<OsString> {
        self.context.env.get(name).cloned()
    }
}

fn gemini_withholds(name: &str, value: &str) -> bool {
    let has_secret_name = GEMINI_WORDS.split(' ').any(|word| name.contains(word))
        || GEMINI_NAMES.split(' ').any(|it| it == name);
    // Git refuses to run if one of the numbered `GIT_CONFIG_KEY_0` and so on is missing.
    let is_secret =
        holds_a_credential(value) || (has_secret_name && !name.starts_with("GIT_CONFIG_"));
    is_secret && !name.starts_with("GEMINI_CLI_")
}
