//! The page of `probe`.

use super::Page;
use regtune_core::hardware::probe::{ENOUGH_BANDWIDTH, Probe};
use serde_json::json;

pub fn page(probe: &Probe) -> Page {
    let device = &probe.device;
    let mut data = json!(probe);
    data["summary"] = json!(probe.summary());
    data["enough_share"] = ENOUGH_BANDWIDTH.into();
    for (index, latency) in probe.memory_latency.iter().enumerate() {
        data["memory_latency"][index]["label"] = latency.level.name().into();
    }
    for (index, storage) in probe.storage.iter().enumerate() {
        data["storage"][index]["label"] = storage.name().into();
    }
    for (index, reads) in probe.reads.iter().enumerate() {
        data["reads"][index]["pattern"] = reads.pattern.name().into();
        data["reads"][index]["path"] = reads.path.name().into();
    }
    Page {
        command: "probe",
        headline: format!("Occupancy and memory, measured on {}", device.name),
        facts: vec![
            device.arch.to_string(),
            format!("{} SMs of {} warps", device.multiprocessors, device.max_warps_per_sm),
            format!("{:.0} MHz", device.clock_mhz),
        ],
        notes: Vec::new(),
        data,
    }
}
