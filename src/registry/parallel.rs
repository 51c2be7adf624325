//! One thread for each server, so that none waits for another.

use std::{panic, thread};

/// The results, in the order of `items`. Work that gets no thread is done on this one.
pub(super) fn each<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let spawn = |item| {
            let (thread, work) = (thread::Builder::new().name("steadfast-registry".into()), &work);
            (item, thread.spawn_scoped(scope, move || work(item)))
        };
        let threads: Vec<_> = items.iter().map(spawn).collect();
        let results = threads.into_iter().map(|(item, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            Err(_) => work(item),
        });
        results.collect()
    })
}
