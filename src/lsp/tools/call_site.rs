//! Tells a call from another use of a function, by the text before its name and after it.

use super::syntax::is_word;

/// How many characters of type arguments are searched for their end.
const MAX_TYPES: usize = 1000;

pub(super) fn is_call(before: &str, after: &str) -> bool {
    let before = without_path(before);
    let is_decorator = before.strip_suffix('@').is_some_and(|it| {
        it.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|it| "\r\n({,".contains(it))
    });
    // Neither `List<Name>` nor `a <name` is a tag.
    let is_tag = before.strip_suffix('<').is_some_and(|it| {
        let it = it.trim_end();
        let is_value_next = !it.ends_with(is_word) || it.ends_with("return");
        is_value_next && !it.ends_with([')', ']', '<', ':']) || after.trim_start().starts_with("/>")
    });
    let is_new = before.strip_suffix("new ").is_some_and(|it| !it.ends_with(is_word));
    is_decorator || is_tag || is_new || has_arguments(after)
}

/// Whether it is the alias in an import or a closing tag, neither of which leads to a call.
pub(super) fn is_only_a_name(before: &str) -> bool {
    before.ends_with(" as ") || without_path(before).ends_with("</")
}

fn without_path(before: &str) -> &str {
    before.trim_end_matches(|it| is_word(it) || it == '.' || it == '$')
}

fn has_arguments(after: &str) -> bool {
    let mut rest = after.trim_start_matches(' ');
    for mark in ["!", "?.", "::"] {
        rest = rest.strip_prefix(mark).unwrap_or(rest);
    }
    // With a space before it, `<` compares.
    let rest = after_types(rest).filter(|_| !after.starts_with(' ')).unwrap_or(rest);
    rest.starts_with(['(', '`'])
}

/// What follows the `<T>` or `[T]` with which a text begins.
fn after_types(text: &str) -> Option<&str> {
    let (open, close) = [('<', '>'), ('[', ']')].into_iter().find(|it| text.starts_with(it.0))?;
    let mut depth = 0;
    let (end, _) = text.char_indices().take(MAX_TYPES).find(|&(at, it)| {
        let is_arrow = it == '>' && text[..at].ends_with(['=', '-']);
        depth += i32::from(it == open) - i32::from(it == close && !is_arrow);
        depth == 0
    })?;
    Some(&text[end + 1..])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_is_told_from_another_use() {
        let is_call = |text: &&str| text.split_once('F').is_some_and(|(a, b)| super::is_call(a, b));
        let calls = [
            "F (1)",
            "x\n  @a.F\n",
            "F<A<() => B>>(1)",
            "F?.()",
            "F`a`",
            "F[int](1)",
            "F::<u8>()",
            "F!(1)",
            "= <a.F b={1}>",
            "return <F>",
            "text <F />",
            "new F;",
        ];
        assert_eq!(calls.into_iter().find(|it| !is_call(it)), None);
        let others =
            ["g(F)", "a @F", "List<F>", "</F>", "F < a > (b)", "F[0]", "F != (a)", "renew F"];
        assert_eq!(others.into_iter().find(is_call), None);
    }
}
