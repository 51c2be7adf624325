//! Any mixture of what the applications' variables are made of.

use proptest::prelude::*;

use super::*;

const PIECES: [&str; 20] = [
    "$",
    "${",
    "{",
    "}",
    "%",
    "env:",
    "input:",
    ":-",
    ":",
    "TOKEN",
    "LOOP",
    "UNSET",
    "workspaceFolder",
    "/",
    "\\",
    "~",
    " ",
    "é",
    "\0",
    "user_config.",
];
const FILES: [(&str, &str); 6] = [
    (".mcp.json", "mcpServers"),
    (".cursor/mcp.json", "mcpServers"),
    (".gemini/settings.json", "mcpServers"),
    (".roo/mcp.json", "mcpServers"),
    (".vscode/mcp.json", "servers"),
    ("opencode.json", "mcp"),
];

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_value_panics_hangs_or_shows_a_secret(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..12),
        (file, key) in prop::sample::select(&FILES[..]),
    ) {
        let (project, text) = (Project::new(), pieces.concat());
        let local = match key {
            "mcp" => json!({ "type": "local", "command": ["x", text], "environment": { "A": text } }),
            _ => json!({ "command": "x", "args": [text], "env": { "A": text } }),
        };
        let remote = json!({ "url": format!("http://a.test/{text}"), "headers": { "A": text } });
        let reader = ConfigReader::new().env([("TOKEN", SECRET), ("LOOP", "${LOOP}$LOOP{env:LOOP}")]);
        let config = reader.parse(&json!({ key: { "a": local, "b": remote } }).to_string(), project.path(file)).unwrap();
        prop_assert_eq!(config.servers().len(), 2);
        let shown = format!("{config:?}");
        prop_assert!(!shown.contains(SECRET), "{}", shown);
    }
}
