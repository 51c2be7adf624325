//! A server's final values. They hold secrets, so nothing here is `Debug`.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::filter::Filter;
use super::options::ClientOptions;
use crate::system::Environment;
use crate::{Http, Process, mcp};

#[derive(Clone, PartialEq)]
pub(super) struct Spec {
    pub(super) target: Target,
    pub(super) options: ClientOptions,
    pub(super) filter: Filter,
}

#[derive(Clone, PartialEq)]
pub(super) enum Target {
    Local(Local),
    Remote(Box<Remote>),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) is_sse: bool,
    pub(super) ca_file: Option<PathBuf>,
    /// The files of a client certificate and of its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    pub(super) helper: Option<Local>,
    #[cfg(feature = "oauth")]
    pub(super) oauth: Option<crate::oauth::Settings>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Local {
    pub(super) program: String,
    pub(super) args: Vec<String>,
    pub(super) cwd: Option<PathBuf>,
    /// Whether it gets this process's variables besides `env`.
    pub(super) inherits: bool,
    /// A value of `None` removes an inherited variable.
    pub(super) env: BTreeMap<OsString, Option<OsString>>,
}

impl Spec {
    pub(super) fn builder(&self) -> mcp::Builder {
        let mut builder = match &self.target {
            Target::Local(local) => mcp::Client::builder(local.process()),
            Target::Remote(remote) => mcp::Client::builder(remote.http()),
        };
        let filter = self.filter.clone();
        builder.protocol.file_filter = Some(serde_json::json!(filter));
        self.options.apply(builder).filter_tools(move |tool| filter.allows(tool))
    }
}

impl Remote {
    pub(super) fn http(&self) -> Http {
        let mut http =
            self.headers.iter().fold(Http::new(&self.url), |http, it| http.header(it.0, it.1));
        http.prefers_sse = self.is_sse;
        http.network.ca_files.extend(self.ca_file.clone());
        http.network.identity = self.identity.clone();
        #[cfg(feature = "oauth")]
        if let Some(settings) = &self.oauth {
            http = http.oauth(settings.clone().into_oauth());
        }
        self.helper.iter().fold(http, |http, helper| http.header_helper(helper.process()))
    }
}

impl Local {
    fn process(&self) -> Process {
        let is_given = |name: &OsString| self.env.contains_key(&Environment::key(name));
        let inherited = env::vars_os().filter(|(name, _)| self.inherits && !is_given(name));
        let given = self.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let process =
            Process::new(&self.program).args(&self.args).clean_env().envs(inherited).envs(given);
        if let Some(cwd) = &self.cwd { process.current_dir(cwd) } else { process }
    }
}
