//! Changes the floating-point inputs of a launch a little. Ones, zeros and whole numbers would hide a
//! change in how multiplications and additions are fused.

use crate::Result;
use crate::driver;
use crate::memory::{Cells, Segment};
use crate::replay::{Code, LaunchChange, Replay};

pub struct Perturbation<'a> {
    /// A build of the kernel that notes which words it loads as floats and doubles.
    pub image: &'a [u8],
    /// The `__constant__` variables that hold such numbers, with the bytes of one. Their loads cannot be traced.
    pub constants: &'a [(String, u32)],
}

impl Replay<'_> {
    /// From here on, the memory before the launch is no longer the recording's. Returns the bytes that changed.
    pub fn perturb(&self, perturbation: &Perturbation) -> Result<u64> {
        let code = self.load(perturbation.image, &LaunchChange::default())?;
        let cells = self.trace(&code, |_| true)?;
        for segment in &self.memory.segments {
            let variable = self.recording.buffers[segment.buffer].variable.as_ref();
            if let Some((_, bytes)) = perturbation.constants.iter().find(|(name, _)| Some(name) == variable) {
                self.mark_all(segment, &cells, *bytes)?;
            }
        }
        let counts =
            self.memory.table(&code.placement, Some(&cells), |_| true)?.count(&self.gpu.helpers.perturb)?;
        Ok(counts.into_iter().map(|(_, bytes)| u64::from(bytes)).sum())
    }

    fn mark_all(&self, segment: &Segment, cells: &Cells, number_bytes: u32) -> Result<()> {
        let cell: u32 = if number_bytes == 4 { 0x1111_0000 } else { 0x0202_0000 };
        let all = cell.to_le_bytes().repeat(segment.bytes.div_ceil(16) as usize);
        driver::upload(self.memory.cells_of(segment, cells), &all)
    }

    /// Takes what the original computes from the present memory as the right result.
    pub fn adopt_result(&self, original: &Code) -> Result<()> {
        self.run(original)?;
        for segment in self.memory.segments.iter().filter(|segment| segment.is_output()) {
            if let Some(live) = original.placement[segment.buffer] {
                driver::copy(segment.after, live + segment.offset, segment.bytes)?;
            }
        }
        Ok(())
    }
}
