//! rmcp's typed `call_tool`, from tasks or through `block_on`, on either of tokio's runtimes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::TokioChildProcess;
use steadfast::mcp::Era;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::{Contender, Timing, echo_args, echo_server, on_threads};

type Service = RunningService<RoleClient, ()>;

#[derive(Clone, Copy)]
pub struct Mode {
    name: &'static str,
    blocking: bool,
    multi_thread: bool,
}

pub struct Sdk {
    service: Arc<Service>,
    runtime: Runtime,
    mode: Mode,
}

impl Sdk {
    pub const MODES: [Mode; 4] = [
        Mode { name: "rmcp async, one thread", blocking: false, multi_thread: false },
        Mode { name: "rmcp async, multi-thread", blocking: false, multi_thread: true },
        Mode { name: "rmcp block_on, one thread", blocking: true, multi_thread: false },
        Mode { name: "rmcp block_on, multi-thread", blocking: true, multi_thread: true },
    ];

    pub fn new(mode: Mode, era: Era) -> Self {
        let mut builder = if mode.multi_thread {
            Builder::new_multi_thread()
        } else {
            Builder::new_current_thread()
        };
        let runtime = builder.enable_all().build().expect("a runtime");
        let lifecycle = match era {
            Era::Legacy => ClientLifecycleMode::Initialize,
            _ => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        let service = runtime.block_on(async {
            let mut command = tokio::process::Command::new(echo_server());
            command.args(echo_args(era));
            // Its default limit is too small for the largest echo.
            let server = TokioChildProcess::builder(command).max_line_length(64 << 20);
            let (server, _) = server.spawn().expect("the echo server");
            ().serve_with_lifecycle(server, lifecycle).await.expect("a handshake")
        });
        Self { service: Arc::new(service), runtime, mode }
    }

    async fn on_tasks(&self, text: &str, callers: usize, calls: usize) -> Timing {
        let text: Arc<str> = text.into();
        let began = Instant::now();
        let caller = |_| {
            let (service, text) = (self.service.clone(), text.clone());
            async move {
                let mut each = Vec::with_capacity(calls);
                for _ in 0..calls {
                    each.push(call(&service, &text).await);
                }
                each
            }
        };
        let each = (0..callers).map(caller).collect::<JoinSet<_>>().join_all().await;
        Timing { whole: began.elapsed(), each: each.concat() }
    }
}

impl Contender for Sdk {
    fn name(&self) -> &'static str {
        self.mode.name
    }

    fn run(&self, text: &str, callers: usize, calls: usize) -> Timing {
        if self.mode.blocking {
            on_threads(callers, calls, || self.runtime.block_on(call(&self.service, text)))
        } else {
            self.runtime.block_on(self.on_tasks(text, callers, calls))
        }
    }
}

async fn call(service: &Service, text: &str) -> Duration {
    let arguments = serde_json::Map::from_iter([("text".into(), text.into())]);
    let began = Instant::now();
    let call = CallToolRequestParams::new("echo").with_arguments(arguments);
    let result = service.call_tool(call).await.expect("an echo");
    let took = began.elapsed();
    assert!(result.content[0].as_text().is_some_and(|block| block.text == text));
    took
}
