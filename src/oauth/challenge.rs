//! What a server asks for in `WWW-Authenticate`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Challenge {
    pub(super) resource_metadata: Option<String>,
    pub(super) scopes: Vec<String>,
    /// The scopes that a valid token has been found to lack.
    pub(super) missing_scopes: Vec<String>,
}

/// A server cannot make the stored challenge grow without end.
const MAX_SCOPES: usize = 256;

impl Challenge {
    pub(super) fn parse(values: &[String], lacks_scope: bool) -> Self {
        let all = values.iter().flat_map(|value| http_auth::ChallengeParser::new(value).flatten());
        let bearer = all.filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let parameters: Vec<_> = bearer.flat_map(|challenge| challenge.params).collect();
        let value = |name: &str| {
            Some(parameters.iter().find(|it| it.0.eq_ignore_ascii_case(name))?.1.to_unescaped())
        };
        let named = words(&value("scope").unwrap_or_default());
        let (scopes, missing_scopes) = if lacks_scope { (vec![], named) } else { (named, vec![]) };
        Self { resource_metadata: value("resource_metadata"), scopes, missing_scopes }
    }

    /// This one, with what only an earlier one has said.
    pub(super) fn after(self, earlier: &Self) -> Self {
        Self {
            resource_metadata: self.resource_metadata.or(earlier.resource_metadata.clone()),
            scopes: if self.scopes.is_empty() { earlier.scopes.clone() } else { self.scopes },
            missing_scopes: union([&self.missing_scopes, &earlier.missing_scopes]),
        }
    }
}

pub(super) fn words(scope: &str) -> Vec<String> {
    scope.split_whitespace().map(Into::into).collect()
}

pub(super) fn union<const N: usize>(lists: [&Vec<String>; N]) -> Vec<String> {
    let mut all = Vec::new();
    for scope in lists.into_iter().flatten() {
        if all.len() < MAX_SCOPES && !all.contains(scope) {
            all.push(scope.clone());
        }
    }
    all
}
