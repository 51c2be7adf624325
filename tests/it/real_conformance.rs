//! The official conformance suite's scored client scenarios and those for client credentials, run on `examples/conformance.rs`.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::installed;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each run, with how many checks it must pass. The suite also succeeds when no check ran.
const RUNS: [(&str, &str, usize); 11] = [
    ("2025-11-25", "initialize", 1),
    ("2025-11-25", "tools_call", 2),
    ("2025-11-25", "elicitation-sep1034-client-defaults", 5),
    ("2025-11-25", "sse-retry", 3),
    ("2026-07-28", "tools_call", 2),
    ("2026-07-28", "request-metadata", 8),
    ("2026-07-28", "sep-2322-client-request-state", 7),
    ("2026-07-28", "http-standard-headers", 9),
    ("2026-07-28", "http-custom-headers", 18),
    ("2026-07-28", "http-invalid-tool-headers", 12),
    ("2026-07-28", "json-schema-ref-no-deref", 1),
];

/// Each is scored for both revisions.
const AUTH: &str = "metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd \
    pre-registration token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none \
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined \
    scope-step-up scope-retry-limit";
const MODERN_AUTH: &str = "resource-mismatch offline-access-scope offline-access-not-supported \
    authorization-server-migration metadata-issuer-mismatch iss-supported iss-not-advertised \
    iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized";
const UNSCORED_AUTH: [(&str, &str); 4] = [
    ("", "client-credentials-basic"),
    ("", "client-credentials-jwt"),
    ("2025-03-26", "2025-03-26-oauth-metadata-backcompat"),
    ("2025-03-26", "2025-03-26-oauth-endpoint-fallback"),
];
/// In these the client must refuse, or give up.
const REFUSALS: &str = "scope-retry-limit resource-mismatch metadata-issuer-mismatch \
    iss-supported-missing iss-wrong-issuer iss-unexpected iss-normalized";

fn build_client() -> String {
    let build = Command::new(env!("CARGO"))
        .current_dir(ROOT)
        .args(["build", "--example", "conformance", "--all-features", "--message-format=json"])
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let mut messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<Value>();
    messages.find_map(|message| Some(message.unwrap()["executable"].as_str()?.to_owned())).unwrap()
}

/// Returns how many checks passed, or the suite's report if it did not succeed.
fn run(client: &str, revision: &str, scenario: &str) -> Result<usize, String> {
    let results = tempfile::tempdir().unwrap();
    let suite = Command::new(installed("node24/bin/node"))
        // Without this, the suite listens on every interface.
        .args(["--require", &format!("{ROOT}/tests/servers/loopback.cjs")])
        .args(["--require", &format!("{ROOT}/tests/servers/bind_at_once.cjs")])
        .arg(installed("conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js"))
        // The command goes through a shell, which must not split the path.
        .env("CLIENT", client)
        .args(["client", "--command", r#""$CLIENT""#, "--timeout", "120000"])
        .args(["--spec-version", revision].iter().filter(|_| !revision.is_empty()))
        .args(["--scenario", scenario, "--output-dir"])
        .arg(results.path())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&suite.stderr);
    // Some scenarios excuse a client that fails.
    let must_refuse = REFUSALS.split(' ').any(|it| scenario.strip_prefix("auth/") == Some(it));
    if !suite.status.success() || report.contains("Client exited with code") != must_refuse {
        return Err(report.into_owned());
    }
    // A slash in the scenario's name makes a folder.
    let folder = results.path().join(scenario.split_once('/').unwrap_or_default().0);
    let saved = fs::read_dir(folder).ok().and_then(|mut it| it.next()).ok_or("it was skipped")?;
    let checks = fs::read(saved.unwrap().path().join("checks.json")).unwrap();
    let checks: Vec<Value> = serde_json::from_slice(&checks).unwrap();
    if let Some(warning) = checks.iter().find(|check| check["status"] == "WARNING") {
        return Err(warning.to_string());
    }
    Ok(checks.iter().filter(|check| check["status"] == "SUCCESS").count())
}

#[test]
#[ignore = "needs tests/servers/install"]
fn every_core_client_scenario_passes_all_its_checks() {
    let client = build_client();
    let mut flaws = Vec::new();
    for (revision, scenario, expected) in RUNS {
        match run(&client, revision, scenario) {
            Ok(passed) if passed == expected => println!("{revision} {scenario}: {passed} checks"),
            Ok(passed) => {
                flaws.push(format!("{revision} {scenario}: {passed} checks, not {expected}"))
            }
            Err(report) => flaws.push(format!("{revision} {scenario}:\n{report}")),
        }
    }
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn every_scored_auth_scenario_and_client_credentials_pass() {
    let (client, mut flaws) = (build_client(), Vec::new());
    let both = AUTH.split(' ').flat_map(|name| [("2025-11-25", name), ("2026-07-28", name)]);
    let scored: Vec<_> =
        both.chain(MODERN_AUTH.split(' ').map(|name| ("2026-07-28", name))).collect();
    assert_eq!(scored.len() + RUNS.len(), 50);
    for (revision, name) in scored.into_iter().chain(UNSCORED_AUTH) {
        match run(&client, revision, &format!("auth/{name}")) {
            Ok(passed @ 1..) => println!("{revision} {name}: {passed} checks"),
            other => flaws.push(format!("{revision} {name}: {}", other.err().unwrap_or_default())),
        }
    }
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
}
