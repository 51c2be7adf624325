//! Which servers are known and running, and the user's decision to install one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Tool;
use super::listing::Listing;
use crate::lsp::workspace::{Decision, Definition, Pool, PooledServer, decisions};
use crate::lsp::{caused, invalid, refused};
use crate::{CallOptions, Error, ErrorKind, State};

request! {
    /// Lists the defined servers, whether they are installed, and where they run. It starts
    /// nothing.
    #[derive(Default)]
    #[non_exhaustive]
    pub struct StatusRequest {}
}

impl StatusRequest {
    /// It has no arguments.
    pub fn new() -> Self {
        Self {}
    }
}

request! {
    /// Saves what the user said about installing a server, so that they are not asked again. It
    /// installs nothing.
    pub struct InstallDecisionRequest {
        server_id: String,
        decision: Decision,
    }
}

impl InstallDecisionRequest {
    /// `server_id` is a [`ServerStatus::id`].
    pub fn new(server_id: impl Into<String>, decision: Decision) -> Self {
        Self { server_id: server_id.into(), decision }
    }
}

/// One defined server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the config file.
    pub id: String,
    /// The file extensions that it serves.
    pub extensions: Vec<String>,
    /// The whole names of other files that it serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_names: Vec<String>,
    /// Its program, if it is installed.
    pub program: Option<PathBuf>,
    /// How to install it.
    pub install_hint: Option<String>,
    /// What the user said about installing it.
    pub decision: Option<Decision>,
    /// The workspaces in which this pool has used it.
    pub workspaces: Vec<Workspace>,
}

/// One server in one workspace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Workspace {
    /// Where the workspace begins.
    pub root: PathBuf,
    /// Where the server is in its lifecycle.
    pub state: State,
    /// Its process, while there is one.
    pub pid: Option<u32>,
    /// How many times it has been started.
    pub epoch: u64,
    /// If the root has several servers of this id, how the callers of the others differed from this
    /// one's, such as `the variable PATH`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
}

pub(super) fn run(
    pool: &Pool,
    _: &StatusRequest,
    _: &CallOptions,
) -> Result<Listing<ServerStatus>, Error> {
    let mut known = pool.context.definitions().map_err(|it| refused(StatusRequest::NAME, it))?;
    if !pool.context.command.is_empty() {
        known = pool.context.candidates(&known, Path::new(""));
    }
    let servers = known.iter().map(|definition| describe(pool, definition)).collect();
    Ok(Listing::new(servers, usize::MAX, Vec::new()))
}

fn describe(pool: &Pool, definition: &Definition) -> ServerStatus {
    let servers = pool.servers();
    let own = servers.iter().filter(|it| it.launch.definition.id == definition.id);
    let workspace = |PooledServer { client, launch, .. }: &PooledServer| Workspace {
        root: launch.root.clone(),
        state: client.state(),
        pid: client.pid(),
        epoch: client.epoch(),
        differences: {
            let beside = own.clone().filter(|it| it.launch.root == launch.root);
            let all: BTreeSet<_> = beside.flat_map(|it| launch.differences(&it.launch)).collect();
            all.into_iter().collect()
        },
    };
    let mut workspaces: Vec<_> = own.clone().map(workspace).collect();
    workspaces.sort_by(|a, b| a.root.cmp(&b.root));
    ServerStatus {
        id: definition.id.clone(),
        extensions: definition.extensions.keys().cloned().collect(),
        file_names: definition.file_names.keys().cloned().collect(),
        program: pool.context.find_program(definition),
        install_hint: definition.install_hint.clone(),
        decision: decisions::load(pool.context.state_directory().as_deref(), &definition.id),
        workspaces,
    }
}

pub(super) fn decide(
    pool: &Pool,
    InstallDecisionRequest { server_id, decision }: &InstallDecisionRequest,
    _: &CallOptions,
) -> Result<ServerStatus, Error> {
    let refused = |fault| refused(InstallDecisionRequest::NAME, fault);
    let known = pool.context.definitions().map_err(refused)?;
    let Some(definition) = known.iter().find(|definition| definition.id == *server_id) else {
        let ids: Vec<_> = known.iter().map(|definition| definition.id.as_str()).collect();
        let why = format!("no server is called {server_id:?}: there are {}", ids.join(", "));
        return Err(refused(invalid(why)));
    };
    let nowhere = || refused(invalid("set STEADFAST_DIR or HOME, to have a place to save it"));
    let state = pool.context.state_directory().ok_or_else(nowhere)?;
    // The last step is an atomic rename, so a failure has saved nothing.
    decisions::save(&state, server_id, *decision).map_err(|error| {
        let why = format!("cannot save the decision in {}", state.display());
        refused(caused(why, error).with_kind(ErrorKind::EditFailed))
    })?;
    Ok(describe(pool, definition))
}
