//! A session, as the processes that use it see it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use super::dial::{ANSWER_TIMEOUT, Dial, STOP_TIMEOUT};
use super::link::DaemonTransport;
use super::share_mcp::{behind_daemon, server_spec};
use crate::Process;
use crate::daemon::Daemon;
use crate::daemon::hello::{Hello, SessionOrder, SessionSpec, Welcome};
use crate::daemon::recipe::Recipe;
use crate::daemon::records::Records;
use crate::daemon::sessions::{Record, SessionState, SessionStatus};
use crate::error::mask::Masker;
use crate::error::secrets::{Secrets, holds_a_credential};
use crate::mcp::{self, Era};

/// The daemon keeps to the server's start timeout. This only bounds the wait for one that freezes.
const LONGEST_START: Duration = Duration::from_secs(3600);

/// One stateful server in the daemon, which any process reaches by its name.
///
/// Its server is never replaced unasked. Once it or the daemon is lost, every call is `NotSent`
/// until the session is started again.
///
/// ```no_run
/// use steadfast::daemon::Daemon;
/// use steadfast::{Process, mcp};
///
/// let session = Daemon::new("steadfast").session("browser");
/// session.start(mcp::Client::builder(Process::new("playwright-mcp")))?;
///
/// // In this process or in any other:
/// let browser = session.builder()?.build();
/// browser.call_tool("browser_snapshot", ())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A name with no session gives [`io::ErrorKind::NotFound`].
#[derive(Clone, Debug)]
pub struct Session {
    daemon: Daemon,
    name: String,
    started_by: Option<(String, Vec<String>)>,
}

impl Daemon {
    /// The session of this name, which need not exist yet.
    pub fn session(&self, name: impl Into<String>) -> Session {
        Session { daemon: self.clone(), name: name.into(), started_by: None }
    }

    /// All sessions that have not been stopped, by name. This starts nothing.
    pub fn sessions(&self) -> io::Result<Vec<SessionStatus>> {
        let mut all = self.hosted_sessions()?;
        let records = Records::of(&self.locate()?);
        for name in records.names() {
            if let (false, Ok(record)) = (all.iter().any(|it| it.name == name), records.read(&name))
            {
                all.push(SessionStatus {
                    name,
                    state: SessionState::Lost,
                    server: record.server,
                    pid: None,
                });
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    fn hosted_sessions(&self) -> io::Result<Vec<SessionStatus>> {
        Ok(match Dial::new(self, ANSWER_TIMEOUT, &|| false)?.greet(&Hello::Sessions)? {
            Some((_, Welcome::Sessions(all))) => all,
            // A daemon of an earlier release refuses the question, and has none.
            Some((_, Welcome::Refused(_))) | None => Vec::new(),
            Some((_, other)) => return Err(other.into_error(&Hello::Sessions)),
        })
    }
}

impl Session {
    /// Starts the server, and waits until it runs. A lost session of this name is replaced, and a
    /// running one gives [`io::ErrorKind::AlreadyExists`].
    ///
    /// The server is run as for [`mcp::Builder::daemon`], but has no idle timeout unless the builder
    /// has one. A legacy server is told of the builder's handlers, and a config file's hidden tools
    /// stay hidden. Its timeout is the default of every client. Other settings for calls are each client's own.
    ///
    /// A name has letters, digits, `_`, `-` and `.`. A bad one is [`io::ErrorKind::InvalidInput`], as is a
    /// server with a transport, a token's provider or a filter function of your own.
    pub fn start(&self, mut server: mcp::Builder) -> io::Result<()> {
        self.records()?.path(&self.name)?;
        let recipe = Recipe::of(server.transport.as_ref())
            .filter(|_| !server.protocol.has_filter_function());
        let recipe = recipe.ok_or_else(|| {
            let why = "this server depends on a function or a transport that only this process has";
            io::Error::new(io::ErrorKind::InvalidInput, why)
        })?;
        let name = server.name.clone().unwrap_or_else(|| server.transport.name());
        let mut spec = SessionSpec {
            server: server_spec(&server, recipe?),
            capabilities: server.protocol.introduction(Era::Legacy).1,
            filter: server.protocol.file_filter.take(),
            record: Record::new(name, self.started_by.clone()),
        };
        spec.record.timeout = Some(server.settings.timeout);
        spec.server.roots = server.protocol.lend_roots()().map_err(io::Error::other)?;
        let timeout = spec.server.start_timeout.saturating_add(STOP_TIMEOUT).min(LONGEST_START);
        let hello = self.hello(SessionOrder::Start(spec.into()));
        let (_, welcome) = Dial::new(&self.daemon, timeout, &|| false)?.greet_or_start(&hello)?;
        done(welcome, &hello).map(drop)
    }

    /// Gives it a fresh server, like the one that it was started with.
    ///
    /// If the daemon was lost this gives [`io::ErrorKind::NotConnected`], since only the daemon
    /// knew the server's environment. Then [`start`](Self::start) it again.
    pub fn restart(&self) -> io::Result<()> {
        self.records()?.read(&self.name)?;
        if self.daemon.hosted_sessions()?.iter().all(|it| it.name != self.name) {
            return Err(self.daemon_lost("its server's settings"));
        }
        self.order(SessionOrder::Restart, LONGEST_START).map(drop)
    }

    /// Gives its calls 5 s to finish, stops its server and frees its name.
    pub fn stop(&self) -> io::Result<()> {
        match self.order(SessionOrder::Stop, STOP_TIMEOUT) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                self.records()?.remove(&self.name).map(drop)
            }
            stopped => stopped.map(drop),
        }
    }

    /// The last 256 KiB of its server's stderr and transitions, with known secrets masked. They are
    /// in the daemon's memory, also after the server is lost or stopped, and go with the daemon.
    pub fn log(&self) -> io::Result<String> {
        self.order(SessionOrder::Log, ANSWER_TIMEOUT)
    }

    /// Begins to set up a client of this session.
    pub fn builder(&self) -> io::Result<mcp::Builder> {
        let timeout = self.records()?.read(&self.name)?.timeout;
        let hello = self.hello(SessionOrder::Use);
        let transport =
            DaemonTransport::new(self.daemon.clone(), Duration::MAX, move || Ok(hello.clone()));
        let builder = behind_daemon(mcp::Client::builder(transport).name(&self.name));
        Ok(timeout.into_iter().fold(builder, mcp::Builder::timeout))
    }

    /// Has `start` keep the command's arguments and directory on disk, unless they may hold a secret.
    #[doc(hidden)]
    pub fn started_by(mut self, arguments: Vec<String>) -> Self {
        let directory =
            env::current_dir().ok().and_then(|it| it.into_os_string().into_string().ok());
        self.started_by = directory.filter(|_| are_harmless(&arguments)).zip(Some(arguments));
        self
    }

    /// What [`started_by`](Self::started_by) has kept.
    #[doc(hidden)]
    pub fn starter(&self) -> io::Result<Option<(PathBuf, Vec<String>)>> {
        Ok(self
            .records()?
            .read(&self.name)?
            .started_by
            .map(|(directory, words)| (directory.into(), words)))
    }

    fn records(&self) -> io::Result<Records> {
        Ok(Records::of(&self.daemon.locate()?))
    }

    fn hello(&self, order: SessionOrder) -> Hello {
        Hello::Session { name: self.name.clone(), order }
    }

    fn order(&self, order: SessionOrder, timeout: Duration) -> io::Result<String> {
        let hello = self.hello(order);
        match Dial::new(&self.daemon, timeout, &|| false)?.greet(&hello)? {
            Some((_, Welcome::NoSession | Welcome::Refused(_))) | None => {
                self.records()?.read(&self.name)?;
                Err(self.daemon_lost("all that it held"))
            }
            Some((_, welcome)) => done(welcome, &hello),
        }
    }

    fn daemon_lost(&self, what: &str) -> io::Error {
        let why = format!("the daemon of session {} was lost, and with it {what}", self.name);
        io::Error::new(io::ErrorKind::NotConnected, why)
    }
}

fn done(welcome: Welcome, hello: &Hello) -> io::Result<String> {
    match welcome {
        Welcome::Done(text) => Ok(text),
        other => Err(other.into_error(hello)),
    }
}

/// In doubt a word is a secret: any value under a name, any header, and any URL but the plainest.
fn are_harmless(arguments: &[String]) -> bool {
    let secrets = Secrets::among(&Process::new("").args(arguments).named_values());
    let mut masker = Masker::default();
    let is_short_for_one = |flag: &str| ["-a", "-k", "-p", "-P", "-t", "-u", "-w"].contains(&flag);
    let has_short_flag = arguments.windows(2).any(|it| {
        is_short_for_one(&it[0]) && !it[1].starts_with('-') && !Path::new(&it[1]).exists()
    });
    !has_short_flag
        && arguments.iter().all(|word| {
            let has_glued_value =
                word.len() > 2 && word.starts_with('-') && !word.starts_with("--");
            let value = word
                .strip_prefix("--")
                .and_then(|it| it.split_once('='))
                .map_or(&**word, |it| it.1);
            let path =
                value.split_once("://").map(|(_, rest)| rest.split_once('/').unwrap_or_default().1);
            secrets.hide(&masker.argument(word)) == *word
                && !holds_a_credential(word)
                && !has_glued_value
                && !value.contains(['=', '{'])
                && (path.is_some() || !value.contains(':'))
                && !word.starts_with("--header")
                && path.is_none_or(|path| ["", "mcp", "sse"].contains(&path.trim_end_matches('/')))
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_plain_arguments_are_kept() {
        let are_harmless =
            |line: &str| super::are_harmless(&Vec::from_iter(line.split(' ').map(String::from)));
        for line in [
            "--config .mcp.json --server db",
            "--era=legacy -- npx -y @a/b --headless",
            "--url https://a.test/mcp",
        ] {
            assert!(are_harmless(line), "{line}");
        }
        for line in [
            "-- db --password x",
            "-- db --api-key=x",
            "-- env A=b db",
            "-- db postgres://me:pw@host",
            "--input=a=b",
            "-- db -u me:pw",
            "-- db -ppw",
            "-- db -p pw",
            "--header X:y",
            "--url https://a.test/k3y/mcp",
            "--url https://a.test?k",
            "-- db {\"a\":1}",
        ] {
            assert!(!are_harmless(line), "{line}");
        }
    }
}
