//! Finds absolute paths in the files of build systems, and puts the copy's base in front of them.
//!
//! Only a prefix is added, so a path keeps whatever escapes its file's format gave it.

use regex::bytes::Regex;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What may stand before a path: no part of another path, but an option such as `-S` or `-isystem`.
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)(?:^|[^\w./~\x80-\xff-])(?:-[A-Za-z]+)?$").expect("a valid pattern"));
const LONGEST_OPENING: usize = 16;

pub struct Redirect {
    folders: Vec<Folder>,
    /// Paths that stay real, even inside those folders.
    kept: Vec<Regex>,
}

struct Folder {
    spelling: Regex,
    base: PathBuf,
    has_contents: bool,
}

impl Redirect {
    pub fn new(kept: Vec<PathBuf>) -> Self {
        Self { folders: Vec::new(), kept: kept.iter().map(|path| spelling("^", path)).collect() }
    }

    /// The folder, and every path in it.
    pub fn add_tree(&mut self, folder: &Path, base: &Path) {
        self.folders.push(Folder { spelling: spelling("", folder), base: base.into(), has_contents: true });
    }

    pub fn add_folder_alone(&mut self, folder: &Path, base: &Path) {
        self.folders.push(Folder { spelling: spelling("", folder), base: base.into(), has_contents: false });
    }

    pub fn apply(&self, text: &[u8]) -> Vec<u8> {
        let mut insertions: Vec<(usize, &Path)> = Vec::new();
        for folder in &self.folders {
            for found in folder.spelling.find_iter(text) {
                let (before, after) = (&text[..found.start()], &text[found.end()..]);
                let starts_here = OPENING.is_match(&before[before.len().saturating_sub(LONGEST_OPENING)..]);
                let rest = after.strip_prefix(b"/").filter(|_| !folder.has_contents).unwrap_or(after);
                if starts_here && ends_a_name(rest) && !self.stays_real(&text[found.start()..]) {
                    insertions.push((found.start(), &folder.base));
                }
            }
        }
        insertions.sort_by_key(|&(at, _)| at);
        insertions.dedup_by_key(|(at, _)| *at);
        let (mut redirected, mut copied) = (Vec::with_capacity(text.len()), 0);
        for (at, base) in insertions {
            redirected.extend(&text[copied..at]);
            redirected.extend(base.as_os_str().as_bytes());
            copied = at;
        }
        redirected.extend(&text[copied..]);
        redirected
    }

    fn stays_real(&self, path_onwards: &[u8]) -> bool {
        let is_kept = |kept: &Regex| {
            kept.find(path_onwards).is_some_and(|found| ends_a_name(&path_onwards[found.end()..]))
        };
        self.kept.iter().any(is_kept)
    }
}

fn ends_a_name(rest: &[u8]) -> bool {
    rest.first()
        .is_none_or(|&byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"._+-".contains(&byte))
}

/// Matches the path as shells, Make (`a\ b`) and Ninja (`a$ b`) write it.
fn spelling(anchor: &str, path: &Path) -> Regex {
    let mut pattern = format!("(?-u){anchor}");
    for byte in path.as_os_str().as_bytes() {
        if !byte.is_ascii_alphanumeric() && *byte != b'/' {
            pattern += r"[\\$]{0,2}";
        }
        pattern += &format!(r"\x{byte:02x}");
    }
    Regex::new(&pattern).expect("only escaped bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_paths_are_redirected_in_every_spelling() {
        let mut redirect = Redirect::new(vec!["/top/my José/data".into()]);
        redirect.add_tree("/top/my José".as_ref(), "/B".as_ref());
        redirect.add_folder_alone("/top".as_ref(), "/B".as_ref());
        for (text, expected) in [
            (
                r#"cmake -S"/top/my José" -B/top/my\ José/build"#,
                r#"cmake -S"/B/top/my José" -B/B/top/my\ José/build"#,
            ),
            ("build k.o: CUDA /top/my$ José/k.cu", "build k.o: CUDA /B/top/my$ José/k.cu"),
            ("-isystem/top/my José/include:/top/my José", "-isystem/B/top/my José/include:/B/top/my José"),
            ("TOP=/top\nTOP=/top/", "TOP=/B/top\nTOP=/B/top/"),
        ] {
            assert_eq!(String::from_utf8(redirect.apply(text.as_bytes())).unwrap(), expected);
        }
        for other in ["/top/my José2", "/old/top/my José", "/top/other", "/top/my José/data/a"] {
            assert_eq!(redirect.apply(other.as_bytes()), other.as_bytes(), "{other}");
        }
    }
}
