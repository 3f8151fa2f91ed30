//! The page of `occupancy`, and the limits that the calculator on every page works from.

use super::Page;
use crate::occupancy::Launch;
use regtune_core::hardware::arch::{self, Arch};
use serde_json::{Value, json};

/// `advice` is what the calculator cannot work out for itself.
pub fn page(launch: &Launch, answer: String, advice: Vec<(&str, Vec<String>)>) -> Page {
    let block = launch.block;
    Page {
        command: "occupancy",
        headline: answer,
        facts: vec!["Nothing was timed".into()],
        notes: Vec::new(),
        data: json!({
            "advice": advice,
            "launch": {
                "arch": launch.arch.plain(),
                "threads": block.threads,
                "registers": block.registers,
                "shared_bytes": block.shared_bytes,
                "barriers": block.barriers,
                "carveout_percent": block.carveout_percent,
            },
        }),
    }
}

pub(super) fn architectures() -> Value {
    let describe = |arch: Arch| {
        let limits = arch.limits().ok()?;
        let gpus = arch::gpus().iter().filter(|gpu| gpu.arch == arch);
        let mut data = json!(limits);
        data["name"] = json!(arch);
        data["gpus"] = gpus.map(|gpu| gpu.name).collect();
        data["shared_per_sm"] = limits.shared_per_sm().into();
        data["max_shared_per_block"] = limits.max_shared_per_block().into();
        Some(data)
    };
    Arch::known().filter_map(describe).collect()
}
