//! One supervised client for each workspace root and server definition.

use std::ffi::OsString;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::call::ToolCall;
use super::context::{Context, Launch};
use super::definition::Definition;
use super::files::read_text;
use super::pooled::PooledServer;
use crate::lsp::client::{Scope, Text};
use crate::lsp::refused;
use crate::protocol::Fault;
use crate::sync::threads;
use crate::{CallOptions, Error, ErrorKind, Request, State};

/// Beyond this many, stopped servers are forgotten, and with them their open documents.
const REMEMBERED: usize = 64;

/// Language servers, each started when a tool first needs it and stopped when idle.
///
/// Clones share the servers. Each server runs one tool at a time, and other calls wait in order.
/// Dropping the last clone stops them all.
///
/// ```
/// use steadfast::Delivery;
/// use steadfast::lsp::{FormatRequest, Pool};
///
/// let pool = Pool::builder().build();
/// let error = pool.call(&FormatRequest::new("no-such-file.py")).unwrap_err();
/// assert_eq!(error.delivery(), Delivery::NotSent);
/// ```
#[derive(Clone)]
pub struct Pool {
    pub(crate) context: Arc<Context>,
    pub(crate) timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) attempts: Option<u32>,
    /// If this is set, the pool has no servers of its own.
    pub(crate) remote: Option<Arc<dyn RemoteTools>>,
    /// The last used comes last. `None` after a shutdown.
    pub(crate) servers: Arc<Mutex<Option<Vec<PooledServer>>>>,
    /// Held while the servers are stopped, so that a second shutdown waits for the first.
    stopping: Arc<Mutex<()>>,
}

/// Sets up a [`Pool`].
#[must_use]
pub struct Builder {
    pub(crate) context: Context,
    pub(crate) timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) connect: Option<Box<Connect>>,
}

/// Runs a pool's tools in another process, each as one request that is named after the tool.
pub(crate) trait RemoteTools: Send + Sync {
    fn call(&self, request: &Request, options: &CallOptions) -> Result<Box<RawValue>, Error>;
    fn shutdown(&self);
}

/// Called once the builder has all its settings. The bounds keep the builder's auto traits.
type Connect = dyn Fn(&Builder) -> Arc<dyn RemoteTools> + Send + Sync + UnwindSafe + RefUnwindSafe;

impl Builder {
    pub(crate) fn new(tools: &'static [&'static str]) -> Self {
        let (directory, env) = (env::current_dir().unwrap_or_default(), env::vars_os().collect());
        Self {
            context: Context { directory, env, command: Vec::new(), tools },
            timeout: Duration::from_secs(180),
            idle_timeout: Some(Duration::from_secs(300)),
            connect: None,
        }
    }

    /// Serves every file with this program and its arguments, instead of choosing by extension.
    pub fn command(mut self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.context.command = command.into_iter().map(Into::into).collect();
        self
    }

    /// What relative paths start from. By default it is the current directory at this moment,
    /// which is also where a relative `directory` starts.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.context.directory = env::current_dir().unwrap_or_default().join(directory.into());
        self
    }

    /// Sets a variable for the servers, and for the pool's own use of `PATH`, `STEADFAST_DIR` and
    /// `STEADFAST_LSP_CONFIG`. The rest is this process's environment at this moment.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.context.env.insert(name.into(), value.into());
        self
    }

    /// The time for a whole call, unless its options say otherwise. The default is 180 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Stops a server that has had no call for this long. The default is five minutes.
    pub fn idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.idle_timeout = timeout.into();
        self
    }

    /// Makes the pool. This cannot fail: a bad config file fails the calls.
    #[must_use]
    pub fn build(mut self) -> Pool {
        let remote = self.connect.take().map(|connect| connect(&self));
        let Self { context, timeout, idle_timeout, .. } = self;
        Pool {
            remote,
            context: Arc::new(context),
            timeout,
            idle_timeout,
            attempts: None,
            servers: Arc::new(Mutex::new(Some(Vec::new()))),
            stopping: Arc::default(),
        }
    }
}

/// A source file that could be read, and the server for it.
pub(crate) struct Target {
    pub(crate) file: PathBuf,
    pub(crate) text: Text,
    pub(crate) route: Route,
}

pub(crate) struct Route {
    pub(crate) tool: &'static str,
    pub(crate) launch: Launch,
    /// How to get the preferred server, if this one only stands in for it.
    pub(crate) instead_of: Option<String>,
}

impl Pool {
    /// Stops every server, and refuses to start another. It holds for every clone, for good.
    /// Servers that it shares with other processes stay up.
    pub fn shutdown(&self) {
        if let Some(remote) = &self.remote {
            remote.shutdown();
        }
        let _stopping = self.stopping.lock();
        let servers = self.servers.lock().take().unwrap_or_default();
        threads::each("stop", &servers, |server| server.client.shutdown());
    }

    pub(crate) fn target(&self, tool: &'static str, path: &Path) -> Result<Target, Error> {
        let find = || self.target_among(&self.context.definitions()?, path, tool);
        find().map_err(|fault| refused(tool, fault))
    }

    pub(crate) fn target_among(
        &self,
        known: &[Definition],
        path: &Path,
        tool: &'static str,
    ) -> Result<Target, Fault> {
        let mut file = self.context.resolve(path)?;
        let text = read_text(&file)?;
        let launch = self.context.launch(known, &file, tool)?;
        let instead_of = self.context.missing(known, &file, tool);
        // The server knows a linked file of its workspace by the real name.
        if let Ok(real) = crate::system::real_path(&file)
            && real.starts_with(&launch.root)
            && launch.definition.language(&real).is_some()
        {
            file = real;
        }
        Ok(Target { file, text, route: Route { tool, launch, instead_of } })
    }

    /// Runs `work` as one supervised call.
    pub(crate) fn run<T>(
        &self,
        route: &Route,
        scope: Scope,
        options: &CallOptions,
        work: impl FnMut(&mut ToolCall<'_, '_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let server = self.server(route.launch.clone());
        let server = server.map_err(|fault| options.unsent("lsp", route.tool, fault))?;
        server.run(route.tool, scope, options, work).map_err(|error| {
            // What is on PATH may be only a stub, such as rustup's, or too old a version.
            let hint = route.launch.definition.install_hint.as_ref();
            let hint = hint.map(|hint| format!("to install it: {hint}"));
            let advice = match error.kind() {
                ErrorKind::StartFailed => route.instead_of.clone().or(hint),
                ErrorKind::Unsupported => route.instead_of.clone(),
                _ => None,
            };
            if let Some(advice) = advice { error.remark(advice) } else { error }
        })
    }

    fn server(&self, mut launch: Launch) -> Result<PooledServer, Fault> {
        let settings = std::mem::take(&mut launch.definition.settings);
        launch.idle_timeout = self.idle_timeout;
        let mut guard = self.servers.lock();
        let servers = guard.as_mut().ok_or_else(Fault::shut_down)?;
        let server = match servers.iter().position(|server| *server.launch == launch) {
            Some(index) => servers.remove(index),
            None => PooledServer::new(launch, |mut builder| {
                if let Some(attempts) = self.attempts {
                    builder = builder.attempts(attempts);
                }
                builder.timeout(self.timeout).idle_timeout(self.idle_timeout)
            }),
        };
        server.client.protocol().configure(settings.into());
        let excess = servers.len().saturating_sub(REMEMBERED);
        let forgotten: Vec<_> = servers
            .extract_if(..excess, |it| it.is_unused() && it.client.state() == State::Idle)
            .collect();
        servers.push(server.clone());
        // Dropping a client waits for its threads, which must not happen under the lock.
        drop(guard);
        drop(forgotten);
        Ok(server)
    }

    pub(crate) fn servers(&self) -> Vec<PooledServer> {
        self.servers.lock().clone().unwrap_or_default()
    }
}

/// Leaves out the environment, which may hold secrets.
impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clients: Vec<_> = self.servers().into_iter().map(|server| server.client).collect();
        f.debug_struct("Pool").field("clients", &clients).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
