//! The executor transport against a scripted executor. It runs the fault server, whose journal is
//! the ledger that each verdict is checked against.

mod framing;
mod output;
mod scripted;
mod start;
mod writes;

pub use framing::assert_carries_content_length;
pub use scripted::Scripted;
use steadfast::{Executor, mcp};

use crate::library::{Bench, process};
use crate::support::Rig;

/// A client whose server has not been started yet.
fn staged(
    flags: &[&str],
    settings: impl FnOnce(mcp::Builder) -> mcp::Builder,
) -> (Scripted, Bench) {
    let (executor, rig) = (Scripted::new(), Rig::new(flags));
    let transport = Executor::new(executor.process(), process(&rig));
    // One handshake and no probes, so that a test knows each write.
    let plain = |builder: mcp::Builder| builder.era(Some(mcp::Era::Legacy)).health_interval(None);
    (executor, Bench::through(transport, rig, |builder| settings(plain(builder))))
}

fn running() -> (Scripted, Bench) {
    let (executor, bench) = staged(&[], |builder| builder);
    bench.assert_serves("first");
    (executor, bench)
}
