//! The threads that make calls.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::{RwLock, RwLockWriteGuard};

use crate::calls::{Log, Target};
use crate::{HANG, Outcome, wait_until};

#[derive(Default)]
struct Shared {
    /// Held for reading during each call.
    traffic: RwLock<()>,
    successes: AtomicU64,
    finished: AtomicBool,
}

pub struct Callers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl Callers {
    /// Each key begins with `name`, and the calls are logged in `folder`.
    pub fn start(
        target: Arc<impl Target>,
        threads: u64,
        folder: &Path,
        name: &str,
    ) -> Outcome<Self> {
        let shared = Arc::<Shared>::default();
        let spawn = |number| {
            let (target, shared, name) =
                (target.clone(), shared.clone(), format!("{name}-{number}"));
            let mut log = Log::create(folder, &name)?;
            thread::Builder::new().name(name.clone()).spawn(move || {
                for call in (0_u64..).take_while(|_| !shared.finished.load(SeqCst)) {
                    let _turn = shared.traffic.read();
                    let has_succeeded = log.call(&*target, &format!("{name}-{call}"))?;
                    shared.successes.fetch_add(has_succeeded.into(), SeqCst);
                }
                Ok(())
            })
        };
        Ok(Self { threads: (0..threads).map(spawn).collect::<Result<_, _>>()?, shared })
    }

    /// Waits for this many more successful calls.
    pub fn await_successes(&self, more: u64) -> Outcome {
        let successes = || self.shared.successes.load(SeqCst);
        let goal = successes() + more;
        while let so_far = successes()
            && so_far < goal
        {
            wait_until("a call succeeds", || successes() > so_far)?;
        }
        Ok(())
    }

    /// No call is made while the guard lives.
    pub fn pause(&self) -> Outcome<RwLockWriteGuard<'_, ()>> {
        Ok(self.shared.traffic.try_write_for(HANG).ok_or("a call hangs")?)
    }

    pub fn finish(self) -> Outcome {
        self.shared.finished.store(true, SeqCst);
        wait_until("every call has returned", || self.threads.iter().all(JoinHandle::is_finished))?;
        self.threads
            .into_iter()
            .try_for_each(|it| Ok(it.join().map_err(|_| "a caller panicked")??))
    }
}
