//! The least that calls a tool with rmcp.

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = std::env::args().nth(1).ok_or("name a server")?;
    let client = ().serve(TokioChildProcess::new(tokio::process::Command::new(server))?).await?;
    let arguments = serde_json::Map::from_iter([("text".into(), "hello".into())]);
    let call = CallToolRequestParams::new("echo").with_arguments(arguments);
    let result = client.call_tool(call).await?;
    println!("{}", result.content[0].as_text().ok_or("no text")?.text);
    Ok(())
}
