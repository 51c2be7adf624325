//! A [`Process`] as data, with which another process can run the very same program.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, io};

use serde::{Deserialize, Serialize};

use super::details::Facts;
use crate::error::mask::Masker;
use crate::error::secrets::Secrets;
use crate::transport::Process;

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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Command {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    inherit_env: bool,
    pub(super) directory: Option<OsString>,
}

impl Command {
    pub(super) fn of(process: &Process) -> Self {
        Self {
            program: process.program.clone(),
            args: process.args.clone(),
            env: process.env.clone().into_iter().collect(),
            inherit_env: process.inherit_env,
            directory: process.current_dir.clone().map(Into::into),
        }
    }

    pub(super) fn resolved(process: &Process) -> io::Result<Self> {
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

    pub(super) fn describe(&self, whose: &str, facts: &mut Facts) {
        let (secrets, mut masker) =
            (Secrets::among(&self.process().named_values()), Masker::default());
        for (position, word) in [&self.program].into_iter().chain(&self.args).enumerate() {
            let label = if position == 0 {
                format!("{whose}program")
            } else {
                format!("{whose}argument {position}")
            };
            let word = word.to_string_lossy();
            match secrets.hide(&masker.argument(&word)) == word {
                true => facts.setting(label, "", &word),
                false => facts.hidden(label, word),
            }
        }
        self.directory.iter().for_each(|it| facts.shown(format!("{whose}directory"), it.display()));
        facts.variables(whose, self.env.iter().map(|(name, value)| (name, value)));
    }

    pub(super) fn process(&self) -> Process {
        let mut process = Process::new(&self.program).args(&self.args).envs(self.env.clone());
        process.inherit_env = self.inherit_env;
        process.current_dir = self.directory.clone().map(Into::into);
        process
    }
}
