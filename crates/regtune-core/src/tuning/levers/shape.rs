//! Another block shape for the same threads.
//!
//! The PTX must show that threads see their block only through their global index. The launch
//! then keeps every thread that it had: it regroups them if they divide evenly, adds threads only
//! where the kernel's own bounds check sends those away, and otherwise stays as it is. So it is
//! right for every problem size.

use super::{Context, Offer, launch};
use crate::code::ptx::thread_index::{Dimension, Extent};
use crate::hardware::shape::Dim3;
use crate::measure::capture::{Recording, Shape};
use crate::tuning::settings::{Edit, Lever, Limit, Settings};

const MOST_THREADS_ALONG: u64 = i32::MAX as u64;
const MOST_BLOCKS: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
const MOST_DEPTH: u32 = 64;

/// How a kernel's launches may be regrouped.
#[derive(Clone, Copy)]
pub struct Regrouping {
    /// Launches with another block are left alone.
    pub from: Dim3,
    dimensions: [Dimension; 3],
}

fn along(dim: Dim3) -> [u32; 3] {
    [dim.x, dim.y, dim.z]
}

impl Regrouping {
    /// The error says why there is none.
    pub fn of(context: &Context) -> Result<Self, &'static str> {
        let Recording { shape, cooperative, cluster, .. } = context.recording;
        if *cooperative || cluster.is_some() || context.entry.bounds.required_threads.is_some() {
            return Err("its launch fixes the block");
        }
        let mut dimensions = context.ptx.regrouping(context.entry)?;
        // A launch site cannot tell which instance of a template it runs.
        for instance in context.instances() {
            for (own, other) in dimensions.iter_mut().zip(context.ptx.regrouping(instance)?) {
                *own = Dimension {
                    is_free: own.is_free && other.is_free,
                    extent: own.extent.filter(|_| own.extent == other.extent),
                };
            }
        }
        for dimension in &mut dimensions {
            dimension.extent.take_if(|extent| !launch::can_repeat_argument(context, extent.parameter));
        }
        Ok(Self { from: shape.block, dimensions })
    }

    /// The bounds checks that a launch needs to know for regrouping into `block`.
    pub(super) fn extents(&self, block: Dim3) -> [Option<Extent>; 3] {
        [0, 1, 2].map(|axis| {
            self.dimensions[axis]
                .extent
                .filter(|_| !along(self.from)[axis].is_multiple_of(along(block)[axis]))
        })
    }

    /// What the patched launch site makes of a recorded launch; none if it leaves it alone.
    /// `launch_helpers.cuh` does the same in the program.
    pub fn apply(&self, block: Dim3, recording: &Recording) -> Option<Shape> {
        let old = Some(recording.shape).filter(|shape| shape.block == self.from)?;
        let blocks = |axis: usize| {
            let launched = u64::from(along(old.grid)[axis]) * u64::from(along(old.block)[axis]);
            let size = u64::from(along(block)[axis]);
            let needed = self.extents(block)[axis].and_then(|extent| value_of(extent, &recording.arguments));
            let keeps_range =
                launched % size == 0 || needed.is_some_and(|needed| (1..=launched).contains(&needed));
            let count = launched.div_ceil(size);
            (keeps_range && count * size <= MOST_THREADS_ALONG && count <= MOST_BLOCKS[axis])
                .then_some(count as u32)
        };
        Some(Shape { grid: [blocks(0)?, blocks(1)?, blocks(2)?].into(), block, ..old })
    }

    fn candidates(&self, launched: Shape) -> Vec<Dim3> {
        let from = along(self.from);
        let is_free =
            |axis: usize| self.dimensions[axis].is_free && from[axis] * along(launched.grid)[axis].min(2) > 1;
        let free: Vec<usize> = (0..3).filter(|&axis| is_free(axis)).collect();
        let mut blocks = Vec::new();
        let Some(&first) = free.first() else { return blocks };
        // The first free dimension is the one along which memory is contiguous, so it gets the most choice.
        let widths = [
            32,
            64,
            128,
            256,
            512,
            1024,
            from[first].next_multiple_of(32),
            if free.len() > 1 { 16 } else { 32 },
        ];
        for width in widths {
            let mut block = from;
            block[first] = width;
            let Some(&second) = free.get(1) else {
                blocks.push(block.into());
                continue;
            };
            for (threads, flatten) in
                [128, 256, 512, 1024].into_iter().flat_map(|threads| [(threads, false), (threads, true)])
            {
                block[2] = if flatten && free.len() == 3 { 1 } else { from[2] };
                block[second] = 1;
                block[second] = threads / block.iter().product::<u32>();
                blocks.extend((width <= 256).then_some(Dim3::from(block)));
            }
        }
        blocks.retain(|block| {
            *block != self.from && (32..=1024).contains(&block.volume()) && block.z <= MOST_DEPTH
        });
        blocks
    }
}

fn value_of(extent: Extent, arguments: &[Vec<u8>]) -> Option<u64> {
    let argument = match extent.parameter.map(|index| arguments.get(index).map(Vec::as_slice)) {
        None => 0,
        Some(Some(&[a, b, c, d])) => i32::from_le_bytes([a, b, c, d]).into(),
        Some(bytes) => i64::from_le_bytes(bytes?.try_into().ok()?),
    };
    argument.checked_add(extent.offset)?.try_into().ok()
}

pub(super) fn offer(context: &Context) -> Offer {
    let regrouping = match Regrouping::of(context) {
        Ok(regrouping) => regrouping,
        Err(reason) => return Offer::none(Lever::Shape).hindered(Some(reason)),
    };
    let blocks = regrouping.candidates(context.recording.shape).into_iter();
    let choice = |block: Dim3| -> Settings {
        let threads = (block.volume() as u32).max(context.usage.largest_threads);
        let is_outgrown = context.entry.bounds.max_threads.is_some_and(|bound| bound < threads);
        [Edit::Block(block)]
            .into_iter()
            .chain(is_outgrown.then_some(Edit::Limit(Limit::LaunchBounds { threads, min_blocks: 1 })))
            .collect()
    };
    Offer::new(
        Lever::Shape,
        blocks.filter(|&block| regrouping.apply(block, context.recording).is_some()).map(choice),
    )
    .hindered(launch::hindrance(context))
}
