//! Another block shape for the same threads.
//!
//! The PTX must show that threads see their block only through their global index. The launch
//! then keeps every thread that it had: it regroups them if they divide evenly, adds threads only
//! where the kernel's own bounds check sends those away, and otherwise stays as it is. So it is
//! right for every problem size. `write/resize` edits the block where it is written, if it can, and
//! `write/launch` regroups it at run time otherwise.

use crate::code::ptx::Bounds;
use crate::code::ptx::facts::Dimension;
use crate::hardware::shape::Dim3;
use crate::measure::capture::Recording;
use crate::tuning::closure::Launcher;
use crate::tuning::launch::Regrouping;
use crate::tuning::write::head::ALWAYS_FITTING_THREADS;
use crate::tuning::write::{conditions, launch, resize};
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Limit, Offer, Plan, Settings, Stage};

const MOST_DEPTH: u32 = 64;

/// So few leave most of a GPU idle, so blocks of less than a warp may pay.
const SMALL_GRID_THREADS: u64 = 8192;

pub struct Shape;

impl Lever for Shape {
    fn info(&self) -> &'static Info {
        &const { Info::new("shape", "block", Stage::Launch).serving_closures() }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        if kernel.closure().is_some_and(|closure| !matches!(closure.launcher, Launcher::Own(_))) {
            return Offer::default();
        }
        let dimensions = match dimensions(kernel) {
            Ok(dimensions) => dimensions,
            Err(reason) => return Offer::default().hindered(Some(reason)),
        };
        let Recording { shape, arguments, .. } = kernel.recording;
        let mut blocks = candidates(&dimensions, shape.grid.into(), shape.block.into());
        blocks.retain(|&block| regrouping(kernel, &dimensions, block).apply(*shape, arguments).is_some());
        if kernel.closure().is_none() && !launch::knows_instances(kernel) {
            blocks.retain(|block| block.volume() <= ALWAYS_FITTING_THREADS.into());
        }
        // The author's bounds turn larger launches away, and wider ones would let those run.
        let may_exceed = |&bound: &u32| kernel.rules.largest_block.is_none_or(|largest| largest > bound);
        if let Some(bound) = kernel.declared_threads().filter(may_exceed) {
            blocks.retain(|block| block.volume() <= bound.into());
        }
        let choice = |block: Dim3| {
            let mut edits = vec![Edit::new(&Self, Choice::Block(block))];
            let threads = (block.volume() as u32).max(kernel.needed_threads());
            if kernel.entry().bounds.max_threads.is_some_and(|bound| bound < threads) {
                edits.push(Limit::LaunchBounds { threads, min_blocks: 1 }.into());
            }
            Settings::from_iter(edits)
        };
        // With bounds that promise it on every GPU, a large block can be written where the old one stands.
        let promised = |&block: &Dim3| {
            let threads = block.volume() as u32;
            let bounds = Limit::LaunchBounds { threads: threads.max(kernel.needed_threads()), min_blocks: 0 };
            let is_of_use = !fits_unaided(kernel, block)
                && kernel.entry().bounds == Bounds::default()
                && conditions::may_apply_everywhere(kernel)
                && !kernel.rules.hidden.limit
                && resize::is_possible(kernel, &dimensions, block);
            is_of_use.then(|| Settings::from_iter([Edit::new(&Self, Choice::Block(block)), bounds.into()]))
        };
        Offer::new(blocks.iter().copied().map(choice).chain(blocks.iter().filter_map(promised)))
            .hindered(launch::hindrance(kernel))
            .hindered(kernel.rules.switches.hidden_use_of_block())
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        if let Some(reason) = kernel.rules.switches.hidden_use_of_block().filter(|_| plan.is_for_patch()) {
            return Err(Hindrance(reason));
        }
        let dimensions = dimensions(kernel)?;
        let block = choices[0].block().ok_or("it is no block")?;
        plan.launch.regrouping = Some(regrouping(kernel, &dimensions, block));
        let has_bounds = plan.head.limit.as_ref().is_some_and(|own| own.condition.is_none())
            || kernel.declared_threads() >= Some(block.volume() as u32)
                && !kernel.rules.hidden.bounds_may_differ;
        if conditions::may_apply_everywhere(kernel) && (has_bounds || fits_unaided(kernel, block)) {
            plan.resizable = Some(dimensions);
        }
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        choice.block().map_or(String::new(), |block| format!("block {block}"))
    }
}

/// Whether it launches wherever the present block does, in any build on any GPU.
fn fits_unaided(kernel: &Kernel, block: Dim3) -> bool {
    let may_have_bounds = kernel.entry().bounds.max_threads.is_some() || kernel.rules.hidden.limit;
    block.volume() <= kernel.recording.shape.block.volume()
        || block.volume() <= ALWAYS_FITTING_THREADS.into() && !may_have_bounds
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
    // All closures of a launcher share its one launch, whatever their new blocks.
    let may_add_threads = |axis: usize| kernel.closure().is_some() || !old[axis].is_multiple_of(new[axis]);
    let extent = |axis: usize| dimensions[axis].extent.filter(|_| may_add_threads(axis));
    Regrouping { from, to, extents: [0, 1, 2].map(extent) }
}

fn candidates(dimensions: &[Dimension; 3], grid: [u32; 3], from: [u32; 3]) -> Vec<Dim3> {
    let is_free = |axis: usize| dimensions[axis].is_free && from[axis] * grid[axis].min(2) > 1;
    let free: Vec<usize> = (0..3).filter(|&axis| is_free(axis)).collect();
    let mut blocks = Vec::new();
    let Some(&first) = free.first() else { return blocks };
    // The first free dimension is the one along which memory is contiguous, so it gets the most choice.
    let mut widths = vec![32, 64, 128, 256, 512, 1024, from[first].next_multiple_of(32)];
    widths.extend(if free.len() > 1 { [16, 8, 4, 2] } else { [192, 384, 768, 16] });
    if free.len() == 1 {
        // A narrow block spreads a small grid over more multiprocessors, and its warps over fewer rows.
        widths.extend([8, 4, 2]);
    }
    for width in widths {
        let mut block = from;
        block[first] = width;
        let Some(&second) = free.get(1) else {
            blocks.push(block.into());
            continue;
        };
        let sizes: &[u32] = if width < 16 { &[64, 256] } else { &[64, 128, 256, 384, 512, 1024] };
        for (threads, flatten) in sizes.iter().flat_map(|&threads| [(threads, false), (threads, true)]) {
            block[2] = if flatten && free.len() == 3 { 1 } else { from[2] };
            block[second] = 1;
            block[second] = threads / block.iter().product::<u32>();
            blocks.extend((width <= 256).then_some(Dim3::from(block)));
        }
    }
    let threads: u64 =
        grid.iter().zip(from).map(|(&blocks, size)| u64::from(blocks) * u64::from(size)).product();
    let least = if threads <= SMALL_GRID_THREADS { 4 } else { 32 };
    blocks.retain(|block| {
        *block != from.into() && (least..=1024).contains(&block.volume()) && block.z <= MOST_DEPTH
    });
    blocks
}
