//! Edits as the levers make them.

use super::{edited, file, token};
use regtune_core::code::source::{EditSet, SourceFile};

#[test]
fn an_overlap_names_its_file_and_line() {
    let file = file("a\nb c\nd");
    let overlap = EditSet::merged([file.replace(0..3, "x"), file.replace(2..4, "y")]).unwrap_err();
    assert_eq!(overlap.to_string(), "two edits overlap at k.cu:2");
}

#[test]
fn equal_edits_merge_only_if_they_are_wanted_once() {
    let file = file("a b");
    assert_eq!(edited(&file, [file.prefix(1, "*"), file.prefix(1, "*")]), "a **b");
    assert_eq!(edited(&file, [file.prefix(1, "*").once(), file.prefix(1, "*").once()]), "a *b");
    assert!(EditSet::merged([file.replace(0..1, "x"), file.replace(0..1, "x")]).is_err());
}

#[test]
fn edits_to_another_file_neither_overlap_nor_apply() {
    let (own, other) = (file("a"), SourceFile::new("other.cu".into(), b"a"));
    assert_eq!(edited(&own, [own.replace(0..1, "x"), other.replace(0..1, "y")]), "x");
}

#[test]
fn two_wrappers_of_a_body_nest_inside_its_opening_lines() {
    for (text, expected) in [
        ("void f() { // c\n  x;\n}", "void f() { // c FIRST <A <B LINES x; B> A> }"),
        ("void f() { x; }", "void f() { FIRST <A <B LINES x; B> A> }"),
        ("void f() {x;}", "void f() { FIRST <A <B LINES x; B> A> }"),
    ] {
        let file = file(text);
        let function = &file.definitions()[0];
        let edits = [
            file.insert_lines(token(&file, "x"), "LINES"),
            file.wrap_body(function, "<A", "A>"),
            file.wrap_body(function, "<B", "B>"),
            file.open_body_with(function, "FIRST"),
        ];
        assert_eq!(Vec::from_iter(edited(&file, edits).split_whitespace()).join(" "), expected);
    }
}

#[test]
fn neighbours_may_break_a_line_at_the_same_blanks() {
    let file = file("a  b  c");
    let edits = [file.insert_lines(1, "1"), file.replace_with_lines(1..2, "2"), file.insert_lines(2, "3")];
    assert_eq!(edited(&file, edits), "a\n1\n\n2\n\n3\nc");
}

#[test]
fn the_encoding_and_the_line_ends_stay() {
    let file = SourceFile::new("k.cu".into(), b"\xef\xbb\xbfa // caf\xe9\r\nb\r\n");
    assert_eq!(file.edited(&file.insert_lines(0, "x\ny")), b"\xef\xbb\xbfx\r\ny\r\na // caf\xe9\r\nb\r\n");
}
