//! Replay in a child process, which a faulting or hanging variant can ruin without harm.

mod bench;
mod child;
mod peaks;
pub mod protocol;
mod worker;

pub use bench::{Bench, Entrant, Preparation, Rejection, Replayer};
pub use child::RealGpu;
pub use protocol::{Launch, Perturbed, Version};
pub use worker::serve;

use anyhow::Result;
use protocol::{Reply, Request};
use std::path::Path;

/// The hidden command that turns regtune into the child.
pub const WORKER_COMMAND: &str = "replay-worker";

/// Where captures are replayed. Tests script one.
pub trait Gpu: Sync {
    fn start(&self, capture: &Path, device: usize) -> Result<Box<dyn Worker>>;
}

/// One process on the GPU. After a failure it is of no more use.
pub trait Worker {
    fn ask(&mut self, request: &Request, code: &[u8]) -> Result<Reply>;
}
