//! Replay in a child process, which a faulting or hanging variant can ruin without harm.

mod bench;
mod protocol;
mod worker;

pub use bench::{Bench, Entrant, ORIGINAL, Preparation, Rejection, Replayer};
pub use protocol::Launch;
pub use worker::serve;

/// The hidden command that turns regtune into the child.
pub const WORKER_COMMAND: &str = "replay-worker";
