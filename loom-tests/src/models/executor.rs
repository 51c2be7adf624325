//! A write to an executor, against the resumption of its session and its own end.

use std::sync::Arc;

use super::*;
use crate::sync::Mutex;
use crate::unanswered::{Copies, Unanswered};

#[test]
fn a_write_against_a_resumption() {
    explore(Unbounded, &["None", "One", "Several"], || {
        let shared = Arc::new((Unanswered::default(), Mutex::new(0)));
        let connections = shared.clone();
        shared.0.add(1, "write".into());
        let (copies, ()) = race(
            || shared.0.withdraw(1),
            move || {
                let (unanswered, written) = &*connections;
                for _ in ["the first", "its successor"] {
                    while unanswered.take_due().is_some() {
                        *written.lock() += 1;
                    }
                    unanswered.repeat_all();
                }
            },
        );
        let written = [Copies::None, Copies::One, Copies::Several][*shared.1.lock()];
        AtMostOnce.holds(copies == written, "the sender has a false count of its copies");
        format!("{copies:?}")
    });
}
