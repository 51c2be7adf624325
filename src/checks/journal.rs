//! Random events go to the stores of several processes on one file, and to a table of keys.

use std::collections::BTreeMap;
use std::time::SystemTime;

use proptest::prelude::*;
use tempfile::TempDir;

use super::check;
use crate::journal::key::Outcome;
use crate::journal::store::{Claim, Intent, Store};
use crate::journal::{KeyState, Resolution};

const PROCESSES: usize = 3;
const KEYS: [&str; 2] = ["a", "b"];

/// Why a call may be sent again.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Safety {
    None,
    Idempotent,
    Argument,
}

#[derive(Clone, Copy, Debug)]
enum End {
    Answer,
    NotSent,
    Unknown,
    Task,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Claim {
        process: usize,
        key: &'static str,
        arguments: u8,
        safety: Safety,
    },
    /// Of the run with this age. For one that has ended, it is a late outcome.
    End(usize, End),
    Crash(usize),
    Resolve(&'static str, Resolution),
    Prune,
}

fn event() -> impl Strategy<Value = Event> {
    use End::*;
    any::<[u8; 5]>().prop_map(|bytes| {
        let [pick, a, b, c, d] = bytes.map(usize::from);
        let (process, key) = (a % PROCESSES, KEYS[b % KEYS.len()]);
        let safety = [Safety::None, Safety::Idempotent, Safety::Argument][c % 3];
        match pick {
            0..110 => Event::Claim { process, key, arguments: (d < 20).into(), safety },
            110..200 => {
                Event::End(a % 3, [Answer, NotSent, Unknown, Unknown, Task, NotSent][b % 6])
            }
            200..220 => Event::Crash(process),
            220..245 => Event::Resolve(key, [Resolution::Ran, Resolution::NotRun][c % 2]),
            _ => Event::Prune,
        }
    })
}

struct Key {
    state: KeyState,
    arguments: u8,
    run: i64,
    process: usize,
    follows_doubt: bool,
    has_task: bool,
    /// Whether every run that may have had an effect had the idempotency argument.
    is_covered: bool,
    idempotency_key: Option<String>,
}

struct World {
    stores: Vec<Store>,
    keys: BTreeMap<&'static str, Key>,
    /// The runs of the living processes, oldest first.
    runs: Vec<(i64, usize, &'static str)>,
    claims: i64,
    directory: TempDir,
}

impl World {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let stores = (0..PROCESSES).map(|_| open(&directory)).collect();
        Self { stores, keys: BTreeMap::new(), runs: Vec::new(), claims: 0, directory }
    }

    fn apply(&mut self, event: Event) {
        match event {
            Event::Claim { process, key, arguments, safety } => {
                self.claim(process, key, arguments, safety);
            }
            Event::End(age, end) => self.end(age, end),
            Event::Crash(process) => {
                self.stores[process] = open(&self.directory);
                self.runs.retain(|run| run.1 != process);
                let running = self.keys.values_mut().filter(|it| it.state == KeyState::Running);
                running
                    .filter(|it| it.process == process)
                    .for_each(|it| it.state = KeyState::Unknown);
            }
            Event::Resolve(name, resolution) => {
                let key = self.keys.get_mut(name);
                let before = self.stores[0].resolve(name, resolution).unwrap();
                assert_eq!(before, key.as_ref().map(|it| it.state));
                if let Some(key) = key.filter(|it| it.state == KeyState::Unknown) {
                    let has_run = resolution == Resolution::Ran;
                    key.state = if has_run { KeyState::Answered } else { KeyState::NotSent };
                    key.has_task = false;
                }
            }
            Event::Prune => {
                self.stores[0].prune(0, SystemTime::now()).unwrap();
                self.keys.retain(|_, it| matches!(it.state, KeyState::Running | KeyState::Unknown));
            }
        }
        for (store, name) in self.stores.iter().flat_map(|store| KEYS.map(|name| (store, name))) {
            let stored = store.entry(name).unwrap().map(|entry| entry.state);
            assert_eq!(stored, self.keys.get(name).map(|it| it.state), "{name}");
        }
    }

    fn claim(&mut self, process: usize, name: &'static str, arguments: u8, safety: Safety) {
        self.claims += 1;
        let (run, has_argument) = (self.claims, safety == Safety::Argument);
        let claim = self.stores[process].claim(&Intent {
            key: name.into(),
            server: None,
            tool: "t".into(),
            digest: [arguments; 32],
            run,
            idempotency_argument: has_argument.then(|| "key".into()),
            needs_key: has_argument,
            is_idempotent: safety == Safety::Idempotent,
            may_replay: true,
        });
        let old = self.keys.get(name);
        let doubt = old.filter(|it| it.state == KeyState::Unknown);
        let may_send =
            doubt.is_none_or(|it| safety == Safety::Idempotent || (has_argument && it.is_covered));
        let has_task = doubt.is_some_and(|it| it.has_task);
        let grant = match (claim.unwrap(), old.map(|it| it.state)) {
            (claim, _) if old.is_some_and(|it| it.arguments != arguments) => {
                return assert_eq!(claim, Claim::Mismatch("other arguments"));
            }
            (claim, Some(KeyState::Running)) => return assert_eq!(claim, Claim::Busy),
            (claim, Some(KeyState::Answered)) => {
                return assert!(matches!(claim, Claim::Answered(_)));
            }
            (claim, _) if !may_send && !has_task => return assert_eq!(claim, Claim::Unresolved),
            (Claim::Granted(grant), _) => grant,
            (claim, _) => panic!("{claim:?}"),
        };
        let follows_doubt = doubt.is_some();
        assert_eq!(
            (grant.follows_doubt, grant.may_send, grant.task.is_some()),
            (follows_doubt, may_send, has_task)
        );
        let earlier = old.and_then(|it| it.idempotency_key.as_ref());
        assert!(earlier.is_none_or(|it| Some(it) == grant.idempotency_key.as_ref()));
        assert!(grant.idempotency_key.is_some() || !has_argument);
        let is_covered = doubt.is_none_or(|it| it.is_covered) && (has_argument || !may_send);
        let (state, idempotency_key) = (KeyState::Running, grant.idempotency_key);
        let key = Key {
            state,
            arguments,
            run,
            process,
            follows_doubt,
            has_task,
            is_covered,
            idempotency_key,
        };
        self.keys.insert(name, key);
        self.runs.push((run, process, name));
    }

    fn end(&mut self, age: usize, end: End) {
        use KeyState::*;
        let Some(&(run, process, name)) = self.runs.iter().rev().nth(age) else { return };
        let store = &self.stores[process];
        let stored = match end {
            End::Answer => store.finish(name, run, &Outcome::Answered("{}".into())),
            End::NotSent => store.finish(name, run, &Outcome::NotSent),
            End::Unknown => store.finish(name, run, &Outcome::Unknown(None)),
            End::Task => store.finish(name, run, &Outcome::Task("t1".into())),
        };
        stored.unwrap();
        let Some(key) = self.keys.get_mut(name).filter(|it| it.run == run) else { return };
        match (end, key.state) {
            (End::Answer, _) => key.state = Answered,
            (End::NotSent, Running | Unknown) if key.follows_doubt => key.state = Unknown,
            (End::NotSent, Running | Unknown) => (key.state, key.has_task) = (NotSent, false),
            (End::Unknown, Running) => key.state = Unknown,
            (End::Task, Running) => key.has_task = true,
            _ => {}
        }
    }
}

fn open(directory: &TempDir) -> Store {
    Store::open(&directory.path().join("db")).unwrap()
}

#[test]
fn every_process_sees_each_key_as_the_table_has_it() {
    check(
        "proptest-regressions/journal.txt",
        200,
        prop::collection::vec(event(), 0..60),
        |events| {
            let mut world = World::new();
            events.into_iter().for_each(|event| world.apply(event));
        },
    );
}
