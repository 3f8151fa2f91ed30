//! The work on one kernel or template once it is done, and the places that keep it.

mod journal;
mod shards;

pub use journal::Journal;
pub use shards::{Results as ShardResults, Shard};

use super::instance::Instance;
use super::report::KernelReport;
use anyhow::Result;
use regtune_core::code::cubin::machine_code;
use regtune_core::code::names::stable_across_folders;
use regtune_core::code::source::EditSet;
use regtune_core::measure::capture::Arguments;
use regtune_core::tuning::Edit;
use serde::{Deserialize, Serialize};

/// Where finished work comes from, and goes to.
pub trait Store {
    fn find(&self, key: &str, kernel: &str) -> Result<Option<Finished>>;
    fn keep(&self, finished: &Finished);
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finished {
    /// See [`key`].
    pub key: String,
    /// One for each instance of the target.
    pub kernels: Vec<KernelReport>,
    /// The settings, if they are to be used.
    pub edits: Option<Vec<Edit>>,
}

/// Equal where the code, its source and its launches are, even in another run of the program.
pub fn key(instances: &[Instance]) -> String {
    let mut hasher = blake3::Hasher::new();
    for instance in instances {
        let (kernel, unit) = (instance.kernel, &instance.unit);
        let mut shapes: Vec<_> = kernel.shapes.iter().map(|used| (used.shape, used.launches)).collect();
        shapes.sort();
        let arguments = instance.arguments().map(|Arguments { constant, overlapping, stray }| {
            // Addresses differ from run to run, and a struct may hold some.
            let is_number = |(index, bytes): &(usize, Option<Vec<u8>>)| {
                stray.contains(index) || bytes.as_ref().is_some_and(|bytes| bytes.len() < 8)
            };
            (constant.into_iter().enumerate().filter(is_number).collect::<Vec<_>>(), overlapping, stray)
        });
        let launches = (stable_across_folders(&kernel.name), shapes, instance.family_threads(), arguments);
        hasher.update(&serde_json::to_vec(&launches).expect("numbers and text"));
        let shipped = unit.shipped.as_deref().and_then(|cubin| machine_code(cubin, &kernel.name).ok());
        hasher.update(shipped.unwrap_or(unit.ptx.text().as_bytes()));
        for file in instance.origin.iter().flat_map(|origin| &origin.source.files) {
            hasher.update(blake3::hash(&file.edited(&EditSet::default())).as_bytes());
        }
    }
    hasher.finalize().to_string()
}
