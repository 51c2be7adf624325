//! One file per family of races.
//!
//! A model sets the stage, runs a [`race`], asserts what must hold in every interleaving, and
//! names its outcome. The fake server and [`Rig::finish`] check more invariants in all of them.

mod bound;
mod daemon;
mod deadline;
mod delivery;
mod executor;
mod handle;
mod health;
mod http;
mod idle;
mod journal;
mod late;
mod limit;
mod oauth;
mod observe;
mod recovery;
mod restart;
mod shutdown;
mod start;
mod turn;

use crate::client::{CallOptions, Event};
use crate::connection::Stop;
use crate::explore::Bound::{Preemptions, Unbounded};
use crate::explore::{actor, alone, explore, race};
use crate::fake::{HOUR, Manner, Process, Rig, TICK};
use crate::invariant::Invariant::*;
use crate::lifecycle::State;
use crate::sync::CancelToken;
use crate::world::{advance, let_time_race, pass, settle};

const LOST: &str = "ConnectionLost/Unknown";
