//! The shape of a block or a grid.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("expected one to three positive whole numbers, like 256 or 16x16")]
pub struct MalformedShape;

impl Dim3 {
    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(self.z.into())
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(shape: Dim3) -> Self {
        [shape.x, shape.y, shape.z]
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { x, y: 1, z: 1 } => write!(f, "{x}"),
            Self { x, y, z: 1 } => write!(f, "{x}x{y}"),
            Self { x, y, z } => write!(f, "{x}x{y}x{z}"),
        }
    }
}

impl FromStr for Dim3 {
    type Err = MalformedShape;

    /// Commas are refused, because "1,024" could be one number or two.
    fn from_str(text: &str) -> Result<Self, MalformedShape> {
        let mut sizes = [1; 3];
        for (index, part) in text.split(['x', 'X', '×']).enumerate() {
            let size = part.trim().parse().ok().filter(|&size| size > 0);
            *sizes.get_mut(index).ok_or(MalformedShape)? = size.ok_or(MalformedShape)?;
        }
        Ok(sizes.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_read_back_as_written() {
        for (text, volume) in [("256", 256), ("16x16", 256), ("16x4x3", 192), ("8x1x2", 16)] {
            let shape: Dim3 = text.parse().unwrap();
            assert_eq!((shape.to_string().as_str(), shape.volume()), (text, volume));
        }
    }

    #[test]
    fn malformed_shapes_are_refused() {
        for text in ["", "0", "16x", "1x2x3x4", "-1", "1,024", "4294967296"] {
            assert!(text.parse::<Dim3>().is_err(), "{text}");
        }
    }
}
