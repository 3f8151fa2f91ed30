//! Paths as nvcc and the kernel's mount table write them, with some bytes in octal: `Jos\303\251`.

use regex::bytes::{Captures, Regex};
use std::sync::LazyLock;

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\\(?:([0-3][0-7]{2})|([\\"]))"#).expect("a valid pattern"));

pub fn unescaped(text: &[u8]) -> Vec<u8> {
    let byte = |found: &Captures| match found.get(1) {
        Some(digits) => [digits.as_bytes().iter().fold(0, |byte, digit| 8 * byte + (digit - b'0'))],
        None => [found[2][0]],
    };
    ESCAPE.replace_all(text, byte).into_owned()
}

/// The path of a file in a cubin's line table. ptxas copies nvcc's escapes there, and takes the
/// backslash of the last one for the end of the folder.
pub(super) fn line_table_path(folder: Option<&str>, name: &str) -> String {
    let Some(folder) = folder else { return decoded(name).unwrap_or_else(|| name.into()) };
    let plain = format!("{folder}/{name}");
    let ends_in_an_escape = folder.bytes().rev().nth(3) == Some(b'\\');
    let rejoined = if ends_in_an_escape { decoded(&format!("{folder}\\{name}")) } else { None };
    // The folder alone is whole only if the name took no byte of its last character.
    let is_whole = decoded(folder).is_some();
    rejoined.filter(|_| !is_whole).or_else(|| decoded(&plain)).unwrap_or(plain)
}

/// None unless the escapes spell characters beyond ASCII, so that `C:\101\a.cu` stays as it is.
fn decoded(path: &str) -> Option<String> {
    String::from_utf8(unescaped(path.as_bytes())).ok().filter(|text| !text.is_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn octal_bytes_quotes_and_backslashes_are_decoded() {
        assert_eq!(unescaped(br#"/Jos\303\251\040\"a\"\\303"#), r#"/José "a"\303"#.as_bytes());
    }

    #[test]
    fn a_line_table_gives_the_path_wherever_ptxas_cut_it() {
        for (folder, name, path) in [
            (r"/Jos\303\251", "k.cu", "/José/k.cu"),
            (r"/Jos\303\251", "251.cu", "/José/251.cu"),
            (r"/Jos\303\251/k\303", "251.cu", "/José/ké.cu"),
            (r"/a/\346\227", "245.cu", "/a/日.cu"),
            (r"C:\101\200", "k.cu", r"C:\101\200/k.cu"),
        ] {
            assert_eq!(line_table_path(Some(folder), name), path);
        }
    }
}
