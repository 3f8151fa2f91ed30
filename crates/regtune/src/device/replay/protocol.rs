//! The messages between regtune and its replay process: a line of JSON, then any code it announces.

use anyhow::Result;
use regtune_core::code::ptx::Facts;
use regtune_core::hardware::limit::Peaks;
use regtune_core::measure::deviation::Rounding;
use regtune_gpu::{Cache, Checks, Comparison, Counted, LaunchChange};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

/// Numbers the builds of one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(pub usize);

impl Version {
    /// The program's own code.
    pub const ORIGINAL: Self = Self(0);
    /// The kernel as it is, compiled here.
    pub const RECOMPILED: Self = Self(1);
}

/// A recording in the capture.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: usize,
    pub recording: usize,
    /// Whether differences in its output may be read as doubles.
    pub stores_doubles: bool,
    /// Their handles can be had only in a process that has made none yet.
    pub has_textures: bool,
}

/// Asks for perturbed inputs. The request then carries the build that finds floats, before the traced one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Perturbed {
    pub image_bytes: usize,
    pub constants: Vec<(String, u32)>,
    /// Other bytes for the arguments at these places.
    pub arguments: Vec<(usize, Vec<u8>)>,
}

impl Perturbed {
    /// With the code that its request carries.
    pub fn new(kernel: &Facts, float_finder: &[u8], traced: &[u8]) -> (Self, Vec<u8>) {
        let constants =
            kernel.float_constants().into_iter().map(|(name, bytes)| (name.into(), bytes)).collect();
        (
            Self { image_bytes: float_finder.len(), constants, arguments: Vec::new() },
            [float_finder, traced].concat(),
        )
    }
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first, and only once. Until then the process holds nothing on the GPU.
    Open,
    /// Carries the traced kernel, if there is one. Checks that were made before are not repeated.
    Prepare {
        launch: Launch,
        known: Option<Checks>,
        perturbed: Option<Perturbed>,
    },
    /// Carries the code. Loads it, runs it once and compares its result.
    Verify {
        version: Version,
        launch: LaunchChange,
        rounding: Option<Rounding>,
    },
    /// Carries what `Prepare` did. Perturbs the inputs once more, and verifies code that is still loaded.
    VerifyOnNewData {
        version: Version,
        perturbed: Perturbed,
        rounding: Option<Rounding>,
    },
    Sample {
        version: Version,
        cache: Cache,
    },
    /// Carries code that counts its work in so many slots, and runs it once.
    Count {
        launch: LaunchChange,
        slots: usize,
    },
    Peaks,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Ready,
    Checked(Checks),
    Verified(Comparison),
    Microseconds(f64),
    Counted(Counted),
    Peaks(Peaks),
    /// The process is of no more use.
    Failed(regtune_gpu::Error),
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, message: &impl Serialize, code: &[u8]) -> Result<()> {
        let line = serde_json::to_vec(&(message, code.len()))?;
        Ok(self.0.get_mut().write_all(&[&line[..], b"\n", code].concat())?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<(T, Vec<u8>)> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let (message, length) = serde_json::from_str(&line)?;
        let mut code = vec![0; length];
        self.0.read_exact(&mut code)?;
        Ok((message, code))
    }
}
