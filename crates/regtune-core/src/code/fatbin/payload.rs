//! The bytes of an image, decompressed when they are asked for.

use crate::code::bytes::{ReadError, Span};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Debug)]
pub enum Codec {
    Lz4,
    Zstd,
}

#[derive(Clone, Debug)]
pub enum Payload<'a> {
    Plain(Span<'a>),
    Compressed(Compressed<'a>),
    /// One of several images that were compressed together.
    Grouped(Arc<Group<'a>>, Range<usize>),
}

#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    pub codec: Codec,
    pub stored: Span<'a>,
    pub size: u64,
}

#[derive(Debug)]
pub struct Group<'a> {
    compressed: Compressed<'a>,
    decompressed: OnceLock<Result<Vec<u8>, ReadError>>,
}

impl<'a> Group<'a> {
    pub fn new(compressed: Compressed<'a>) -> Arc<Self> {
        Arc::new(Self { compressed, decompressed: OnceLock::new() })
    }
}

impl Payload<'_> {
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, ReadError> {
        match self {
            Self::Plain(span) => Ok(Cow::Borrowed(span.bytes)),
            Self::Compressed(compressed) => compressed.decompress().map(Cow::Owned),
            Self::Grouped(group, range) => {
                let all = group.decompressed.get_or_init(|| group.compressed.decompress());
                Ok(Cow::Borrowed(&all.as_ref().map_err(Clone::clone)?[range.clone()]))
            }
        }
    }

    /// The bytes held in memory to read this image, and its share of the file's total.
    /// The first image of a group stands for all of it.
    pub fn sizes(&self) -> (u64, u64) {
        match self {
            Self::Plain(span) => (span.len() as u64, span.len() as u64),
            Self::Compressed(compressed) => (compressed.size, compressed.size),
            Self::Grouped(group, range) => {
                (group.compressed.size, if range.start == 0 { group.compressed.size } else { 0 })
            }
        }
    }

    pub fn plain_offset(&self) -> Option<usize> {
        match self {
            Self::Plain(span) => Some(span.offset),
            _ => None,
        }
    }
}

impl Compressed<'_> {
    /// Gives exactly `size` bytes, or an error.
    fn decompress(&self) -> Result<Vec<u8>, ReadError> {
        let corrupt = |cause: &dyn ToString| {
            self.stored.error(format!("corrupt compressed image: {}", cause.to_string()))
        };
        // The best that each format can do. Checked first, so that a false size allocates nothing.
        let best_ratio = match self.codec {
            Codec::Lz4 => 255,
            Codec::Zstd => 32 * 1024,
        };
        if self.size > self.stored.len() as u64 * best_ratio {
            return Err(corrupt(&format!("{} bytes cannot hold {}", self.stored.len(), self.size)));
        }
        let size = self.size as usize;
        let bytes = match self.codec {
            Codec::Lz4 => lz4_flex::block::decompress(self.stored.bytes, size).map_err(|e| corrupt(&e))?,
            Codec::Zstd => zstd::bulk::decompress(self.stored.bytes, size).map_err(|e| corrupt(&e))?,
        };
        if bytes.len() != size {
            return Err(corrupt(&format!("it holds {} bytes, not the declared {size}", bytes.len())));
        }
        Ok(bytes)
    }
}
