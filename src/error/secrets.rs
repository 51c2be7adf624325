//! What is known to be a secret wherever it stands.

use std::cmp::Reverse;
use std::path::Path;

pub(crate) const MASK: &str = "***";
const SECRET_WORDS: [&str; 9] =
    ["key", "token", "secret", "pass", "auth", "credential", "cookie", "bearer", "session"];
/// A shorter value, such as `true` or `oauth`, is more likely a setting.
const SHORTEST: usize = 8;
/// Bounds the work of masking, since each secret is looked for in every text.
const MAX_SECRETS: usize = 256;
/// How the tokens of GitHub, GitLab, Slack, OpenAI, Anthropic and Stripe begin, and any JWT.
const TOKEN_STARTS: [&str; 12] = [
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "sk-",
    "sk_live_",
    "rk_live_",
    "eyJ",
];
const SHORTEST_TOKEN: usize = 24;

pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name
            .rsplit_once(['_', '-'])
            .is_some_and(|(_, last)| ["pat", "pwd", "pin"].contains(&last))
}

pub(crate) fn is_path(value: &str) -> bool {
    let path = Path::new(value);
    path.has_root() || path.starts_with(".") || path.starts_with("..")
}

/// A path, a port or a URL's origin, under a name that suggests no secret.
pub(crate) fn is_harmless(name: &str, value: &str) -> bool {
    let is_origin = value
        .split_once("://")
        .is_some_and(|(_, host)| !host.trim_end_matches('/').contains(['/', '@', '?', '#', ';']));
    !names_a_secret(name) && (is_path(value) || is_origin || value.parse::<u16>().is_ok())
}

/// Sorted longest first: masking a secret that is part of another would leave the rest of that visible.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Takes the values whose names suggest a secret, and the passwords in URLs.
    pub(crate) fn among(named: &[(String, String)]) -> Self {
        let values = named.iter().filter(|(name, _)| names_a_secret(name)).map(|(name, value)| {
            let is_header = name.eq_ignore_ascii_case("authorization");
            // Without its scheme, such as `Bearer`.
            value.trim().split_once(' ').filter(|_| is_header).map_or(&**value, |it| it.1).trim()
        });
        let values = values.filter(|it| !is_path(it) && !is_address(it));
        let passwords = named.iter().filter_map(|(_, value)| password_in_url(value));
        // Output is quoted a line at a time, and JSON in it has its escapes.
        let lines = values.chain(passwords).flat_map(str::lines).filter(|it| it.len() >= SHORTEST);
        let spellings = lines.take(MAX_SECRETS).flat_map(|line| {
            let json = serde_json::Value::from(line).to_string();
            [line.to_owned(), json[1..json.len() - 1].to_owned()]
        });
        let mut secrets: Vec<_> = spellings.collect();
        secrets.dedup();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    #[cfg(all(unix, feature = "daemon"))]
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self.0.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        self.0.dedup();
        self
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        let text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
        let pieces = text.split_inclusive(ends_word).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            [if is_token(word) { MASK } else { word }, end]
        });
        pieces.collect()
    }
}

fn password_in_url(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// Whether it has a token of a known form, a key in PEM, or a URL with a password.
#[cfg(any(feature = "config", all(unix, feature = "daemon")))]
pub(crate) fn holds_a_credential(value: &str) -> bool {
    let mut users = value.split("://").skip(1).filter_map(|url| url.split_once('@'));
    value.split(ends_word).any(is_token)
        || value.contains("-----BEGIN ")
        || users.any(|(user, _)| user.contains(':'))
}

fn ends_word(character: char) -> bool {
    !character.is_ascii_alphanumeric() && !"_-.".contains(character)
}

fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && TOKEN_STARTS.iter().any(|start| word.starts_with(start))
        && word.contains(|it: char| it.is_ascii_digit())
}

/// An origin is no secret, even under a name such as `AUTH_URL`.
fn is_address(value: &str) -> bool {
    value.contains("://") && is_harmless("", value)
}
