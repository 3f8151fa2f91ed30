//! What was recorded and timed on a GPU, and the statistics that judge it.

pub mod capture;
pub mod comparison;
pub mod deviation;
pub mod racing;
pub mod ranking;
pub mod statistics;
