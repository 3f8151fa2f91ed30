//! Spilling registers to shared memory in place of local memory.

use crate::tuning::write::conditions;
use crate::tuning::{Assembly, Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

pub const SHARED_SPILLING_STATEMENT: &str = r#"asm volatile(".pragma \"enable_smem_spilling\";");"#;

pub struct SharedSpilling;

impl Lever for SharedSpilling {
    fn info(&self) -> &'static Info {
        &const { Info { needs_limit: true, ..Info::new("shared-spilling", "shared_spilling", Stage::Limit) } }
    }

    fn offer(&self, _: &Kernel, base: &Settings) -> Offer {
        Offer::new(base.limit().map(|_| Edit::on(&Self)))
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source = kernel.source?;
        // ptxas refuses the pragma in debug and relocatable builds.
        let allowed = conditions::since_toolkit(&conditions::on_measured_gpu(kernel), 12, 8)
            + " && \\\n    !defined(__CUDACC_DEBUG__) && !defined(__CUDACC_RDC__)";
        let lines =
            conditions::either(&allowed, &source.body_indent(), Some(SHARED_SPILLING_STATEMENT), None);
        plan.edit(source.file.open_body_with(&source.definition, &lines))
    }

    fn estimate(&self, _: &[&Choice], assembly: &mut Assembly) {
        assembly.ptx.add_shared_spilling(assembly.entry);
    }

    fn describe(&self, _: &Choice) -> String {
        "spill to shared".into()
    }
}
