//! The private directory, and the lock whose holder alone may touch the socket in it.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::hello::VERSION;
use super::os;

/// The most that every system's socket address holds.
const MAX_ADDRESS: usize = 100;

pub(super) struct Directory {
    /// What `STEADFAST_DIR` names.
    pub(super) base: PathBuf,
    private: PathBuf,
}

/// The kernel releases it when its last holder ends, however that happens.
pub(super) struct Lock(pub(super) File);

/// The socket as its owner holds it. Dropping it takes it out of the directory.
pub(super) struct Listener {
    pub(super) socket: UnixListener,
    /// Can be read when the socket may have been removed, if the system tells of that.
    pub(super) watch: Option<OwnedFd>,
    path: PathBuf,
    file: Metadata,
}

impl Directory {
    pub(super) fn at(base: &Path) -> io::Result<Self> {
        let base = std::path::absolute(base)?;
        Ok(Self { private: base.join("daemon"), base })
    }

    pub(super) fn file(&self, extension: &str) -> PathBuf {
        self.private.join(format!("v{VERSION}.{extension}"))
    }

    pub(super) fn create(&self) -> io::Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.private);
        made.map_err(cannot("create", &self.private))?;
        self.check()
    }

    /// Nobody else may get into the directory, or put another in its place.
    fn check(&self) -> io::Result<()> {
        let me = rustix::process::geteuid().as_raw();
        let base = fs::metadata(&self.base).map_err(cannot("use", &self.base))?;
        let private = fs::symlink_metadata(&self.private).map_err(cannot("use", &self.private))?;
        let (path, flaw) = if ![me, 0].contains(&base.uid()) {
            (&self.base, "belongs to another user")
        } else if base.mode() & 0o1002 == 0o002 {
            (&self.base, "is writable by all users")
        } else if !private.is_dir() {
            (&self.private, "is not a directory")
        } else if private.uid() != me {
            (&self.private, "belongs to another user")
        } else if private.mode() & 0o077 != 0 {
            (&self.private, "is open to other users; its mode must be 700")
        } else {
            return Ok(());
        };
        let why = format!("the daemon needs a private directory, and {} {flaw}", path.display());
        Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
    }

    /// `None` if nothing listens.
    pub(super) fn connect(&self) -> io::Result<Option<UnixStream>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match self.check().and_then(|()| self.at_address(os::connect)) {
            Ok(socket) => os::check_peer(&socket).map(|()| Some(socket)),
            Err(error) if matches!(error.kind(), ConnectionRefused | NotFound) => Ok(None),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTSOCK) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `None` if another process holds it. The file is never removed, or two could hold one each.
    pub(super) fn lock(&self) -> io::Result<Option<Lock>> {
        let path = self.file("lock");
        let opened =
            OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path);
        let mut file = opened.map_err(cannot("open", &path))?;
        // A client that starts the daemon hands it the lock as stdin, so that no rival gets between.
        let own = file.metadata()?;
        if let Ok(stdin) = io::stdin().as_fd().try_clone_to_owned().map(File::from)
            && stdin.metadata().is_ok_and(|stdin| is_same(&stdin, &own))
        {
            file = stdin;
        }
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(Lock(file))),
            Err(Errno::WOULDBLOCK) => Ok(None),
            Err(errno) => Err(cannot("lock", &path)(errno.into())),
        }
    }

    /// Whatever has the socket's name is stale, since we hold the lock.
    pub(super) fn listen(&self, _: &Lock) -> io::Result<Listener> {
        let path = self.file("sock");
        _ = fs::remove_file(&path);
        let watch = os::watch_directory(&self.private);
        let socket = self.at_address(|address| UnixListener::bind(address));
        let socket = socket.map_err(cannot("listen on", &path))?;
        socket.set_nonblocking(true)?;
        Ok(Listener { socket, watch, file: fs::symlink_metadata(&path)?, path })
    }

    /// A path that is too long for an address is reached through a link that lasts for a moment.
    fn at_address<T>(&self, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.file("sock");
        if path.as_os_str().len() <= MAX_ADDRESS {
            return work(&path);
        }
        let mut temporary = tempfile::Builder::new();
        let link =
            temporary.prefix("steadfast-").make_in("/tmp", |at| symlink(&self.private, at))?;
        work(&link.path().join(path.file_name().unwrap_or_default()))
    }
}

impl Lock {
    /// Unlocks explicitly, since closing the file would leave it locked through its copy on stdin.
    pub(super) fn release(self) {
        _ = flock(&self.0, FlockOperation::Unlock);
    }
}

impl Listener {
    /// False once the directory was deleted, after which the name may be a successor's.
    pub(super) fn is_reachable(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|now| is_same(&now, &self.file))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.is_reachable() {
            _ = fs::remove_file(&self.path);
        }
    }
}

fn is_same(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}
