//! A transport as data, from which another process can reach the very same server.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, io};

use serde::{Deserialize, Serialize};

#[cfg(feature = "http")]
use crate::transport::http;
use crate::transport::{Executor, Process, Transport};

/// These say which shell or terminal a command was typed in, and differ between any two.
const VOLATILE: &str = "_ SHLVL PWD OLDPWD COLUMNS LINES WINDOWID TERM_SESSION_ID \
    ITERM_SESSION_ID KITTY_WINDOW_ID WEZTERM_PANE WT_SESSION GNOME_TERMINAL_SCREEN TMUX_PANE \
    SSH_CLIENT SSH_CONNECTION SSH_TTY XDG_SESSION_ID";

/// Leaves out the volatile variables that only come from this process's own environment.
pub(super) fn without_volatile(
    vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
) -> Vec<(OsString, OsString)> {
    let is_volatile = |name: &OsString, value: &OsString| {
        VOLATILE.split(' ').any(|it| name == it) && env::var_os(name).as_ref() == Some(value)
    };
    let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into()));
    vars.filter(|(name, value)| !is_volatile(name, value)).collect()
}

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Recipe {
    Process {
        /// What runs on this machine, with nothing left to inherit.
        local: Command,
        /// The server, if `local` is its executor.
        remote: Option<Command>,
    },
    #[cfg(feature = "http")]
    Http(http::recipe::Recipe),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Command {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    inherit_env: bool,
    directory: Option<OsString>,
}

impl Recipe {
    /// `None` for a transport that only this process can use.
    pub(super) fn of(transport: &dyn Transport) -> Option<io::Result<Self>> {
        let transport: &dyn Any = transport;
        if let Some(boxed) = transport.downcast_ref::<Box<dyn Transport>>() {
            return Self::of(boxed.as_ref());
        }
        #[cfg(feature = "http")]
        if let Some(http) = transport.downcast_ref() {
            return http::recipe::Recipe::of(http).map(Self::Http).map(Ok);
        }
        let (local, remote) = match transport.downcast_ref::<Executor>() {
            Some(both) => (&both.executor, Some(Command::of(&both.server))),
            None => (transport.downcast_ref::<Process>()?, None),
        };
        Some(Command::resolved(local).map(|local| Self::Process { local, remote }))
    }

    /// Which directory has the name of the server's at this moment.
    pub(super) fn directory_identity(&self) -> Option<(u64, u64)> {
        match self {
            Self::Process { local, .. } => {
                crate::system::identity(local.directory.as_ref()?.as_ref())
            }
            #[cfg(feature = "http")]
            Self::Http(_) => None,
        }
    }

    pub(super) fn transport(&self) -> Box<dyn Transport> {
        match self {
            Self::Process { local, remote: None } => Box::new(local.process()),
            Self::Process { local, remote: Some(server) } => {
                Box::new(Executor::new(local.process(), server.process()))
            }
            #[cfg(feature = "http")]
            Self::Http(http) => Box::new(http.transport()),
        }
    }
}

impl Command {
    fn of(process: &Process) -> Self {
        Self {
            program: process.program.clone(),
            args: process.args.clone(),
            env: process.env.clone().into_iter().collect(),
            inherit_env: process.inherit_env,
            directory: process.current_dir.clone().map(Into::into),
        }
    }

    fn resolved(process: &Process) -> io::Result<Self> {
        let inherited = env::vars_os().filter(|_| process.inherit_env);
        let vars: BTreeMap<_, _> = inherited.chain(process.env.clone()).collect();
        let directory = std::path::absolute(process.current_dir.clone().unwrap_or(".".into()))
            .map_err(|why| io::Error::other(format!("cannot find its working directory: {why}")))?;
        // Without a PATH of its own it is looked for on ours, which the other process has not.
        let program = match vars.contains_key(OsStr::new("PATH")) {
            true => process.program.clone(),
            false => process.locate(&directory).map_err(io::Error::other)?.into(),
        };
        let (env, directory) = (without_volatile(&vars), Some(directory.into()));
        Ok(Self { program, args: process.args.clone(), env, inherit_env: false, directory })
    }

    fn process(&self) -> Process {
        let mut process = Process::new(&self.program).args(&self.args).envs(self.env.clone());
        process.inherit_env = self.inherit_env;
        process.current_dir = self.directory.clone().map(Into::into);
        process
    }
}
