//! What can be changed about a kernel, which changes to try, and which to keep.

pub mod closure;
pub mod kernel;
pub mod language;
pub mod launch;
pub mod lever;
pub mod levers;
pub mod paste;
pub mod plan;
pub mod restructure;
pub mod rules;
pub mod search;
pub mod settings;
pub mod verdict;
pub mod write;

pub use kernel::{Kernel, KernelSource};
pub use lever::{Hindrance, Info, Lever, Offer, Stage};
pub use plan::{Assembly, Fidelity, Plan};
pub use settings::{Choice, Edit, Limit, Settings};
