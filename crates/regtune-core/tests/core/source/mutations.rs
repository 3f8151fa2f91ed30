//! The C++ reader on damaged and deeply nested source. It must return, with positions that are in range.

use super::{file, token};
use crate::data;
use crate::mutations::damaged;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use regtune_core::code::source::{Definition, EditSet, Line, NodeKind, SourceFile};

const FRAGMENTS: [&str; 28] = [
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    "<",
    ">",
    ";",
    ":",
    "::",
    ",",
    "->",
    "<<<",
    ">>>",
    "operator",
    "for",
    "while",
    "do",
    "\"",
    "R\"(",
    "/*",
    "//",
    "\r",
    "\n#if A\n",
    "\n#else\n",
    "\n#endif\n",
    "\u{feff}",
];

/// The sample, with a few words replaced by pieces of syntax.
fn garbled() -> impl Strategy<Value = String> {
    let sample = String::from_utf8(data("functions.cu")).unwrap();
    prop::collection::vec((any::<Index>(), select(&FRAGMENTS[..])), 1..8).prop_map(move |changes| {
        let mut words: Vec<&str> = sample.split(' ').collect();
        for (place, fragment) in changes {
            *place.get_mut(&mut words) = fragment;
        }
        words.join(" ")
    })
}

fn check(bytes: &[u8]) {
    let file = SourceFile::new("k.cu".into(), bytes);
    assert_eq!(file.edited(&EditSet::default()), bytes);
    let lines = Line(1)..=Line(bytes.split(|&byte| byte == b'\n').count());
    for token in 0..file.tokens.len() {
        assert!(lines.contains(&file.line(token)));
        assert!(file.partner(token).is_none_or(|partner| partner < file.tokens.len()));
        match file.node_at(token) {
            Ok(node) => assert!(node.tokens().contains(&token)),
            Err(unreadable) => assert!(lines.contains(&unreadable.line)),
        }
        if matches!(file.word(token), "for" | "while")
            && let Ok(Some(keyword)) = file.loop_tested_at(file.line(token))
        {
            assert!(file.loop_starting_at(file.line(keyword)).is_some());
        }
    }
    for definition in file.definitions() {
        check_function(&file, definition);
    }
    for token in 0..file.tokens.len() {
        let _ = (file.mention(token), file.locals(token), file.condition_depth(token));
        let _ = regtune_core::code::source::Sources::new(&[])
            .constant_value(&file, token..file.tokens.len().min(token + 4));
    }
    for site in file.launch_sites("blur") {
        assert!(site.statement.clone().is_none_or(|statement| statement.end <= file.tokens.len()));
        let _ = (file.template_arguments(&site), file.callee_around(site.name));
        assert!(
            site.arguments.iter().all(|argument| !file.is_pure(argument.clone()) || !argument.is_empty())
        );
        assert!(file.edited(&file.insert(file.preamble_end(site.kernel.start), "@")).contains(&b'@'));
    }
}

fn check_function(file: &SourceFile, definition: &Definition) {
    let Definition { head, name, parameter_list, body } = definition;
    assert!(
        [head.start, head.end, *name, parameter_list.start, parameter_list.end, body.start, body.end]
            .is_sorted()
    );
    assert_eq!((file.word(body.start - 1), file.word(body.end)), ("{", "}"));
    assert!(!file.function_name(definition).is_empty());
    assert!(file.parameters(definition).iter().flatten().all(|own| parameter_list.contains(&own.name)));
    let identity = file.identity(&definition.signature());
    assert!(identity.declares(&identity));

    let wrappers = [file.wrap_body(definition, "\x01", "\x04"), file.wrap_body(definition, "\x02", "\x03")];
    let wrapped = file.edited(&EditSet::merged(wrappers).unwrap());
    let mut rest = wrapped.iter();
    assert!((1..=4).all(|mark| rest.any(|&byte| byte == mark)));

    let Ok(root) = file.node_at(body.start - 1) else { return };
    for node in root.subtree() {
        let mut free_from = node.tokens().start;
        for child in node.children() {
            assert!(free_from <= child.tokens().start && !child.tokens().is_empty());
            assert_eq!(child.parent().unwrap().tokens(), node.tokens());
            free_from = child.tokens().end;
        }
        assert!(free_from <= node.tokens().end);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_bytes(bytes in damaged(vec![data("functions.cu"), data("kernels.cu")])) {
        check(&bytes);
    }

    #[test]
    fn misplaced_syntax(text in garbled()) {
        check(text.as_bytes());
    }

    #[test]
    fn nothing_but_syntax(fragments in prop::collection::vec(select(&FRAGMENTS[..]), 0..30)) {
        check(fragments.join(" ").as_bytes());
        check(format!("f() {{ {} }}", fragments.join(" ")).as_bytes());
    }
}

#[test]
fn deep_nesting_is_read() {
    const DEPTH: usize = 10_000;
    for (opening, closing) in [("(", ")"), ("{", ";}"), ("!", ""), ("if (a) ", ""), ("a[", "]"), ("a = ", "")]
    {
        let file = file(&format!("void f() {{ {} core {}; }}", opening.repeat(DEPTH), closing.repeat(DEPTH)));
        let node = file.node_at(token(&file, "core")).unwrap();
        assert_eq!(node.kind(), NodeKind::Name, "{opening}");
        assert!(std::iter::successors(Some(node), |node| node.parent()).count() > DEPTH, "{opening}");
    }
}

#[test]
fn deep_nesting_that_never_closes_is_unreadable() {
    for opening in ["a < ", "a ? ", "(a) new ", "do "] {
        let file = file(&format!("void f() {{ {} @ }}", opening.repeat(5_000)));
        assert!(file.node_at(token(&file, "@")).is_err(), "{opening}");
    }
}
