//! What a login asks for, whom it believes, and what it refuses to open.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use steadfast::ErrorKind;

use super::*;

/// Sends a browser's request, and returns its connection.
pub fn visit(url: &str) -> TcpStream {
    let (host, target) = url["http://".len()..].split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    write!(stream, "GET /{target} HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
    stream
}

#[test]
fn a_call_starts_no_login_and_a_running_client_takes_up_a_later_one() {
    let world = World::new();
    let client = world.client();
    assert!(charge(&client, "a").unwrap_err().to_string().contains("a login is needed"));
    assert!(world.mock.all_seen().iter().all(|it| it.path == "/mcp"));
    let login = world.http(OAuth::new()).login().unwrap();
    login.finish(&approval(login.url())).unwrap();
    client.restart().unwrap();
    charge(&client, "b").unwrap();
}

#[test]
fn the_listener_waits_past_silent_and_foreign_visitors_and_redeems_one_code() {
    let world = World::new();
    let login = world.http(OAuth::new().redirect_url("http://localhost:0/back")).login().unwrap();
    let back = asked(&login, "redirect_uri").unwrap();
    let _silent = TcpStream::connect(back["http://".len()..].split('/').next().unwrap()).unwrap();
    let _foreign = visit(&format!("{back}?code=OTHER&state=guess"));
    assert_eq!(login.wait(Duration::from_millis(100)).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(login.finish("CODE").unwrap_err().kind(), ErrorKind::InvalidInput);

    let (mut browser, mut page) = (visit(&approval(login.url())), String::new());
    login.wait(PATIENCE).unwrap();
    browser.read_to_string(&mut page).unwrap();
    assert!(page.contains("You are logged in"), "{page}");
    login.finish(&approval(login.url())).unwrap_err();
    assert_eq!(Vec::from_iter(world.posted("/token").iter().map(|it| &it["code"])), ["CODE"]);
}

#[test]
fn overrides_let_in_an_issuer_that_a_strict_client_locks_out() {
    let world = World::new();
    let template = &format!("{}/{{tenantid}}", world.origin());
    world.books.lock().metadata =
        json!({ "issuer": template, "code_challenge_methods_supported": null });
    let refusal = world.http(OAuth::new()).login().unwrap_err().to_string();
    assert!(
        refusal.contains(template) && refusal.contains("set it as the OAuth issuer"),
        "{refusal}"
    );

    let oauth = OAuth::new().issuer(template).client_id("app").resource("").scopes(["a&b"]);
    let login = world
        .http(oauth.parameter("access_type", "offline").parameter("state", "x"))
        .login()
        .unwrap();
    let sent = ["client_id", "resource", "scope", "access_type", "code_challenge_method"]
        .map(|it| asked(&login, it));
    assert_eq!(
        sent,
        [Some("app"), None, Some("a&b"), Some("offline"), Some("S256")]
            .map(|it| it.map(Into::into))
    );
    assert_ne!(asked(&login, "state").unwrap(), "x");
    login.finish(&approval(login.url())).unwrap();
    assert!(
        !world.posted("/token")[0].contains_key("resource")
            && world.posted("/registration").is_empty()
    );
    charge(&world.client(), "k").unwrap();
}

#[test]
fn an_endpoint_that_is_no_safe_web_address_is_refused_before_anything_goes_there() {
    for (name, url, why) in [
        ("authorization_endpoint", "file:///etc/passwd", "must begin with http"),
        ("authorization_endpoint", "javascript:alert(1)", "must begin with http"),
        ("token_endpoint", "http://issuer.invalid/token", "not encrypted"),
    ] {
        let world = World::new();
        world.books.lock().metadata = json!({ name: url });
        let refusal = world.http(OAuth::new()).login().unwrap_err().to_string();
        assert!(refusal.contains(why) && world.posted("/registration").is_empty(), "{refusal}");
    }
    let elsewhere = World::new().http(OAuth::new().redirect_url("http://example.invalid/")).login();
    assert!(elsewhere.unwrap_err().to_string().contains("loopback"));
}

#[test]
fn client_credentials_need_no_login_and_share_their_token() {
    let world = World::new();
    let oauth = OAuth::new().client_id("a b").client_secret("SECRET:1").client_credentials();
    let call = || charge(&Client::builder(world.http(oauth.clone())).build(), "k").unwrap();
    (0..2).for_each(|_| call());
    world.expire();
    call();
    let posts = Vec::from_iter(world.mock.all_seen().into_iter().filter(|it| it.path == "/token"));
    assert_eq!(
        (posts.len(), posts[0].header("authorization")),
        (2, Some("Basic YStiOlNFQ1JFVCUzQTE="))
    );
    // They are no user's.
    charge(&world.client(), "k").unwrap_err();
}

#[test]
fn a_login_that_no_call_would_use_or_whose_token_would_be_in_the_clear_is_refused() {
    let world = World::new();
    for server in [world.mock.http(), world.http(OAuth::new()).header("Authorization", "x")] {
        assert_eq!(server.login().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let plain = Http::new("http://server.invalid/mcp").oauth(world.stored(OAuth::new()));
    assert!(plain.login().unwrap_err().to_string().contains("in the clear"));
    assert!(world.mock.all_seen().is_empty());
}

#[test]
fn an_answer_at_another_path_is_not_redeemed() {
    let world = World::new();
    let login = world.http(OAuth::new()).login().unwrap();
    let elsewhere = approval(login.url()).replace("/callback", "/other");
    assert_eq!(login.finish(&elsewhere).unwrap_err().kind(), ErrorKind::InvalidInput);
    login.finish(&approval(login.url())).unwrap();
}

#[test]
fn a_login_is_used_however_its_issuers_bare_origin_is_spelled() {
    let world = World::new();
    let server = world.http(OAuth::new().issuer(world.origin() + "/"));
    let login = server.login().unwrap();
    login.finish(&approval(login.url())).unwrap();
    charge(&Client::builder(server).build(), "k").unwrap();
}

#[test]
fn a_token_for_a_resource_with_a_query_goes_to_no_other() {
    let world = World::new();
    let url = |tenant| format!("{}/mcp?tenant={tenant}", world.origin());
    let server = |tenant, oauth| Http::new(url(tenant)).oauth(world.stored(oauth));
    let login = server("a", OAuth::new().resource(url("a"))).login().unwrap();
    login.finish(&approval(login.url())).unwrap();
    let call = |tenant| charge(&Client::builder(server(tenant, OAuth::new())).build(), "k");
    call("a").unwrap();
    assert_eq!(call("b").unwrap_err().kind(), ErrorKind::Unauthorized);
}
