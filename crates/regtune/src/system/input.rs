//! Loads a file or standard input, within a limit that depends on what its start shows it to be.

use anyhow::{Result, ensure};
use regex::bytes::Regex;
use regtune_core::code::fatbin;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

pub const STANDARD_INPUT: &str = "-";

const MAX_BINARY_BYTES: u64 = 8 << 30;
const MAX_TEXT_BYTES: u64 = 1 << 30;
/// Enough to recognise any format.
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Binary,
    Ptx,
    /// A log, source code, or something unknown.
    Other,
}

pub fn kind(content: &[u8]) -> Kind {
    static PTX: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)^(?:\xef\xbb\xbf)?(?:\s|//[^\n]*\n|/\*(?s:.*?)\*/)*\.version\s";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if fatbin::is_binary(content) {
        Kind::Binary
    } else if PTX.is_match(content) {
        Kind::Ptx
    } else {
        Kind::Other
    }
}

/// The content of a file, unless its start shows it to be of a kind that is not `wanted`.
pub fn load(path: &Path, wanted: impl FnOnce(Kind) -> bool) -> Result<Option<Vec<u8>>> {
    let (mut reader, size): (Box<dyn Read>, u64) = if path == STANDARD_INPUT {
        (Box::new(io::stdin().lock()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    let mut content = Vec::new();
    reader.by_ref().take(HEAD_BYTES).read_to_end(&mut content)?;
    let kind = kind(&content);
    if !wanted(kind) {
        return Ok(None);
    }
    let (limit, what) =
        if kind == Kind::Binary { (MAX_BINARY_BYTES, "a binary") } else { (MAX_TEXT_BYTES, "text") };
    if size <= limit {
        content.try_reserve_exact((size as usize).saturating_sub(content.len()))?;
        reader.take(limit).read_to_end(&mut content)?;
    }
    ensure!(
        size.max(content.len() as u64) <= limit,
        "it is larger than the limit of {} GiB for {what}",
        limit >> 30
    );
    Ok(Some(content))
}

/// The content of a file or a pipe, of whatever kind.
pub fn content(path: &Path) -> Result<Vec<u8>> {
    Ok(load(path, |_| true)?.unwrap_or_default())
}
