//! Reading an edit, in the forms in which people save and paste one.

use super::Change;
use crate::compile::project::tests::Folder;
use std::fs;

const OLD: &str = "one\ntwo é\nthree\n";
const NEW: &str = "one\n2 é\nthree\n";
const DIFF: &str = "--- a/src/k.cu\n+++ b/src/k.cu\n@@ -1,3 +1,3 @@\n one\n-two é\n+2 é\n three\n";

fn sides(change: &Change) -> Vec<(String, [Option<String>; 2])> {
    let text = |bytes: &Option<Vec<u8>>| bytes.clone().map(|own| String::from_utf8(own).unwrap());
    let pairs = change.before.iter().zip(change.after.values());
    pairs
        .map(|((path, old), new)| {
            (path.file_name().unwrap().to_str().unwrap().into(), [text(old), text(new)])
        })
        .collect()
}

fn read(on_disk: &str, diff: &[u8]) -> anyhow::Result<Change> {
    let folder = Folder::with(&[("src/k.cu", on_disk.as_bytes()), ("edit.diff", diff)]);
    let change = Change::from_diff(&folder.root.join("edit.diff"), &[&folder.root.join("src"), &folder.root]);
    assert_eq!(fs::read_to_string(folder.root.join("src/k.cu")).unwrap(), on_disk);
    change
}

#[test]
fn a_diff_gives_the_same_edit_however_it_was_saved_and_whether_it_is_applied() {
    let utf16: Vec<u8> =
        format!("\u{feff}{}", DIFF.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        DIFF.into(),
        DIFF.trim_end().into(),
        DIFF.replace('\n', "\r\n"),
        format!("\u{feff}{DIFF}"),
        format!("Try this:\n```diff\ndiff --git a/src/k.cu b/src/k.cu\n{DIFF}```\n"),
        DIFF.replace(" a/", " ").replace(" b/", " "),
        DIFF.replace("/src/", "/"),
        DIFF.replace('\n', "   \n"),
        DIFF.replace("\n ", "\n\u{a0}").replace(" é", "\u{a0}é"),
        DIFF.lines().flat_map(|line| ["\x1b[1;32m", line, "\x1b[m\n"]).collect(),
    ];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        for on_disk in [OLD, NEW] {
            let change = read(on_disk, &form).unwrap();
            assert_eq!(
                sides(&change),
                [("k.cu".into(), [Some(OLD.into()), Some(NEW.into())])],
                "{}",
                String::from_utf8_lossy(&form)
            );
        }
    }
}

#[test]
fn a_diff_that_cannot_be_used_says_why() {
    let complaint = |on_disk, diff: &str| read(on_disk, diff.as_bytes()).err().unwrap().to_string();
    assert!(complaint("other\n", DIFF).contains("does not apply here: patch failed: src/k.cu:1"));
    assert!(complaint(OLD, "no diff at all\n").contains("does not apply here: No valid patches"));
    assert!(complaint(OLD, &DIFF.replace("src/", "../../")).contains("outside the project"));
    assert!(read(OLD, b"\n").unwrap().after.is_empty());
}

#[test]
fn the_work_tree_is_compared_with_head_whether_staged_or_not() {
    let folder = Folder::with(&[("src/k.cu", OLD.as_bytes()), ("gone.h", b"g"), ("same.h", b"s")]);
    let error = Change::uncommitted(&folder.root).err().unwrap().to_string();
    assert!(error.contains("no git repository"), "{error}");
    folder.run("git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a");
    fs::write(folder.root.join("src/k.cu"), NEW).unwrap();
    folder.run("rm gone.h && printf n > 'new one.h' && git add 'new one.h' && printf u > unknown.h");
    let expected =
        [("gone.h", [Some("g"), None]), ("new one.h", [None, Some("n")]), ("k.cu", [Some(OLD), Some(NEW)])];
    let expected = expected.map(|(name, texts)| (name.to_owned(), texts.map(|own| own.map(String::from))));
    assert_eq!(sides(&Change::uncommitted(&folder.root.join("src")).unwrap()), expected);
}
