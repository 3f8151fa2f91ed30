//! Finds the code images in executables, libraries, objects and fatbins.

mod container;
mod host;
mod payload;

pub use crate::code::bytes::ReadError;
pub use host::has_section;

use crate::code::bytes::Span;
use crate::hardware::arch::Arch;
use payload::Payload;
use std::borrow::Cow;

/// The largest image, after decompression.
pub const MAX_IMAGE_BYTES: u64 = 1 << 30;
/// The most that the images of one file may decompress to.
pub const MAX_TOTAL_BYTES: u64 = 64 << 30;
pub const MAX_IMAGES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    Ptx,
    Cubin,
    /// Input for link-time optimisation. It can be listed, but not read.
    LtoIr,
    Unknown(u16),
}

/// Device code for one architecture.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    pub kind: ImageKind,
    pub arch: Arch,
    /// For PTX, the options that the build gave to ptxas.
    pub ptxas_options: String,
    /// Equal for the images of one container, which come from one translation unit.
    pub container: usize,
    /// Where the image's header starts in the file.
    pub offset: usize,
    /// False for a container that sits among other data, where the CUDA runtime does not register it.
    pub in_fatbin_section: bool,
    /// True for the input of a device link that this file also has the result of.
    pub already_linked: bool,
    payload: Payload<'a>,
}

impl Image<'_> {
    /// The image, decompressed. PTX comes without its trailing NULs.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, ReadError> {
        let mut bytes = self.payload.bytes()?;
        if self.kind == ImageKind::Ptx {
            let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            match &mut bytes {
                Cow::Borrowed(text) => *text = &text[..length],
                Cow::Owned(text) => text.truncate(length),
            }
        }
        Ok(bytes)
    }

    /// Turns an error about [`Self::bytes`] into one about the file.
    pub fn locate(&self, error: ReadError) -> ReadError {
        match self.payload.plain_offset() {
            Some(start) => ReadError { offset: start.saturating_add(error.offset), ..error },
            None => ReadError { offset: self.offset, problem: format!("once decompressed, {error}") },
        }
    }
}

/// Whether the file starts like a kind of binary that [`images`] knows. Its first kilobytes are enough.
pub fn is_binary(file: &[u8]) -> bool {
    file.starts_with(&container::MAGIC[..4]) || host::is_host_file(file)
}

/// Every code image in a binary. Nothing is decompressed yet.
pub fn images(file: &[u8]) -> Result<Vec<Image<'_>>, ReadError> {
    let mut found = Found::default();
    host::read_file(Span::whole(file), &mut found)?;
    Ok(found.images)
}

/// The images so far, kept within the limits.
#[derive(Default)]
struct Found<'a> {
    images: Vec<Image<'a>>,
    containers: usize,
    total_bytes: u64,
}

impl<'a> Found<'a> {
    fn add_container(&mut self, images: Vec<Image<'a>>) -> Result<(), ReadError> {
        for image in images {
            let (held, own) = image.payload.sizes();
            self.total_bytes = self.total_bytes.saturating_add(own);
            let excess = if held > MAX_IMAGE_BYTES {
                format!("an image of {held} bytes; the limit is {} GiB", MAX_IMAGE_BYTES >> 30)
            } else if self.total_bytes > MAX_TOTAL_BYTES {
                format!("images that decompress to more than the limit of {} GiB", MAX_TOTAL_BYTES >> 30)
            } else if self.images.len() == MAX_IMAGES {
                format!("more than the limit of {MAX_IMAGES} images")
            } else {
                self.images.push(Image { container: self.containers, ..image });
                continue;
            };
            return Err(ReadError { offset: image.offset, problem: format!("the file declares {excess}") });
        }
        self.containers += 1;
        Ok(())
    }
}
