//! OAuth against a mock that is both the server and its issuer. The conformance suite has the rest.

mod command;
pub mod login;
mod refresh;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use steadfast::mcp::Client;
use steadfast::oauth::{FileStore, Login, OAuth};
use steadfast::{Error, Http};
use tempfile::TempDir;

use crate::http::mock::{Kind, Mock, Visit};
use crate::support::PATIENCE;

pub type Pairs = BTreeMap<String, String>;

pub fn pairs(query: &str) -> Pairs {
    let query = query.split_once('?').map_or(query, |it| it.1);
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

struct Books {
    /// The number in the only access token and refresh token that are valid.
    generation: u32,
    is_access_valid: bool,
    rotates: bool,
    /// Whether a refresh token that stands is in each answer again.
    repeats: bool,
    metadata: Value,
    /// What the next requests for a token get in place of an answer. 0 is a hang-up.
    failures: Vec<(u16, &'static str)>,
}

struct World {
    mock: Mock,
    books: Arc<Mutex<Books>>,
    home: TempDir,
}

impl World {
    fn new() -> Self {
        let books = Books {
            generation: 0,
            is_access_valid: false,
            rotates: true,
            repeats: false,
            metadata: json!({}),
            failures: vec![],
        };
        let books = Arc::new(Mutex::new(books));
        let own = books.clone();
        let mock = Mock::new(Kind::Modern, move |visit| serve(visit, &mut own.lock()));
        Self { mock, books, home: TempDir::new().unwrap() }
    }

    fn http(&self, oauth: OAuth) -> Http {
        self.mock.http().oauth(self.stored(oauth))
    }

    fn stored(&self, oauth: OAuth) -> OAuth {
        oauth.store(FileStore::new(self.home.path().join("oauth")))
    }

    fn origin(&self) -> String {
        self.mock.url().trim_end_matches("/mcp").to_owned()
    }

    /// Each has its own transport, as another process would.
    fn client(&self) -> Client {
        Client::builder(self.http(OAuth::new())).timeout(PATIENCE).build()
    }

    fn logged_in() -> Self {
        let world = Self::new();
        let login = world.http(OAuth::new()).login().unwrap();
        login.finish(&approval(login.url())).unwrap();
        world
    }

    fn expire(&self) {
        self.books.lock().is_access_valid = false;
    }

    fn posted(&self, path: &str) -> Vec<Pairs> {
        self.mock.all_seen().iter().filter(|it| it.path == path).map(|it| pairs(&it.body)).collect()
    }

    fn refreshes(&self) -> usize {
        self.posted("/token").iter().filter(|it| it["grant_type"] == "refresh_token").count()
    }
}

/// Where the issuer sends the browser.
fn approval(url: &str) -> String {
    let asked = pairs(url);
    format!("{}?code=CODE&state={}", asked["redirect_uri"], asked["state"])
}

fn charge(client: &Client, key: &str) -> Result<(), Error> {
    client.call_tool("charge", json!({ "key": key })).map(drop)
}

fn asked(login: &Login, name: &str) -> Option<String> {
    pairs(login.url()).remove(name)
}

fn serve(visit: &mut Visit<'_>, books: &mut Books) {
    let origin = format!("http://{}", visit.headers["host"]);
    let answer = match visit.path.split('?').next().unwrap() {
        "/mcp" => {
            let valid = format!("Bearer SECRET-access-{}", books.generation);
            if visit.header("authorization") != Some(&valid) || !books.is_access_valid {
                let echo = visit.header("authorization").unwrap_or_default().to_owned();
                visit.respond(
                    401,
                    &[r#"WWW-Authenticate: Basic realm="x", Bearer scope="read""#],
                    &echo,
                );
            } else if visit.key() == "admin" {
                visit.respond(
                    403,
                    &[r#"WWW-Authenticate: Bearer error="insufficient_scope", scope="admin""#],
                    "",
                );
            }
            return;
        }
        "/.well-known/oauth-protected-resource/mcp" => {
            json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin] })
        }
        "/.well-known/oauth-authorization-server" => {
            let mut metadata =
                json!({ "issuer": origin, "code_challenge_methods_supported": ["S256"] });
            for name in ["authorization", "token", "registration", "revocation"] {
                metadata[format!("{name}_endpoint")] = format!("{origin}/{name}").into();
            }
            metadata.as_object_mut().unwrap().extend(books.metadata.as_object().unwrap().clone());
            metadata
        }
        "/registration" => json!({ "client_id": "registered" }),
        "/revocation" => json!({}),
        "/token" => return issue(visit, books),
        _ => return visit.respond(404, &[], ""),
    };
    visit.respond(200, &[], &answer.to_string());
}

fn issue(visit: &mut Visit<'_>, books: &mut Books) {
    let refresh_token =
        |books: &Books| format!("SECRET-refresh-{}", books.generation * u32::from(books.rotates));
    let given = pairs(&visit.body).remove("refresh_token");
    let is_spent = given.as_ref().is_some_and(|it| *it != refresh_token(books));
    match books.failures.pop().or(is_spent.then_some((400, "invalid_grant"))) {
        Some((0, _)) => visit.hang_up(),
        Some((status, "")) => visit.respond(status, &[], "<html>"),
        Some((status, code)) => visit.respond(
            status,
            &[],
            &json!({ "error": code, "error_description": given }).to_string(),
        ),
        None => {
            (books.generation, books.is_access_valid) = (books.generation + 1, true);
            let access = format!("SECRET-access-{}", books.generation);
            let refresh =
                (books.rotates || books.repeats || given.is_none()).then(|| refresh_token(books));
            visit.respond(
                200,
                &[],
                &json!({ "access_token": access, "refresh_token": refresh }).to_string(),
            );
        }
    }
}
