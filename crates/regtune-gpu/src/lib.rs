//! Replays a recorded launch through the real driver, checks what it computes, and times it. It also
//! probes the GPU itself.
//!
//! A fault or a hang ruins the process's context, so a replay belongs in a child process.
//! This crate is internal. The supported Rust API is that of the `regtune` crate.

mod counting;
#[allow(unsafe_code)]
mod driver;
mod gpu;
mod memory;
mod oracle;
mod perturbation;
mod poison;
mod probe;
mod relocation;
mod replay;
mod textures;

pub use counting::Counted;
pub use driver::{DeviceInfo, devices, driver_cuda_version};
pub use gpu::{Cache, Gpu};
pub use oracle::{Checks, Comparison, Mismatch, Oracle};
pub use perturbation::Perturbation;
pub use probe::probe;
pub use replay::{Code, LaunchChange, Replay, Source};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NoGpu(String),
    #[error("{call} failed with {code}")]
    Driver { call: String, code: String },
    #[error("it faulted ({0})")]
    Fault(String),
    #[error("it did not finish in {0:.1} s")]
    Hang(f64),
    /// Another process has another address space, so trying again helps.
    #[error("the recorded address {0:#x} is not free in the replay")]
    AddressTaken(u64),
    #[error(
        "the GPU has too little free memory; a replay needs two to three times the program's, and a probe 2 GiB"
    )]
    OutOfMemory,
    #[error("the driver does not give a texture the handle {0} that it had in the program")]
    HandleTaken(u64),
    #[error("the program's green context has {0} SMs, and this GPU cannot set that many apart")]
    NoPartition(u32),
    #[error("{0}")]
    Probe(String),
    /// The capture could not be read.
    #[error("{0}")]
    Capture(String),
}

pub type Result<T> = std::result::Result<T, Error>;
