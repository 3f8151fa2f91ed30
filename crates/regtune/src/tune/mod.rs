//! From a capture to a verdict on each of its hot kernels, and a patch.

mod budget;
mod diagnosis;
pub mod instance;
mod lookahead;
mod measure;
mod proof;
pub mod report;
mod run;
mod stored;
#[cfg(test)]
mod tests;
mod tuner;

pub use run::Also;
pub use stored::{Shard, ShardResults};
pub use tuner::{Options, Proof, Tuner};
