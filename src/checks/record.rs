//! Every history of a call, up to five steps, against what its verdict must mean.

use crate::Delivery::{self, Answered, NotSent, Unknown};
use crate::client::record::DeliveryRecord;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Read(Delivery),
    Write(Delivery),
    Interrupted,
    Checkpoint,
}
use Step::*;

const STEPS: [Step; 8] = [
    Read(NotSent),
    Read(Unknown),
    Read(Answered),
    Write(NotSent),
    Write(Unknown),
    Write(Answered),
    Interrupted,
    Checkpoint,
];

fn explore(record: DeliveryRecord, history: &mut Vec<Step>) {
    let in_doubt = history.contains(&Write(Unknown));
    let sent =
        history.iter().any(|step| matches!(step, Read(what) | Write(what) if *what != NotSent));
    let delivery = match history.last() {
        _ if !sent => NotSent,
        Some(Read(Answered) | Write(Answered)) if !in_doubt => Answered,
        _ => Unknown,
    };
    assert_eq!(record.verdict(false), delivery, "{history:?}");
    assert_eq!(record.verdict(true), if sent { delivery } else { Unknown }, "{history:?}");

    let unsaved = history.rsplit(|step| *step == Checkpoint).next().unwrap();
    let would_repeat = in_doubt || unsaved.contains(&Write(Answered));
    assert_eq!(record.is_repeatable(), !would_repeat, "{history:?}");

    if history.len() == 5 {
        return;
    }
    for step in STEPS {
        history.push(step);
        let next = match step {
            Read(outcome) => record.after(outcome, true),
            Write(outcome) => record.after(outcome, false),
            Interrupted => record.interrupted(),
            Checkpoint => record.checkpoint(),
        };
        explore(next, history);
        history.pop();
    }
}

#[test]
fn every_history_gets_its_verdict() {
    explore(DeliveryRecord::CLEAN, &mut Vec::new());
}
