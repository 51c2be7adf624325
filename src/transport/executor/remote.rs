//! One executor and the one server that it runs: starting both, and ending both.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Place;
use super::input::Input;
use super::launch::Launch;
use super::output::Output;
use super::rpc::{Answer, PROCESS_ID, Rpc, RpcFailure};
use super::stdio::StdioChannel;
use super::unanswered::Copies;
use crate::sync::after;
use crate::transport::worker::Worker;
use crate::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, process};

/// An executor has as long to answer as it had to start, but no less than this.
const MIN_RPC_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait for an exit that is probably under way, or whose notification has not yet arrived.
const EXIT_DELAY: Duration = Duration::from_millis(200);
/// The time to end after an interrupt, and again after `process/terminate`.
const GRACE: Duration = Duration::from_secs(2);
const THREAD_EXIT: Duration = Duration::from_secs(5);

pub(super) struct ExecutorLink {
    client: ExecutorClient,
    input: Input,
    gap_filler: Worker,
}

struct ExecutorClient {
    rpc: Arc<Rpc>,
    output: Arc<Output>,
    inbox: Inbox,
}

impl ExecutorLink {
    pub(super) fn start(
        executor: &Place,
        launch: &Launch<'_>,
        inbox: Inbox,
    ) -> Result<Self, Fault> {
        let rpc_timeout =
            inbox.start_deadline().saturating_duration_since(Instant::now()).max(MIN_RPC_TIMEOUT);
        let output = Arc::new(Output::new(&inbox));
        let (rpc, greeting) = match executor {
            Place::Command(command) => Rpc::new(&inbox, output.clone(), |reader| {
                Ok((StdioChannel::spawn(command, reader, &inbox)?, None))
            })?,
            #[cfg(feature = "websocket")]
            Place::Url(endpoint) => Rpc::new(&inbox, output.clone(), |reader| {
                let (channel, info) = super::websocket::WebSocketChannel::open(
                    endpoint,
                    reader,
                    &inbox,
                    rpc_timeout,
                )?;
                Ok((channel, Some(info)))
            })?,
        };
        let client = ExecutorClient { rpc: Arc::new(rpc), output, inbox };

        let directory = (greeting
            .map_or_else(|| client.initialize(), Ok)
            .and_then(|info| launch.directory(&info)))
        .map_err(|fault| fault.with_exit_info(client.stop_executor(Stop::Abort), None))?;
        let started = client.launch(launch, &directory).and_then(|()| {
            let (rpc, output) = (client.rpc.clone(), client.output.clone());
            let input = Input::spawn(rpc.clone(), &client.inbox, rpc_timeout)?;
            let read = move |from: u64| {
                let result =
                    rpc.call("process/read", read_params(from), after(Instant::now(), rpc_timeout));
                result.map_err(|failed| failed.to_string())
            };
            Ok((input, Worker::spawn("gaps", &client.inbox, move |_| output.fill_gaps(read))?))
        });
        match started {
            Ok((input, gap_filler)) => Ok(Self { client, input, gap_filler }),
            // Terminate, since the server may have started even though `process/start` got no answer.
            Err(fault) => Err(fault.with_exit_info(client.terminate(), None)),
        }
    }
}

fn read_params(after: u64) -> Value {
    json!({ "processId": PROCESS_ID, "afterSeq": after, "waitMs": 0 })
}

impl ExecutorClient {
    fn initialize(&self) -> Result<Value, Fault> {
        let (answered, _) = self.call_at_start("initialize", json!({ "clientName": "steadfast" }));
        answered
            .and_then(|info| {
                self.rpc.notify("initialized", self.inbox.start_deadline()).map(|()| info)
            })
            .map_err(|failed| {
                Fault::new(failed.start_kind(), format!("cannot greet the executor: {failed}"))
            })
    }

    fn launch(&self, launch: &Launch<'_>, directory: &str) -> Result<(), Fault> {
        let started = match self.call_at_start("process/start", launch.params(directory)) {
            // The first copy may have started it.
            (Err(refusal), Copies::Several) => {
                match self.call_at_start("process/read", read_params(0)).0 {
                    Err(RpcFailure::Refused(_)) => Err(refusal),
                    read => read,
                }
            }
            (answer, _) => answer,
        };
        match started {
            // A server that exited at once did start, and its exit can be reported before the answer.
            Err(failed) if !self.output.has_exited() => Err(launch.refusal(directory, &failed)),
            _ => Ok(()),
        }
    }

    fn call_at_start(&self, method: &str, params: Value) -> Answer {
        let deadline = self.inbox.start_deadline();
        self.rpc.call_unless(method, params, deadline, &|| self.inbox.is_closed())
    }

    /// The protocol cannot close stdin or send `SIGTERM`. An interrupt is the only polite way.
    fn interrupt_server(&self) {
        if !self.output.await_end(Instant::now() + EXIT_DELAY) {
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
            self.output.await_end(if known { deadline } else { Instant::now() + EXIT_DELAY });
        }
        // Graceful even after a fault: once its stdin ends, an executor kills the server's children.
        let executors = self.stop_executor(Stop::Graceful);
        let servers = self.output.exit_code().map(process::exit_status);
        servers.or(executors)
    }

    /// Ends the executor. Returns its status only if that is a failure.
    fn stop_executor(&self, stop: Stop) -> Option<ExitStatus> {
        self.rpc.end();
        let status = self.rpc.channel.close(stop);
        self.output.finish();
        status.filter(|status| !status.success())
    }
}

impl Link for ExecutorLink {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        self.input.send(message)
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        if stop == Stop::Graceful || !self.client.inbox.was_called() {
            self.client.interrupt_server();
        }
        let status = self.client.terminate();
        self.input.finish(THREAD_EXIT);
        self.gap_filler.join(THREAD_EXIT);
        status
    }
}
