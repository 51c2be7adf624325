//! The client that the official MCP conformance suite drives.
//!
//! The suite gives the server's URL as the last argument, and the scenario in the environment. The
//! client finds out the era by itself, logs in when it is refused, and uses all that the server offers.

use std::env;
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};
use steadfast::mcp::{self, Content, Elicited, SamplingResult};
use steadfast::oauth::{FileStore, OAuth};
use steadfast::{ErrorKind, Http, RpcError, WeakClient};

/// In this scenario, a call made while another waits for input must carry none of that one's state.
const ROUNDS: &str = "sep-2322-client-request-state";

const MAX_LOGINS: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args().skip(1).last().ok_or("usage: conformance URL")?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let context: Value = match env::var("MCP_CONFORMANCE_CONTEXT") {
        Ok(context) => serde_json::from_str(&context)?,
        Err(_) => Value::Null,
    };

    let folder = tempfile::tempdir()?;
    let server =
        Http::new(url).oauth(oauth(&scenario, &context).store(FileStore::new(folder.path())));
    let (client, mut logins) = (connect(server.clone(), scenario == ROUNDS), 0);
    loop {
        let outcome = use_everything(&client, &scenario, &context);
        let error = outcome.as_ref().err().and_then(|it| it.downcast_ref::<steadfast::Error>());
        if logins == MAX_LOGINS || error.is_none_or(|it| it.kind() != ErrorKind::Unauthorized) {
            return outcome;
        }
        logins += 1;
        let login = server.login()?;
        login.finish(&redirection_of(login.url())?)?;
    }
}

fn oauth(scenario: &str, context: &Value) -> OAuth {
    let mut oauth =
        OAuth::new().client_metadata_url("https://conformance-test.local/client-metadata.json");
    let given = |name: &str| context[name].as_str().into_iter();
    oauth = given("client_id").fold(oauth, OAuth::client_id);
    oauth = given("client_secret").fold(oauth, OAuth::client_secret);
    oauth = given("private_key_pem").fold(oauth, OAuth::private_key);
    if scenario.contains("client-credentials") { oauth.client_credentials() } else { oauth }
}

/// Stands in for the user and the browser, since the suite's issuer approves at once.
fn redirection_of(url: &str) -> Result<String, Box<dyn Error>> {
    let place = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
    let (host, target) = place.ok_or("the issuer is not plain HTTP")?;
    let mut stream = TcpStream::connect(host)?;
    write!(stream, "GET /{target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    Ok(lines
        .find_map(|line| line.strip_prefix("Location: ").map(Into::into))
        .ok_or("no redirect")?)
}

fn use_everything(
    client: &mcp::Client,
    scenario: &str,
    context: &Value,
) -> Result<(), Box<dyn Error>> {
    client.start()?;
    let offered = client.server_info().ok_or("no handshake")?.capabilities;
    let tools = client.list_tools()?;
    if let Some(calls) = context["toolCalls"].as_array() {
        for call in calls {
            client.call_tool(
                call["name"].as_str().ok_or("a call has no name")?,
                &call["arguments"],
            )?;
        }
    } else if scenario != "json-schema-ref-no-deref" {
        for tool in tools {
            client.call_tool(&tool.name, required_arguments(&tool.input_schema))?;
        }
    }
    if offered.contains_key("resources") {
        for resource in client.list_resources()? {
            client.read_resource(&resource.uri)?;
        }
    }
    if offered.contains_key("prompts") {
        for prompt in client.list_prompts()? {
            client.get_prompt(&prompt.name, &[])?;
        }
    }
    Ok(())
}

fn connect(server: Http, interleave: bool) -> mcp::Client {
    let handle = Arc::new(OnceLock::<WeakClient<mcp::Mcp>>::new());
    let own = handle.clone();
    let client = mcp::Client::builder(server)
        .on_elicitation(move |_, _| {
            if let Some(client) = own.get().filter(|_| interleave).and_then(WeakClient::upgrade) {
                let failed = |error| RpcError::new(RpcError::INTERNAL_ERROR, format!("{error}"));
                client.call_tool("test_mrtr_unrelated", ()).map_err(failed)?;
            }
            // Every field is left to its default.
            Ok(Elicited::Accept(Map::new()))
        })
        .on_sampling(|_, _| Ok(SamplingResult::new("none", Content::from_text("Hello"))))
        .on_roots(|_| Ok(Vec::new()))
        .build();
    handle.get_or_init(|| client.downgrade());
    client
}

/// A value of the right type for each argument that a tool requires.
fn required_arguments(schema: &Value) -> Map<String, Value> {
    let names = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let sample = |name| match schema["properties"][name]["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("text"),
    };
    names.map(|name| (name.to_owned(), sample(name))).collect()
}
