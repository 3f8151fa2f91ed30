//! Tests of the command line that need no GPU.

mod capture;
mod edits;
mod explain;
mod fake_gpu;
mod frameworks;
mod gate;
mod html;
mod inspect;
mod installed;
mod layers;
mod occupancy;
mod probe;
mod progress;
mod sandbox;
mod shipped_tools;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod targets;
mod toolkits;
mod tune;
