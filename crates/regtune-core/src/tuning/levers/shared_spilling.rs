//! Spilling registers to shared memory in place of local memory.

use super::Registers;
use crate::hardware::occupancy::{Block, register_cap};
use crate::tuning::{
    Assembly, Choice, Edit, Hindrance, Info, Kernel, Lever, Limit, Offer, Plan, Settings, Stage,
};

pub const SHARED_SPILLING_STATEMENT: &str = r#"asm volatile(".pragma \"enable_smem_spilling\";");"#;

/// No macro tells of these flags, so no `#if` can guard against them.
const BREAKS_BUILDS: &str =
    "its pragma \"enable_smem_spilling\" stops the file from compiling under -Ofc and -Xptxas -g";

const MOST_LIMITS: usize = 3;

pub struct SharedSpilling;

impl Lever for SharedSpilling {
    fn info(&self) -> &'static Info {
        &const { Info { needs_limit: true, ..Info::new("shared-spilling", "shared_spilling", Stage::Limit) } }
    }

    /// Without the source, the search adds it to each limit that spills.
    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer {
        let has_static_shared_only = kernel.recording.shape.dynamic_shared_bytes == 0;
        if kernel.source.is_err() || !has_static_shared_only {
            return Offer::default();
        }
        let is_tight = |choice: &Settings| match choice.limit() {
            Some(Limit::LaunchBounds { threads, min_blocks }) => {
                let cap = register_cap(kernel.limits, &Block { threads, ..Block::default() }, min_blocks);
                cap.is_some_and(|cap| cap <= kernel.usage.block.registers)
            }
            _ => false,
        };
        let tight = Registers.offer(kernel, base).choices.into_iter().filter(is_tight).take(MOST_LIMITS);
        Offer::new(tight.map(|limit| limit.overlaid(&Edit::on(&Self).into()))).hindered(Some(BREAKS_BUILDS))
    }

    fn plan(&self, _: &Kernel, _: &[&Choice], _: &mut Plan) -> Result<(), Hindrance> {
        Err(BREAKS_BUILDS.into())
    }

    fn estimate(&self, _: &[&Choice], assembly: &mut Assembly) {
        assembly.ptx.add_shared_spilling(assembly.entry);
    }

    fn describe(&self, _: &Choice) -> String {
        "spill to shared".into()
    }
}
