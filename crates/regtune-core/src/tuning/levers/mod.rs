//! The levers. Each file says when its lever applies, what it assumes, and how it is written.

mod carveout;
mod chunks;
mod coarsen;
mod constants;
mod divisors;
mod factors;
mod inline;
pub mod policy;
pub mod registers;
pub mod restrict;
mod restructuring;
mod rounding;
mod second_kernel;
mod shape;
mod shared_spilling;
mod staging;
mod sums;
mod unroll;
mod usage_level;

pub use carveout::Carveout;
pub use chunks::Chunks;
pub use coarsen::Coarsen;
pub use constants::Constants;
pub use divisors::Divisors;
pub use factors::Factors;
pub use inline::Inline;
pub use policy::{Team, Tile};
pub use registers::Registers;
pub use restrict::Restrict;
pub use rounding::{FastMath, FloatLiterals, Reciprocals};
pub use second_kernel::SecondKernel;
pub use shape::Shape;
pub use shared_spilling::{SHARED_SPILLING_STATEMENT, SharedSpilling};
pub use staging::Staging;
pub use sums::Sums;
pub use unroll::Unroll;
pub use usage_level::UsageLevel;

use super::Lever;

/// The only list.
pub static LEVERS: &[&dyn Lever] = &[
    &Registers,
    &SharedSpilling,
    &UsageLevel,
    &Carveout,
    &Shape,
    &Tile,
    &Team,
    &Restrict,
    &Constants,
    &Divisors,
    &Unroll,
    &Inline,
    &Sums,
    &Coarsen,
    &Staging,
    &Chunks,
    &Factors,
    &Reciprocals,
    &FloatLiterals,
    &FastMath,
    &SecondKernel,
];
