//! A refresh is a call that must not run twice.

use std::thread;

use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::Unauthorized;

use super::*;
use crate::library::failure;

#[test]
fn racing_threads_of_several_clients_redeem_a_token_once() {
    let world = World::logged_in();
    let clients = [(); 4].map(|()| world.client());
    for round in 1..=5 {
        world.expire();
        thread::scope(|scope| {
            clients
                .iter()
                .cycle()
                .take(12)
                .for_each(|it| _ = scope.spawn(|| charge(it, "k").unwrap()));
        });
        assert_eq!((world.refreshes(), world.mock.ledger().len()), (round, round * 12));
    }
}

#[test]
fn a_refresh_that_is_declined_for_now_keeps_its_token_and_shows_it_nowhere() {
    for failure in [(503, ""), (500, "server_error"), (429, ""), (400, "temporarily_unavailable")] {
        let world = World::logged_in();
        world.expire();
        world.books.lock().failures = vec![failure; 20];
        let error = charge(&world.client(), "a").unwrap_err();
        assert!(
            error.delivery() == NotSent && !format!("{error:?}").contains("SECRET"),
            "{error:?}"
        );
        world.books.lock().failures.clear();
        charge(&world.client(), "b").unwrap();
    }
}

#[test]
fn a_token_that_may_be_spent_is_not_sent_again() {
    for (status, code, words) in [
        (0, "", "got no answer"),
        (504, "", "got no answer"),
        (502, "Bad Gateway", "got no answer"),
        (401, "invalid_grant", "has ended"),
    ] {
        let world = World::logged_in();
        world.expire();
        world.books.lock().failures = vec![(status, code)];
        charge(&world.client(), "a").unwrap_err();
        let error = failure(
            charge(&world.client(), "b"),
            NotSent,
            Unauthorized,
            &[words, "a login is needed"],
        );
        assert!(world.refreshes() == 1 && !format!("{error:?}").contains("SECRET"), "{error:?}");
        // The access token was not thrown away with it.
        world.books.lock().is_access_valid = true;
        charge(&world.client(), "c").unwrap();
    }
}

#[test]
fn a_token_that_does_not_rotate_is_kept_and_may_be_sent_again() {
    for repeats in [false, true] {
        let world = World::new();
        world.books.lock().rotates = false;
        world.books.lock().repeats = repeats;
        let login = world.http(OAuth::new()).login().unwrap();
        login.finish(&approval(login.url())).unwrap();
        for failures in [vec![], vec![(0, "")]] {
            world.expire();
            world.books.lock().failures = failures;
            charge(&world.client(), "k").unwrap();
        }
        assert_eq!(world.refreshes(), 3);
    }
}

#[test]
fn a_missing_scope_is_asked_for_by_the_next_login_and_proves_nothing() {
    let world = World::logged_in();
    failure(charge(&world.client(), "admin"), Unknown, Unauthorized, &["lacks a scope"]);
    assert_eq!(asked(&world.http(OAuth::new()).login().unwrap(), "scope").unwrap(), "read admin");
    assert_eq!((world.refreshes(), world.mock.seen("tools/call").len()), (0, 1));
}

#[test]
fn a_stored_login_of_version_1_is_used_and_one_of_a_later_version_is_left_alone() {
    let world = World::logged_in();
    let files =
        std::fs::read_dir(world.home.path().join("oauth")).unwrap().flatten().map(|it| it.path());
    let file = files.into_iter().find(|it| it.extension().unwrap() == "json").unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    let stored =
        include_str!("version-1.json").replace("ORIGIN", &world.mock.port.address.to_string());

    let later = stored.replace(r#""version": 1"#, r#""version": 2"#);
    std::fs::write(&file, &later).unwrap();
    failure(charge(&world.client(), "a"), NotSent, Unauthorized, &["version 2"]);
    world.http(OAuth::new()).login().unwrap_err();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), later);

    std::fs::write(&file, stored).unwrap();
    charge(&world.client(), "b").unwrap();
    // Its time had come, so the stale token was never sent.
    assert!(
        world.refreshes() == 1
            && world
                .mock
                .all_seen()
                .iter()
                .all(|it| it.header("authorization") != Some("Bearer stale"))
    );
}

#[test]
fn a_step_up_keeps_the_scopes_of_the_last_one() {
    let world = World::new();
    let log_in = |scopes: &[&str]| {
        let login = world.http(OAuth::new().scopes(scopes.iter().copied())).login().unwrap();
        login.finish(&approval(login.url())).unwrap();
        asked(&login, "scope").unwrap()
    };
    log_in(&["base", "earlier"]);
    charge(&world.client(), "admin").unwrap_err();
    assert_eq!(log_in(&["base"]), "base earlier admin");
}

#[test]
fn metadata_that_only_claims_a_set_issuer_gets_no_secret() {
    let (world, issuer) = (World::new(), "https://issuer.test");
    world.books.lock().metadata = json!({ "issuer": issuer });
    let oauth = OAuth::new().issuer(issuer).client_id("me").client_secret("SECRET");
    let fault = world.http(oauth).login().unwrap_err();
    assert!(fault.to_string().contains("past the issuer"), "{fault}");

    // Each time one more endpoint is the issuer's. Only with the last would a login begin.
    for name in ["token", "authorization", "registration", "revocation"] {
        let fault = world.http(OAuth::new().issuer(issuer)).login().unwrap_err();
        assert!(fault.to_string().contains("past the issuer"), "{fault}");
        world.books.lock().metadata[format!("{name}_endpoint")] = format!("{issuer}/{name}").into();
    }
    assert!(world.posted("/token").is_empty() && world.posted("/registration").is_empty());
}
