//! Places in a source file. A bare `usize` in this module is always the number of a token, because
//! runs of tokens are counted through, and only ranges of plain integers allow that.

use std::fmt;
use std::path::Path;

/// A place between two characters. Only a [`SourceFile`](super::SourceFile) makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset(pub(super) usize);

/// Counted from 1, as compilers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line(pub usize);

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// `blur.cuh:26`, for messages. The folder is left out, because it may be that of a temporary copy.
pub(super) fn describe(path: &Path, line: &Line) -> String {
    format!("{}:{line}", path.file_name().unwrap_or_default().display())
}
