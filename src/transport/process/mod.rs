//! A server that runs as a child process and speaks on its stdin and stdout.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, io};

use platform::Group;
pub(super) use platform::Running;
#[cfg(feature = "executor")]
pub(super) use platform::exit_status;
pub(crate) use platform::lookup;

use super::{Fault, Inbox, Link, Transport};
use crate::error::ErrorKind;
use crate::error::secrets::Secrets;

/// Runs a server as a child process, in a process group or a job object that ends with it.
///
/// Arguments and variables reach the server as they are, and no shell expands them. On Windows a
/// `.cmd` or `.bat` file gets its arguments escaped for `cmd.exe`, which cannot pass a line break.
///
/// ```
/// use steadfast::Process;
///
/// let server = Process::new("npx")
///     .args(["-y", "@modelcontextprotocol/server-filesystem", "."])
///     .env("NODE_ENV", "production")
///     .current_dir("/srv/notes");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Process {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    /// In the order given, since whether two names are the same depends on where the server runs.
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) inherit_env: bool,
    pub(crate) current_dir: Option<PathBuf>,
    watchdog: bool,
}

impl Process {
    /// A name without a slash is looked for on the server's `PATH`, or on ours if it is given
    /// none. Any other relative path starts from the server's directory.
    ///
    /// On Windows the extensions in `PATHEXT` are tried, so that `npx` finds `npx.cmd`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            inherit_env: true,
            current_dir: None,
            watchdog: true,
        }
    }

    /// Adds one argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets one environment variable. The last value counts, and Windows ignores a name's case.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.envs([(name, value)])
    }

    /// Sets environment variables.
    pub fn envs(
        mut self,
        vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.env.extend(vars.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Gives the server only the variables set here, before or after, and none of this process's.
    /// On Windows it keeps `SystemRoot`, which programs cannot do without.
    pub fn clean_env(mut self) -> Self {
        self.inherit_env = false;
        self
    }

    /// The server's working directory. By default it is this process's.
    pub fn current_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.current_dir = Some(directory.into());
        self
    }

    /// Whether the server and its children are ended if this process dies without cleaning up, as
    /// under `SIGKILL`. They are by default.
    ///
    /// On Unix this takes a small `/bin/sh` process, where there is a shell, and does not reach a
    /// process that has left the group, as with `setsid`. On Windows the job object does it.
    pub fn watchdog(mut self, watchdog: bool) -> Self {
        self.watchdog = watchdog;
        self
    }

    /// Starts the process, which errors call by its `role`. Its stderr and its end go to `inbox`.
    pub(super) fn spawn(
        &self,
        role: &'static str,
        inbox: &Inbox,
        on_stdout: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<Running, Fault> {
        self.check_variables()?;
        let command = self.command()?;
        let exists = Path::new(command.get_program()).is_file();
        let (group, pipes) = Group::spawn(command, self.watchdog).map_err(|error| {
            // `exec` also says NotFound of a script whose interpreter is missing.
            let misleading = exists && error.kind() == io::ErrorKind::NotFound;
            let fault = self.cannot_run(error);
            if misleading {
                fault.remark("the file exists, so check its interpreter")
            } else {
                fault
            }
        })?;
        Running::new(group, pipes, inbox, role, on_stdout)
    }

    /// All that the process is given under a name: `--flag value`, `name=value` and its variables.
    pub(crate) fn named_values(&self) -> Vec<(String, String)> {
        let text = |text: &OsString| text.to_string_lossy().into_owned();
        let args: Vec<_> = self.args.iter().map(text).collect();
        let flags = args.iter().zip(args.iter().skip(1)).filter(|(flag, _)| flag.starts_with('-'));
        // One argument can have several, as `--env=NAME=value` and a URL's query do.
        let parts = args.iter().flat_map(|arg| arg.split(['?', '&', ';']).chain([arg.as_str()]));
        let inline = parts.flat_map(|part| {
            let split = |text| str::split_once(text, ['=', ':']);
            std::iter::successors(split(part), move |(_, value)| split(value)).take(3)
        });
        // An argument is also taken whole, since it may be a URL with a password.
        let inline = inline.chain(args.iter().map(|arg| ("", arg.as_str())));
        let inherited = env::vars_os().filter(|_| self.inherit_env);
        (flags.map(|(flag, value)| (flag.clone(), value.clone())))
            .chain(inline.map(|(name, value)| (name.to_owned(), value.to_owned())))
            .chain(self.env.iter().cloned().chain(inherited).map(|it| (text(&it.0), text(&it.1))))
            .collect()
    }

    /// The system would take `A=b` set to `c` for `A` set to `b=c`. Windows has names like `=C:`.
    pub(super) fn check_variables(&self) -> Result<(), Fault> {
        self.env.iter().try_for_each(|(name, _)| {
            let name = name.to_string_lossy();
            let flaw = match name.match_indices('=').find(|(at, _)| *at > 0) {
                Some((at, _)) => format!("has an equals sign after {:?}", &name[..at]),
                None if name.is_empty() => "is empty".to_owned(),
                None => return Ok(()),
            };
            Err(cannot_start(format!("the name of a variable {flaw}")).permanent())
        })
    }

    pub(super) fn command(&self) -> Result<Command, Fault> {
        let directory = self.current_dir.as_deref().unwrap_or(Path::new("."));
        if !directory.is_dir() {
            let flaw = if directory.exists() { "is not a directory" } else { "does not exist" };
            let message = format!("its working directory {directory:?} {flaw}");
            return Err(cannot_start(message).permanent());
        }
        let mut command = Command::new(self.locate(directory)?);
        if !self.inherit_env {
            command.env_clear();
        }
        if let Some(directory) = &self.current_dir {
            command.current_dir(directory);
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        Ok(command)
    }

    /// Searches here rather than in `exec`, so that the error can say where it looked.
    pub(crate) fn locate(&self, directory: &Path) -> Result<PathBuf, Fault> {
        let absolute =
            |path: PathBuf| std::path::absolute(path).map_err(|error| self.cannot_run(error));
        if lookup::is_path(&self.program) {
            let file = directory.join(&self.program);
            return absolute(lookup::runnable(file.clone()).unwrap_or(file));
        }
        let own = self.env.iter().rfind(|(name, _)| lookup::names_the_search_path(name));
        let path = (own.map(|(_, path)| path.clone()).or_else(|| env::var_os("PATH")))
            .unwrap_or_else(|| lookup::DEFAULT_PATH.into());
        let found = lookup::directories(&path)
            .find_map(|entry| lookup::runnable(directory.join(entry).join(&self.program)));
        absolute(found.ok_or_else(|| {
            let message = format!("command {:?} was not found on PATH {path:?}", self.program);
            cannot_start(message).with_source(io::Error::from(io::ErrorKind::NotFound)).permanent()
        })?)
    }

    fn cannot_run(&self, error: io::Error) -> Fault {
        use io::ErrorKind::{
            ArgumentListTooLong, InvalidFilename, InvalidInput, NotADirectory, NotFound,
            PermissionDenied,
        };
        let permanent = lookup::is_no_program(&error)
            || matches!(
                error.kind(),
                NotFound
                    | NotADirectory
                    | PermissionDenied
                    | InvalidInput
                    | InvalidFilename
                    | ArgumentListTooLong
            );
        let fault =
            cannot_start(format!("cannot run {:?}: {error}", self.program)).with_source(error);
        if permanent { fault.permanent() } else { fault }
    }
}

fn cannot_start(message: String) -> Fault {
    Fault::new(ErrorKind::StartFailed, message)
}

impl Transport for Process {
    fn name(&self) -> String {
        Path::new(&self.program).file_name().unwrap_or(&self.program).to_string_lossy().into_owned()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let inbox = inbox.with_secrets(Secrets::among(&self.named_values()));
        let mut decoder = inbox.decoder();
        Ok(Box::new(self.spawn("server", &inbox, move |bytes| decoder.feed(bytes))?))
    }
}

/// Arguments and the values of variables may hold secrets.
impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.env.iter().map(|(name, _)| name.to_string_lossy());
        let names = names.map(|name| name.split('=').next().unwrap_or_default().to_owned());
        f.debug_struct("Process")
            .field("program", &self.program)
            .field("env", &names.collect::<Vec<_>>())
            .field("current_dir", &self.current_dir)
            .finish_non_exhaustive()
    }
}
