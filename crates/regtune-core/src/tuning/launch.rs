//! How a variant is launched. One value gives both the replay's launch and the patch's.

use super::rules::overlap::Pointers;
use crate::code::names;
use crate::code::ptx::facts::{Extent, MOST_THREADS_ALONG};
use crate::hardware::shape::Dim3;
use crate::measure::capture::Shape;

const MOST_BLOCKS: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchMap {
    pub regrouping: Option<Regrouping>,
    /// It follows the regrouping.
    pub merging: Option<Merging>,
    /// The percentage of the L1 cache that is given to shared memory.
    pub carveout_percent: Option<u32>,
    /// The edits to the head go to a second kernel of this name. The launch takes it where it fits.
    pub second_kernel: Option<String>,
    /// And only if these arguments lie apart.
    pub apart: Option<Pointers>,
    /// And only if the dynamic shared memory still fits.
    pub checks_room: bool,
    /// The settings become a part of a closure's or a policy's type, and so of the kernel's name.
    pub renames_kernel: bool,
    /// Kokkos works out another launch, which only the patched program shows.
    pub is_library_choice: bool,
}

/// Fewer blocks, each with the work of several. The kernel's last argument is their old number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merging {
    /// From 0 for x.
    pub axis: usize,
    pub cells: u32,
    /// Each of the old blocks keeps its own dynamic shared memory.
    pub splits_dynamic_shared: bool,
    /// An earlier patch has merged the launch by this factor, so it has that argument already.
    pub earlier_cells: Option<u32>,
}

/// The same threads in other blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regrouping {
    /// Launches with another block are left alone.
    pub from: Dim3,
    pub to: Dim3,
    /// The kernel's own bounds checks, which send added threads away.
    pub extents: [Option<Extent>; 3],
}

impl LaunchMap {
    /// Whether a replay launches the two alike.
    pub fn replays_like(&self, other: &Self) -> bool {
        let key = |own: &Self| (own.regrouping, own.merging, own.carveout_percent);
        key(self) == key(other)
    }

    /// What becomes of a launch, and the argument that is added to it.
    pub fn apply(&self, old: Shape, arguments: &[Vec<u8>]) -> (Shape, Option<u32>) {
        let regrouped = self.regrouping.and_then(|own| own.apply(old, arguments)).unwrap_or(old);
        self.merging.map_or((regrouped, None), |own| own.apply(regrouped, arguments))
    }

    /// Whether the patched program may launch other grids or blocks.
    pub fn may_change_shape(&self) -> bool {
        *self != Self { renames_kernel: self.renames_kernel, ..Self::default() }
    }

    /// The merging that the launch sites must be edited for.
    pub fn new_merging(&self) -> Option<Merging> {
        self.merging.filter(|own| own.earlier_cells.is_none())
    }

    /// The [stable name](names::stable_across_folders) that an instance's tuned code has, if that is another.
    pub fn tuned_name(&self, symbol: &str) -> Option<String> {
        let second = self.second_name(symbol);
        if self.new_merging().is_none() || symbol == names::unqualified(symbol) {
            return second;
        }
        let declaration = second.unwrap_or_else(|| names::stable_across_folders(symbol));
        Some(format!("{}, unsigned int)", declaration.strip_suffix(')')?))
    }

    /// The same, unless the old kernel stays beside that.
    pub fn name_after(&self, symbol: &str) -> Option<String> {
        self.tuned_name(symbol).filter(|_| self.second_kernel.is_none())
    }

    fn second_name(&self, symbol: &str) -> Option<String> {
        let (old, new) = (names::unqualified(symbol), self.second_kernel.as_ref()?);
        if symbol == old {
            return Some(new.clone());
        }
        // A mangled name has its length before it, and its scopes before that.
        let mangled = |name: &str| format!("{}{name}", name.len());
        let (from, to) = (mangled(&old), mangled(new));
        let mut candidates = symbol
            .match_indices(&from)
            .map(|(at, _)| [&symbol[..at], &to, &symbol[at + from.len()..]].concat());
        candidates.find(|own| names::unqualified(own) == *new).map(|own| names::stable_across_folders(&own))
    }
}

impl Merging {
    /// `write/helpers/merged.cuh` and `part_of.cuh` do the same in the program.
    fn apply(&self, old: Shape, arguments: &[Vec<u8>]) -> (Shape, Option<u32>) {
        let mut grid = <[u32; 3]>::from(old.grid);
        let passed = arguments.last().and_then(|own| own[..].try_into().ok()).map(u32::from_le_bytes);
        let blocks = self.earlier_cells.and(passed).unwrap_or(grid[self.axis]);
        grid[self.axis] = blocks.div_ceil(self.cells);
        let mut dynamic_shared_bytes = old.dynamic_shared_bytes;
        if self.splits_dynamic_shared {
            let for_one = dynamic_shared_bytes / self.earlier_cells.unwrap_or(1);
            dynamic_shared_bytes = for_one.next_multiple_of(16) * self.cells;
        }
        (
            Shape { grid: grid.into(), dynamic_shared_bytes, ..old },
            self.earlier_cells.is_none().then_some(blocks),
        )
    }
}

impl Regrouping {
    /// What the patched launch site makes of a launch; none if it leaves it alone.
    /// `write/helpers/regroup.cuh` does the same in the program.
    pub fn apply(&self, old: Shape, arguments: &[Vec<u8>]) -> Option<Shape> {
        if old.block != self.from {
            return None;
        }
        let [grid, from, to] = [old.grid, self.from, self.to].map(|dim| <[u32; 3]>::from(dim).map(u64::from));
        let blocks = |axis: usize| {
            let launched = grid[axis] * from[axis];
            let needed = self.extents[axis].and_then(|extent| value_of(extent, arguments));
            let keeps_range =
                launched % to[axis] == 0 || needed.is_some_and(|needed| (1..=launched).contains(&needed));
            let count = launched.div_ceil(to[axis]);
            let fits = count * to[axis] <= MOST_THREADS_ALONG && count <= MOST_BLOCKS[axis];
            (keeps_range && fits).then_some(count as u32)
        };
        Some(Shape { grid: [blocks(0)?, blocks(1)?, blocks(2)?].into(), block: self.to, ..old })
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
