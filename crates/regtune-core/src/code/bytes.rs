//! Bounds-checked little-endian reads, whose errors say where in the file they happened.

/// Why a binary cannot be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset:#x}: {problem}")]
pub struct ReadError {
    pub offset: usize,
    pub problem: String,
}

/// A part of a file that remembers its place in it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<'a> {
    pub bytes: &'a [u8],
    pub offset: usize,
}

impl<'a> Span<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    pub fn len(self) -> usize {
        self.bytes.len()
    }

    pub fn error(self, problem: impl ToString) -> ReadError {
        ReadError { offset: self.offset, problem: problem.to_string() }
    }

    /// `length` bytes from `start`. `what` names them in the error.
    pub fn part(self, start: u64, length: u64, what: &str) -> Result<Self, ReadError> {
        let offset = self.offset.saturating_add(start as usize);
        let rest = self.bytes.get(start as usize..);
        match rest.and_then(|rest| rest.get(..length as usize)) {
            Some(bytes) => Ok(Self { bytes, offset }),
            None => {
                let left = rest.map_or(0, <[u8]>::len);
                let problem =
                    format!("truncated or corrupt: {what} needs {length} bytes, but {left} are left");
                Err(ReadError { offset, problem })
            }
        }
    }

    /// Everything from `start`, which is nothing if that is past the end.
    pub fn after(self, start: usize) -> Self {
        let start = start.min(self.len());
        Self { bytes: &self.bytes[start..], offset: self.offset + start }
    }

    pub fn u16(self, at: u64) -> Result<u16, ReadError> {
        self.array(at).map(u16::from_le_bytes)
    }

    pub fn u32(self, at: u64) -> Result<u32, ReadError> {
        self.array(at).map(u32::from_le_bytes)
    }

    pub fn u64(self, at: u64) -> Result<u64, ReadError> {
        self.array(at).map(u64::from_le_bytes)
    }

    pub fn array<const N: usize>(self, at: u64) -> Result<[u8; N], ReadError> {
        Ok(self.part(at, N as u64, "a field")?.bytes.try_into().expect("the part has N bytes"))
    }

    /// The text up to the first NUL, or to the end.
    pub fn text(self) -> String {
        let end = memchr::memchr(0, self.bytes).unwrap_or(self.len());
        String::from_utf8_lossy(&self.bytes[..end]).into_owned()
    }
}
