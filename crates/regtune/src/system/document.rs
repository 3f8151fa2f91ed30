//! Reads regtune's own files as users save them, and tells its JSON documents apart.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The value of a baseline's `format`.
pub const BASELINE_FORMAT: &str = "regtune-baseline";

#[derive(PartialEq)]
pub enum Kind {
    Baseline,
    Tuned,
    Other,
}

#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    device: Option<IgnoredAny>,
    ptxas_version: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

pub fn read_text(path: &Path) -> Result<String> {
    let content = super::input::content(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(decode(&content).into_owned())
}

/// UTF-8, or what a byte order mark says.
pub fn decode(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

const HEAD_BYTES: usize = 256;

/// Whether this starts as a JSON object does.
pub fn is_document(content: &[u8]) -> bool {
    let head = decode(&content[..content.len().min(HEAD_BYTES)]);
    head.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}

pub fn is_document_file(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(HEAD_BYTES as u64).read_to_end(&mut head));
    read.is_ok() && is_document(&head)
}

/// For commands that want code or a log. A saved result quotes source, and would be taken for it.
pub fn ensure_is_not_ours(content: &[u8]) -> Result<()> {
    match is_document(content).then(|| kind(&decode(content))) {
        Some(Ok(Kind::Baseline)) => {
            bail!("it is a baseline, which goes after --baseline or into `regtune diff`")
        }
        Some(Ok(Kind::Tuned)) => {
            bail!("it is a result of `regtune tune`, for `regtune report`, `diff` or `check --tuned`")
        }
        _ => Ok(()),
    }
}

pub fn kind(text: &str) -> Result<Kind> {
    let header: Header = serde_json::from_str(text).context("it is not valid JSON")?;
    Ok(match header {
        Header { format: Some(format), .. } if format == BASELINE_FORMAT => Kind::Baseline,
        Header { device: Some(_), ptxas_version: Some(_), .. } => Kind::Tuned,
        _ => Kind::Other,
    })
}

/// Comes before the rest is read, whose errors would mislead.
pub fn ensure_version(text: &str, newest: u32) -> Result<()> {
    let Version { format_version } = serde_json::from_str(text)?;
    ensure_readable(format_version, newest)
}

pub fn ensure_readable(format_version: u32, newest: u32) -> Result<()> {
    ensure!(
        (1..=newest).contains(&format_version),
        "it has format_version {format_version}, and this regtune reads up to {newest}. Upgrade regtune"
    );
    Ok(())
}
