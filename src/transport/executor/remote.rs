//! One executor and the one server that it runs: starting both, and ending both.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::input::Input;
use super::launch::Launch;
use super::output::Output;
use super::rpc::{Failed, PROCESS_ID, Rpc};
use crate::transport::worker::Worker;
use crate::transport::{Fault, Inbox, Link, Outgoing, Process, SendError, Stop, process};

/// An executor has as long to answer as it had to start, but no less than this.
const MIN_PATIENCE: Duration = Duration::from_secs(5);
/// For what may be just behind: a server's exit after its goodbye, or the news of that exit.
const MOMENT: Duration = Duration::from_millis(200);
/// The time to end after an interrupt, and again after `process/terminate`.
const GRACE: Duration = Duration::from_secs(2);
const THREAD_EXIT: Duration = Duration::from_secs(5);

pub(super) struct Remote {
    session: Session,
    input: Input,
    mender: Worker,
}

struct Session {
    rpc: Arc<Rpc>,
    output: Arc<Output>,
    inbox: Inbox,
}

impl Remote {
    pub(super) fn start(
        executor: &Process,
        launch: &Launch<'_>,
        inbox: Inbox,
    ) -> Result<Self, Fault> {
        let patience =
            inbox.start_deadline().saturating_duration_since(Instant::now()).max(MIN_PATIENCE);
        let output = Arc::new(Output::new(&inbox));
        let rpc = Rpc::spawn(executor, &inbox, output.clone())
            .map_err(|fault| fault.context("cannot start the executor"))?;
        let session = Session { rpc: Arc::new(rpc), output, inbox };

        let directory = (session.greet().and_then(|greeting| launch.directory(&greeting)))
            .map_err(|fault| fault.with_exit_info(session.dismiss(Stop::Abort), None))?;
        let started = session.launch(launch, &directory).and_then(|()| {
            let (rpc, output) = (session.rpc.clone(), session.output.clone());
            let input = Input::spawn(rpc.clone(), &session.inbox, patience)?;
            Ok((
                input,
                Worker::spawn("mender", &session.inbox, move |_| output.mend(&rpc, patience))?,
            ))
        });
        match started {
            Ok((input, mender)) => Ok(Self { session, input, mender }),
            // A start that got no answer may still have happened.
            Err(fault) => Err(fault.with_exit_info(session.terminate(), None)),
        }
    }
}

impl Session {
    fn greet(&self) -> Result<Value, Fault> {
        let greeted = self.call_at_start("initialize", json!({ "clientName": "steadfast" }));
        greeted
            .and_then(|greeting| {
                self.rpc.notify("initialized", self.inbox.start_deadline()).map(|()| greeting)
            })
            .map_err(|failed| {
                Fault::new(failed.start_kind(), format!("cannot greet the executor: {failed}"))
            })
    }

    fn launch(&self, launch: &Launch<'_>, directory: &str) -> Result<(), Fault> {
        match self.call_at_start("process/start", launch.params(directory)) {
            // The news of a quick exit can overtake the answer.
            Err(failed) if !self.output.has_exited() => Err(launch.refusal(directory, &failed)),
            _ => Ok(()),
        }
    }

    fn call_at_start(&self, method: &str, params: Value) -> Result<Value, Failed> {
        let deadline = self.inbox.start_deadline();
        self.rpc.call_unless(method, params, deadline, &|| self.inbox.is_closed())
    }

    /// The protocol cannot close stdin or send `SIGTERM`. An interrupt is the only polite way.
    fn ask_to_leave(&self) {
        if !self.output.await_end(Instant::now() + MOMENT) {
            let params = json!({ "processId": PROCESS_ID, "signal": "interrupt" });
            let deadline = Instant::now() + GRACE;
            if self.rpc.call("process/signal", params, deadline).is_ok() {
                self.output.await_end(deadline);
            }
        }
    }

    /// Ends the server and then the executor. Returns the server's status, or the executor's if
    /// that went first.
    fn terminate(&self) -> Option<ExitStatus> {
        let deadline = Instant::now() + GRACE;
        let terminated =
            self.rpc.call("process/terminate", json!({ "processId": PROCESS_ID }), deadline);
        if let Ok(result) = terminated {
            let known = result["running"] == true || self.output.has_exited();
            self.output.await_end(if known { deadline } else { Instant::now() + MOMENT });
        }
        // Even after a fault: at the end of its input an executor kills what the server left.
        let executors = self.dismiss(Stop::Graceful);
        let servers = self.output.exit_code().map(process::exit_status);
        servers.or(executors)
    }

    /// Ends the executor. Its status is news only if it is a failure.
    fn dismiss(&self, stop: Stop) -> Option<ExitStatus> {
        self.rpc.end();
        let status = self.rpc.process.close(stop);
        self.output.finish();
        status.filter(|status| !status.success())
    }
}

impl Link for Remote {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        self.input.send(message)
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        if stop == Stop::Graceful {
            self.session.ask_to_leave();
        }
        let status = self.session.terminate();
        self.input.finish(THREAD_EXIT);
        self.mender.join(THREAD_EXIT);
        status
    }
}
