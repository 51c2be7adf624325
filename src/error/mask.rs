//! Hides secrets that are known by their position, such as after `--token` or in a URL's query.

use std::mem;

use super::secrets::{MASK, names_a_secret};

/// Goes through a command line, in which a flag says what the next word is.
#[derive(Default)]
pub(crate) struct Masker {
    secret_follows: bool,
}

impl Masker {
    pub(crate) fn argument(&mut self, arg: &str) -> String {
        let mut shown = Vec::new();
        // One argument may be a script, a header or JSON, so all that follows a secret is hidden too.
        for piece in arg.split_inclusive(char::is_whitespace) {
            let (word, space) = piece.split_at(piece.trim_end().len());
            if word.is_empty() {
                shown.push(space.into());
                continue;
            }
            if mem::take(&mut self.secret_follows) && !word.starts_with("--") {
                shown.push(MASK.into());
                break;
            } else if let Some(start) = secret_start(word) {
                shown.push(format!("{}{MASK}", mask_url(&word[..start])));
                break;
            }
            self.secret_follows = announces_a_secret(word);
            shown.push(if word.contains("://") { mask_url(word) } else { word.into() } + space);
        }
        // A masked word can announce one too, as in `--auth Bearer x`.
        self.secret_follows = arg.split_whitespace().next_back().is_some_and(announces_a_secret);
        shown.concat()
    }
}

fn announces_a_secret(word: &str) -> bool {
    word.rsplit([':', '=']).next().is_some_and(|last| last.eq_ignore_ascii_case("bearer"))
        || (word.starts_with('-') && !word.contains('=') && names_a_secret(word))
}

/// Where the value begins in `API_KEY=value` or `Authorization:value`, outside any URL.
fn secret_start(word: &str) -> Option<usize> {
    let mut end = 0;
    // In JSON a URL ends with its string, and more members follow.
    word.split_inclusive("\",").find_map(|member| {
        let mut start = end;
        end += member.len();
        let before_url = member.split_once("://").map_or(member, |(before, _)| before);
        before_url.split_inclusive(['=', ':']).find_map(|part| {
            start += part.len();
            let name = part.strip_suffix(['=', ':'])?;
            // With a slash it is a path or an image, as in `-v /srv/keys:/data`.
            (!name.contains('/') && names_a_secret(name)).then_some(start)
        })
    })
}

/// Hides the user and the password, the values of parameters, and the fragment.
pub(crate) fn mask_url(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |index| index + 3));
    // A password is often pasted without escapes, so the last `@` counts, unless it opens a segment.
    let at = rest.rmatch_indices('@').map(|it| it.0).find(|at| !rest[..*at].ends_with('/'));
    let (user, rest) = at.map_or(("", rest), |at| (MASK, &rest[at..]));
    if at.is_some() && url[..url.len() - rest.len()].contains(['?', '#']) {
        return format!("{scheme}{MASK}");
    }
    let (address, parameters) = rest.split_at(rest.find(['?', ';', '#']).unwrap_or(rest.len()));
    let mut shown = format!("{scheme}{user}{address}");
    for parameter in parameters.split_inclusive('&') {
        let name = match parameter.split_inclusive('=').next() {
            Some(name) if name.len() + 1 < parameter.len() => name,
            _ => parameter.get(..1).filter(|first| "?;#".contains(first)).unwrap_or_default(),
        };
        shown.extend([name, MASK, if parameter.ends_with('&') { "&" } else { "" }]);
    }
    shown
}
