//! rmcp's typed `call_tool`, from tasks or through `block_on`, on either of tokio's runtimes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use steadfast::mcp::Era;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::{Contender, Server, Timing, echo_args, echo_server, on_threads};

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

    pub fn new(mode: Mode, server: &Server) -> Self {
        let mut builder = if mode.multi_thread {
            Builder::new_multi_thread()
        } else {
            Builder::new_current_thread()
        };
        let runtime = builder.enable_all().build().expect("a runtime");
        let lifecycle = match server {
            Server::Stdio(Era::Legacy) => ClientLifecycleMode::Initialize,
            _ => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        // Its default limits are too small for the largest echo, and for the most callers.
        let service = runtime.block_on(async {
            match server {
                Server::Stdio(era) => {
                    let mut command = tokio::process::Command::new(echo_server());
                    command.args(echo_args(*era));
                    let server = TokioChildProcess::builder(command).max_line_length(64 << 20);
                    ().serve_with_lifecycle(server.spawn().expect("the echo server").0, lifecycle)
                        .await
                }
                Server::Http(url) => {
                    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    let config =
                        config.max_json_response_size(64 << 20).max_concurrent_requests(256);
                    // Its own client keeps no connection, and would be slower.
                    let http = reqwest::Client::builder().no_proxy().build().expect("a client");
                    ().serve_with_lifecycle(
                        StreamableHttpClientTransport::with_client(http, config),
                        lifecycle,
                    )
                    .await
                }
            }
        });
        let service = service.expect("a handshake");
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
