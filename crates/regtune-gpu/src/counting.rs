//! Runs a kernel that counts its own work. See regtune-core's `ptx/counting`.

use crate::Result;
use crate::driver::{self, DeviceMemory};
use crate::probe::words;
use crate::replay::{LaunchChange, Replay};
use regtune_core::code::ptx::counting::{COPIES, COUNTERS_VARIABLE, L1_TAGS, Slot, thinning};
use regtune_core::hardware::limit::{SECTOR_BYTES, Touched};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Counted {
    pub slots: Vec<Slot>,
    pub touched: Touched,
}

impl Replay<'_> {
    /// `image` has this many slots, and at least one.
    pub fn count(&self, image: &[u8], launch: &LaunchChange, slots: usize) -> Result<Counted> {
        let code = self.load(image, launch)?;
        let copy_bytes = (slots * size_of::<Slot>()) as u64;
        let counters = DeviceMemory::zeroed(COPIES as u64 * copy_bytes)?;
        let thinning = thinning(self.recording.nanoseconds);
        // An odd number, so that arrays a power of two apart do not meet.
        let l2_tag_count = ((self.gpu.info.l2_bytes / (2 * SECTOR_BYTES)) >> thinning) | 1;
        let (l1_tags, l2_tags) =
            (DeviceMemory::zeroed(4 * L1_TAGS)?, DeviceMemory::zeroed(4 * l2_tag_count)?);
        let place =
            [counters.address, copy_bytes, l1_tags.address, l2_tags.address, l2_tag_count, thinning.into()];
        let variable = code.module.variable(COUNTERS_VARIABLE, size_of_val(&place) as u64);
        let variable = variable.ok_or_else(|| crate::Error::Capture("the code has no counters".into()))?;
        driver::upload(variable, place.map(u64::to_le_bytes).as_flattened())?;
        let cells = self.trace(&code, |_| true)?;

        let mut sums = vec![Slot::default(); slots];
        for copy in words(counters.address, (COPIES * sums.as_flattened().len()) as u32)?.chunks(4 * slots) {
            sums.as_flattened_mut().iter_mut().zip(copy).for_each(|(sum, count)| *sum += count << thinning);
        }
        let table = self.memory.table(&code.placement, Some(&cells), |_| true)?;
        let [read_bytes, written_bytes, read_sectors, written_sectors, fetched_pairs, occupied_sectors] =
            table.totals(&self.gpu.helpers.count_touched)?;
        let touched = Touched {
            read_bytes,
            written_bytes,
            read_sectors,
            written_sectors,
            fetched_pairs,
            occupied_sectors,
        };
        Ok(Counted { slots: sums, touched })
    }
}
