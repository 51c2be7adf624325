//! One supervised client for each workspace root and server definition.

use std::ffi::OsString;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::context::{Context, Launch};
use super::definition::Definition;
use super::heard::Reach;
use super::protocol::Lsp;
use super::session::Session;
use super::text::Text;
use super::tools::Seal;
use super::{
    InstallDecisionRequest, Listing, ServerStatus, StatusRequest, Tool, Workspace, bad_output,
    caused, decisions, decode, invalid, refused,
};
use crate::protocol::Fault;
use crate::sync::threads;
use crate::{CallOptions, Client, Error, ErrorKind, Request, State};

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
    timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) attempts: Option<u32>,
    /// With this, the pool has no servers of its own.
    remote: Option<Arc<dyn RemoteTools>>,
    /// The last used comes last. `None` after a shutdown.
    pub(crate) clients: Arc<Mutex<Option<Vec<Client<Lsp>>>>>,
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
            clients: Arc::new(Mutex::new(Some(Vec::new()))),
        }
    }
}

/// A source file that could be read, and the server for it.
pub(super) struct Target {
    pub(super) file: PathBuf,
    pub(super) text: Text,
    pub(super) route: Route,
}

pub(super) struct Route {
    pub(super) launch: Launch,
    /// How to get the preferred server, if this one only stands in for it.
    pub(super) instead_of: Option<String>,
}

impl Pool {
    /// Begins with the built-in servers and the user's config file.
    pub fn builder() -> Builder {
        let directory = env::current_dir().unwrap_or_default();
        Builder {
            context: Context { directory, env: env::vars_os().collect(), command: Vec::new() },
            timeout: Duration::from_secs(180),
            idle_timeout: Some(Duration::from_secs(300)),
            connect: None,
        }
    }

    /// Runs a tool.
    pub fn call<T: Tool>(&self, tool: &T) -> Result<T::Output, Error> {
        self.call_with(tool, &CallOptions::new())
    }

    /// Like [`call`](Self::call), with a timeout or a cancel token. No option replays an edit.
    pub fn call_with<T: Tool>(&self, tool: &T, options: &CallOptions) -> Result<T::Output, Error> {
        let options = if T::READ_ONLY { options } else { &options.clone().idempotent(false) };
        let Some(remote) = &self.remote else { return tool.run(self, options, Seal(())) };
        let mut request = Request::new(T::NAME).params(tool);
        request.set_idempotent(T::READ_ONLY);
        decode(T::NAME, &remote.call(&request, options)?).map_err(bad_output::<T>)
    }

    /// Stops every server, and refuses to start another. It holds for every clone, for good.
    /// Servers that it shares with other processes stay up.
    pub fn shutdown(&self) {
        if let Some(remote) = &self.remote {
            remote.shutdown();
        }
        let clients = self.clients.lock().take().unwrap_or_default();
        threads::each("stop", &clients, Client::shutdown);
    }

    pub(super) fn target<T: Tool>(&self, path: &Path) -> Result<Target, Error> {
        let find = || self.target_among(&self.context.definitions()?, path, T::NAME);
        find().map_err(refused::<T>)
    }

    pub(super) fn target_among(
        &self,
        known: &[Definition],
        path: &Path,
        tool: &str,
    ) -> Result<Target, Fault> {
        let mut file = self.context.resolve(path)?;
        let text = Text::read(&file)?;
        let launch = self.context.launch(known, &file, tool)?;
        let instead_of = self.context.missing(known, &file, tool);
        // The server knows a linked file of its workspace by the real name.
        if let Ok(real) = crate::system::real_path(&file)
            && real.starts_with(&launch.root)
            && launch.definition.language(&real).is_some()
        {
            file = real;
        }
        Ok(Target { file, text, route: Route { launch, instead_of } })
    }

    /// Runs `work` as one supervised call.
    pub(super) fn session<T: Tool, V>(
        &self,
        route: &Route,
        reach: Reach,
        options: &CallOptions,
        mut work: impl FnMut(&mut Session<'_, '_>) -> Result<V, Fault>,
    ) -> Result<V, Error> {
        let client = self.client(route.launch.clone());
        let client = client.map_err(|fault| options.unsent("lsp", T::NAME, fault))?;
        let lsp = client.protocol();
        let outcome = client.run(T::NAME, options, |attempt| {
            let server = &*lsp.server(attempt.epoch())?;
            let (told, edits) = (&mut *server.told.lock(), !T::READ_ONLY);
            work(&mut Session { attempt, lsp, server, told, reach, edits, gaps: Vec::new() })
        });
        outcome.map_err(|error| {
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

    fn client(&self, mut launch: Launch) -> Result<Client<Lsp>, Fault> {
        let settings = std::mem::take(&mut launch.definition.settings);
        launch.idle_timeout = self.idle_timeout;
        let mut guard = self.clients.lock();
        let clients = guard.as_mut().ok_or_else(Fault::shut_down)?;
        let known = clients.iter().position(|client| client.protocol().launch == launch);
        let client = known.map(|index| clients.remove(index)).unwrap_or_else(|| {
            let name = launch.definition.id.clone();
            let (transport, lsp) = Lsp::new(launch);
            // One at a time, so that no call changes the documents under another's feet.
            let builder = crate::Builder::new(transport, lsp).name(name).max_in_flight(1);
            let builder = self.attempts.into_iter().fold(builder, crate::Builder::attempts);
            builder.timeout(self.timeout).idle_timeout(self.idle_timeout).build()
        });
        client.protocol().configure(settings);
        let excess = clients.len().saturating_sub(REMEMBERED);
        let forgotten: Vec<_> =
            clients.extract_if(..excess, |client| client.state() == State::Idle).collect();
        clients.push(client.clone());
        drop(guard);
        drop(forgotten);
        Ok(client)
    }

    pub(super) fn status(
        &self,
        _: &StatusRequest,
        _: &CallOptions,
    ) -> Result<Listing<ServerStatus>, Error> {
        let mut known = self.context.definitions().map_err(refused::<StatusRequest>)?;
        if !self.context.command.is_empty() {
            known = self.context.candidates(&known, Path::new(""));
        }
        let servers = known.iter().map(|definition| self.describe(definition)).collect();
        Ok(Listing::new(servers, usize::MAX, Vec::new()))
    }

    pub(crate) fn clients(&self) -> Vec<Client<Lsp>> {
        self.clients.lock().clone().unwrap_or_default()
    }

    fn describe(&self, definition: &Definition) -> ServerStatus {
        let clients = self.clients();
        let own = clients.iter().filter(|it| it.protocol().launch.definition.id == definition.id);
        let workspace = |client: &Client<Lsp>| Workspace {
            root: client.protocol().launch.root.clone(),
            state: client.state(),
            pid: client.pid(),
            epoch: client.epoch(),
        };
        let mut workspaces: Vec<_> = own.map(workspace).collect();
        workspaces.sort_by(|a, b| a.root.cmp(&b.root));
        ServerStatus {
            id: definition.id.clone(),
            extensions: definition.extensions.keys().filter(|it| !it.is_empty()).cloned().collect(),
            program: self.context.find_program(definition),
            install_hint: definition.install_hint.clone(),
            decision: decisions::load(self.context.state_directory().as_deref(), &definition.id),
            workspaces,
        }
    }

    pub(super) fn decide(
        &self,
        InstallDecisionRequest { server_id, decision }: &InstallDecisionRequest,
        _: &CallOptions,
    ) -> Result<ServerStatus, Error> {
        let refused = refused::<InstallDecisionRequest>;
        let known = self.context.definitions().map_err(refused)?;
        let Some(definition) = known.iter().find(|definition| definition.id == *server_id) else {
            let ids: Vec<_> = known.iter().map(|definition| definition.id.as_str()).collect();
            let why = format!("no server is called {server_id:?}: there are {}", ids.join(", "));
            return Err(refused(invalid(why)));
        };
        let nowhere = || refused(invalid("set STEADFAST_DIR or HOME, to have a place to save it"));
        let state = self.context.state_directory().ok_or_else(nowhere)?;
        // The last step is an atomic rename, so a failure has saved nothing.
        decisions::save(&state, server_id, *decision).map_err(|error| {
            let why = format!("cannot save the decision in {}", state.display());
            refused(caused(why, error).with_kind(ErrorKind::EditFailed))
        })?;
        Ok(self.describe(definition))
    }
}

/// The environment may hold secrets.
impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("clients", &self.clients).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
