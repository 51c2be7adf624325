//! What counts as a secret, and what is left of a URL that may have one.

use crate::error::secrets::{Secrets, is_harmless};

fn among(name: &str, value: &str) -> Secrets {
    Secrets::among(&[(name.into(), value.into())])
}

#[test]
#[cfg(any(feature = "config", all(unix, feature = "daemon")))]
fn a_url_shows_no_user_and_no_value() {
    use crate::error::mask::mask_url;

    for (url, shown) in [
        ("https://user:word@host/path?a=1&b=22", "https://***@host/path?a=***&b=***"),
        ("https://user:long-word#more@host/path", "https://***"),
        ("https://host/@scope/name", "https://host/@scope/name"),
        ("https://host/?name=12", "https://host/?name=***"),
        // The padding of base64 does not make a name of what precedes it.
        ("https://host/?c2VjcmV0cw==", "https://host/?***"),
        ("https://host/?c2VjcmV0cyE=", "https://host/?***"),
    ] {
        assert_eq!(mask_url(url), shown);
    }
}

#[test]
fn a_path_or_an_origin_is_no_secret_whatever_its_name() {
    for value in ["/etc/ssl/key.pem", "./keys/key.pem", "../key.pem", "https://login.test/"] {
        assert_eq!(among("AUTH", value).hide(value), value);
        assert!(is_harmless("PLACE", value) && !is_harmless("TOKEN", value));
    }
    for value in ["https://hooks.test/T0/B0", "correct-horse"] {
        assert_eq!(among("AUTH", value).hide(value), "***");
        assert!(!is_harmless("PLACE", value));
    }
}

#[test]
#[cfg(all(unix, feature = "daemon"))]
fn joined_secrets_hide_the_longer_one_whole() {
    let both = among("KEY", "12345678").and(among("KEY", "12345678-and-more"));
    assert_eq!(both.hide("12345678-and-more, 12345678"), "***, ***");
}

#[test]
#[cfg(feature = "config")]
fn each_form_of_credential_is_recognised() {
    use crate::error::secrets::holds_a_credential;

    let token = format!("ghp_{}", "a1".repeat(18));
    assert!([&token, "-----BEGIN KEY", "db://user:word@host"].into_iter().all(holds_a_credential));
    assert!(!["ghp_short", "ssh://git@host"].into_iter().any(holds_a_credential));
}
