use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

fn encodings() -> impl Strategy<Value = Encoding> {
    select(&[Encoding::Utf8, Encoding::Utf16, Encoding::Utf32][..])
}

/// A position worked out in another way, from the text before it with LF endings.
fn position_after(before: &str, encoding: Encoding) -> lsp::Position {
    let last = before.rsplit('\n').next().unwrap();
    let character = match encoding {
        Encoding::Utf8 => last.len(),
        Encoding::Utf16 => last.encode_utf16().count(),
        Encoding::Utf32 => last.chars().count(),
    };
    lsp::Position { line: before.matches('\n').count() as u32, character: character as u32 }
}

fn edit(from: (u32, u32), to: (u32, u32), text: &str) -> TextEdit {
    let at = |(line, character)| lsp::Position { line, character };
    TextEdit { range: lsp::Range { start: at(from), end: at(to) }, new_text: text.to_owned() }
}

const PIECE: &str = "[a é€😀\u{301}\u{2028}\t\n]{0,8}";

proptest! {
    #[test]
    fn positions_agree_with_a_count_of_code_units(
        before in PIECE,
        after in PIECE,
        ending in select(&["\n", "\r\n", "\r"][..]),
        encoding in encodings(),
    ) {
        let text = Text::new(&format!("{BOM}{before}{after}").replace('\n', ending));
        let offset = before.replace('\n', ending).len();
        let expected = position_after(&before, encoding);
        prop_assert_eq!(text.position(offset, encoding), expected);
        prop_assert_eq!(text.offset(expected, encoding), Ok(offset));
        let user = position_after(&before, Encoding::Utf32);
        prop_assert_eq!(text.locate(user.line + 1, user.character), Ok(offset));
    }

    #[test]
    fn positions_in_long_lines_agree_too(
        lines in prop::collection::vec("[a é€😀]{0,300}", 1..4),
        cut: Index,
        encoding in encodings(),
    ) {
        let body = lines.join("\n");
        let cuts: Vec<_> = (0..=body.len()).filter(|at| body.is_char_boundary(*at)).collect();
        let (text, offset) = (Text::new(&body), *cut.get(&cuts));
        let expected = position_after(&body[..offset], encoding);
        prop_assert_eq!(text.position(offset, encoding), expected);
        prop_assert_eq!(text.offset(expected, encoding), Ok(offset));
    }

    #[test]
    fn edits_change_their_ranges_and_nothing_else(
        pieces in prop::collection::vec(("x[é😀\n]{0,3}", PIECE, PIECE), 0..6),
        bom in select(&["", BOM][..]),
        ending in select(&["\n", "\r\n", "\r"][..]),
        server_ending in select(&["\n", "\r\n"][..]),
        encoding in encodings(),
        turn: Index,
    ) {
        let (mut old, mut new, mut edits) = ("\n".to_owned(), "\n".to_owned(), Vec::new());
        for (kept, removed, added) in &pieces {
            old += kept;
            let start = position_after(&old, encoding);
            old += removed;
            let range = lsp::Range { start, end: position_after(&old, encoding) };
            edits.push(TextEdit { range, new_text: added.replace('\n', server_ending) });
            new = new + kept + added;
        }
        edits.rotate_left(turn.index(pieces.len() + 1));
        let saved = |text: &str| format!("{bom}{}", text.replace('\n', ending));
        let edited = Text::new(&saved(&old)).edited(&edits, encoding).unwrap();
        prop_assert_eq!(edited.contents(), saved(&new));
    }

    #[test]
    fn no_edit_panics(
        body in "[a😀\r\n]{0,8}",
        ranges in prop::collection::vec(((0..4u32, 0..6u32), (0..4u32, 0..6u32)), 0..3),
        encoding in encodings(),
    ) {
        let edits: Vec<_> = ranges.into_iter().map(|(from, to)| edit(from, to, "")).collect();
        if let Ok(edited) = Text::new(&body).edited(&edits, encoding) {
            prop_assert!(edited.body().len() <= body.len());
        }
    }
}

#[test]
fn bad_ranges_are_refused() {
    let text = Text::new("a😀b\ncd\n");
    for (edits, why) in [
        (vec![edit((0, 2), (0, 3), "")], "inside a character"),
        (vec![edit((1, 1), (1, 0), "")], "ends before it starts"),
        (vec![edit((1, 0), (9, 0), "")], "past the end of the file"),
        (vec![edit((2, 0), (2, 3), "x")], "past the end of the file"),
        (vec![edit((3, 0), (3, 3), "x")], "past the end of the file"),
        (vec![edit((3, 0), (u32::MAX, 0), "x")], "past the end of the file"),
        (vec![edit((1, 7), (1, 9), "x")], "past the end of that line"),
        (vec![edit((0, 0), (1, 1), ""), edit((1, 0), (1, 2), "")], "overlap"),
    ] {
        let refusal = text.edited(&edits, Encoding::Utf16).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn the_usual_liberties_of_servers_are_understood() {
    let edited = |edits: &[TextEdit]| {
        Text::new("ab\r\ncd\nef").edited(edits, Encoding::Utf16).unwrap().contents()
    };
    assert_eq!(edited(&[edit((0, 1), (0, 3), "\r")]), "a\r\ncd\nef");
    assert_eq!(edited(&[edit((3, 0), (3, 0), "1")]), "ab\r\ncd\nef1");
    assert_eq!(edited(&[edit((0, 1), (0, 99), "1\n2")]), "a1\r\n2\r\ncd\nef");
    assert_eq!(edited(&[edit((1, 0), (u32::MAX, 0), "1\r\n")]), "ab\r\n1\n");
    assert_eq!(edited(&[edit((2, 0), (2, 0), "1"), edit((2, 0), (2, 0), "2")]), "ab\r\ncd\n12ef");
    assert_eq!(edited(&[edit((2, 0), (2, 1), "1"), edit((2, 0), (2, 1), "1")]), "ab\r\ncd\n1f");
}
