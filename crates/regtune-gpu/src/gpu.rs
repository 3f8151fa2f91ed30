//! One GPU, ready to time launches.

use crate::Result;
use crate::driver::{
    self, DeviceInfo, DeviceMemory, Event, Function, HostFlag, LaunchShape, Module, Reservation,
};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::ops::Range;
use std::time::Duration;

const IDLE_SAMPLES: usize = 8;

/// What the L2 cache holds when a sample starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cache {
    /// Whatever the previous launch on the same data left there.
    Warm,
    /// None of the kernel's data.
    Cold,
}

/// The kernels of `helpers.cu`.
pub(crate) struct Helpers {
    pub nothing: Function,
    pub restore: Function,
    pub flag_differences: Function,
    pub count_written: Function,
    pub poison: Function,
    pub count_unchanged: Function,
    pub reset_unchanged: Function,
    pub invert: Function,
    pub count_strays: Function,
    pub poison_rewritten: Function,
    pub perturb: Function,
    pub scatter: Function,
    pub count_touched: Function,
    hold: Function,
    evict: Function,
}

pub struct Gpu {
    pub info: DeviceInfo,
    pub(crate) helpers: Helpers,
    /// The addresses that were asked for, and were not free.
    pub(crate) taken: Vec<Range<u64>>,
    released: HostFlag,
    events: [Event; 2],
    /// What the events show with nothing between them.
    idle_microseconds: OnceCell<f64>,
    eviction_buffer: DeviceMemory,
}

impl Gpu {
    /// `addresses` are all that any recording will need. They are claimed first, before this
    /// process's own allocations can land on them.
    pub fn open(ordinal: usize, addresses: impl IntoIterator<Item = Range<u64>>) -> Result<Self> {
        let info = driver::enter_context(ordinal)?;
        let mut taken = Vec::new();
        for range in covering(addresses, Reservation::UNIT) {
            taken.extend((!Reservation::claim(&range)?).then_some(range));
        }
        let module = Module::load(include_bytes!("helpers.ptx"))?;
        let helpers = Helpers {
            nothing: module.function("nothing")?,
            restore: module.function("restore")?,
            flag_differences: module.function("flag_differences")?,
            count_written: module.function("count_written")?,
            poison: module.function("poison")?,
            count_unchanged: module.function("count_unchanged")?,
            reset_unchanged: module.function("reset_unchanged")?,
            invert: module.function("invert")?,
            count_strays: module.function("count_strays")?,
            poison_rewritten: module.function("poison_rewritten")?,
            perturb: module.function("perturb")?,
            scatter: module.function("scatter")?,
            count_touched: module.function("count_touched")?,
            hold: module.function("hold")?,
            evict: module.function("evict")?,
        };
        let eviction_buffer = DeviceMemory::zeroed(eviction_bytes(&info))?;
        Ok(Self {
            info,
            helpers,
            taken,
            released: HostFlag::new()?,
            events: [Event::new()?, Event::new()?],
            idle_microseconds: OnceCell::new(),
            eviction_buffer,
        })
    }

    /// The microseconds that the work queued by `launch` takes on the device.
    ///
    /// All of it is queued behind a kernel that waits for the host, so the events see none of the
    /// time that the host takes to launch.
    pub(crate) fn time(
        &self,
        cache: Cache,
        patience: Duration,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<f64> {
        if cache == Cache::Cold {
            let vectors = (eviction_bytes(&self.info) / 16) as u32;
            let shape = LaunchShape::plain([1, 8 * self.info.multiprocessors, 1], 256);
            self.helpers
                .evict
                .launch(&shape, &[&self.eviction_buffer.address.to_le_bytes()[..], &vectors.to_le_bytes()])?;
        }
        let ticket = self.released.get().wrapping_add(1);
        let arguments = [&self.released.device_address.to_le_bytes()[..], &ticket.to_le_bytes()];
        self.helpers.hold.launch(&LaunchShape::plain([1, 1, 1], 1), &arguments)?;
        let [start, end] = &self.events;
        let queued = start.record().and_then(|()| launch()).and_then(|()| end.record());
        self.released.set(ticket);
        driver::wait(patience).and(queued)?;
        end.microseconds_since(start)
    }

    /// A time from [`Self::time`], less that of the events themselves. It matters to short kernels.
    pub(crate) fn without_events(&self, microseconds: f64, patience: Duration) -> Result<f64> {
        let idle = match self.idle_microseconds.get() {
            Some(&known) => known,
            None => {
                // The least, since taking off too much would overstate a gain.
                let mut least = f64::INFINITY;
                for _ in 0..IDLE_SAMPLES {
                    least = least.min(self.time(Cache::Warm, patience, || Ok(()))?);
                }
                *self.idle_microseconds.get_or_init(|| least)
            }
        };
        // A coarse clock may show the same for a launch as for none.
        Ok((microseconds - idle).max(microseconds / 2.0))
    }
}

/// The cache is not strictly least-recently-used, so once its size is not enough.
fn eviction_bytes(info: &DeviceInfo) -> u64 {
    3 * info.l2_bytes
}

/// The fewest ranges of whole units that cover `ranges`, in order.
pub(crate) fn covering(ranges: impl IntoIterator<Item = Range<u64>>, unit: u64) -> Vec<Range<u64>> {
    let mut widened: Vec<Range<u64>> =
        ranges.into_iter().map(|range| range.start / unit * unit..range.end.next_multiple_of(unit)).collect();
    widened.sort_by_key(|range| range.start);
    widened.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    widened
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_are_widened_and_merged() {
        assert_eq!(super::covering([45..46, 3..12, 5..6, 20..21, 61..70], 10), [0..30, 40..50, 60..70]);
    }
}
