//! Another block shape for the same threads.
//!
//! The PTX must show that threads see their block only through their global index. The launch
//! then keeps every thread that it had: it regroups them if they divide evenly, adds threads only
//! where the kernel's own bounds check sends those away, and otherwise stays as it is. So it is
//! right for every problem size.

use crate::code::ptx::facts::Dimension;
use crate::hardware::shape::Dim3;
use crate::measure::capture::Recording;
use crate::tuning::launch::Regrouping;
use crate::tuning::write::head::ALWAYS_FITTING_THREADS;
use crate::tuning::write::launch;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Limit, Offer, Plan, Settings, Stage};

const MOST_DEPTH: u32 = 64;

pub struct Shape;

impl Lever for Shape {
    fn info(&self) -> &'static Info {
        &const { Info { price: 1.02, ..Info::new("shape", "block", Stage::Launch) } }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let dimensions = match dimensions(kernel) {
            Ok(dimensions) => dimensions,
            Err(reason) => return Offer::default().hindered(Some(reason)),
        };
        let Recording { shape, arguments, .. } = kernel.recording;
        let mut blocks = candidates(&dimensions, shape.grid.into(), shape.block.into());
        blocks.retain(|&block| regrouping(kernel, &dimensions, block).apply(*shape, arguments).is_some());
        if !launch::knows_instances(kernel) {
            blocks.retain(|block| block.volume() <= ALWAYS_FITTING_THREADS.into());
        }
        let choice = |block: Dim3| {
            let mut edits = vec![Edit::new(&Self, Choice::Block(block))];
            let threads = (block.volume() as u32).max(kernel.needed_threads());
            if kernel.entry().bounds.max_threads.is_some_and(|bound| bound < threads) {
                edits.push(Limit::LaunchBounds { threads, min_blocks: 1 }.into());
            }
            Settings::from_iter(edits)
        };
        Offer::new(blocks.into_iter().map(choice))
            .hindered(launch::hindrance(kernel))
            .hindered(kernel.rules.switches.hidden_use_of_block())
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        if let Some(reason) = kernel.rules.switches.hidden_use_of_block().filter(|_| plan.is_for_patch()) {
            return Err(Hindrance(reason));
        }
        let dimensions = dimensions(kernel)?;
        plan.launch.regrouping = choices[0].block().map(|block| regrouping(kernel, &dimensions, block));
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        choice.block().map_or(String::new(), |block| format!("block {block}"))
    }
}

/// What holds for every instance, that the edit reaches.
fn dimensions(kernel: &Kernel) -> Result<[Dimension; 3], &'static str> {
    let Recording { cooperative, cluster, .. } = kernel.recording;
    if *cooperative || cluster.is_some() || kernel.entry().bounds.required_threads.is_some() {
        return Err("its launch fixes the block");
    }
    let mut dimensions = kernel.facts().regrouping()?;
    for instance in kernel.reached_instances() {
        for (own, other) in dimensions.iter_mut().zip(instance.regrouping()?) {
            own.is_free &= other.is_free;
            own.extent.take_if(|extent| Some(*extent) != other.extent);
        }
    }
    for dimension in &mut dimensions {
        let switches = &kernel.rules.switches;
        dimension.extent.take_if(|extent| {
            let has_number = extent.parameter.is_none() || extent.offset != 0;
            let may_differ = switches.may_hide_bounds_check() || has_number && switches.may_hide_numbers();
            may_differ || !launch::can_repeat_argument(kernel, extent.parameter)
        });
    }
    Ok(dimensions)
}

fn regrouping(kernel: &Kernel, dimensions: &[Dimension; 3], to: Dim3) -> Regrouping {
    let from = kernel.recording.shape.block;
    let [old, new] = [from, to].map(<[u32; 3]>::from);
    let extent = |axis: usize| dimensions[axis].extent.filter(|_| !old[axis].is_multiple_of(new[axis]));
    Regrouping { from, to, extents: [0, 1, 2].map(extent) }
}

fn candidates(dimensions: &[Dimension; 3], grid: [u32; 3], from: [u32; 3]) -> Vec<Dim3> {
    let is_free = |axis: usize| dimensions[axis].is_free && from[axis] * grid[axis].min(2) > 1;
    let free: Vec<usize> = (0..3).filter(|&axis| is_free(axis)).collect();
    let mut blocks = Vec::new();
    let Some(&first) = free.first() else { return blocks };
    // The first free dimension is the one along which memory is contiguous, so it gets the most choice.
    let widths =
        [32, 64, 128, 256, 512, 1024, from[first].next_multiple_of(32), if free.len() > 1 { 16 } else { 32 }];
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
        *block != from.into() && (32..=1024).contains(&block.volume()) && block.z <= MOST_DEPTH
    });
    blocks
}
