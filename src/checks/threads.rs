//! A thread that is joined with a deadline.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::bounded;

use super::HANG;
use crate::sync::threads::Thread;

#[test]
fn it_is_joined_only_once_it_has_ended_and_knows_itself() {
    let ((give, take), (tell, told)) = (bounded::<Arc<Thread>>(0), bounded(1));
    let work = move || tell.send(take.recv().unwrap().is_current()).unwrap();
    let thread = Arc::new(Thread::spawn("check", work).unwrap());
    assert!(!thread.is_current() && !thread.try_join() && !thread.join_until(Instant::now()));
    give.send(thread.clone()).unwrap();
    assert!(thread.join_until(Instant::now() + HANG) && told.recv().unwrap());
}
