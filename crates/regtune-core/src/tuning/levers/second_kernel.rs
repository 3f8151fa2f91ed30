//! A tuned kernel beside the old one, with a choice between them at the launch.
//!
//! It gains nothing by itself. Other levers ask for it where their edit would narrow what the kernel
//! can do: the old one then serves every launch that is not proved.

use crate::measure::capture::Language;
use crate::tuning::write::second_kernel;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

pub struct SecondKernel;

impl Lever for SecondKernel {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                price: 1.02,
                has_gain: false,
                languages: &[Language::Cuda],
                ..Info::new("second-kernel", "second_kernel", Stage::Launch)
            }
        }
    }

    fn offer(&self, _: &Kernel, _: &Settings) -> Offer {
        Offer::default()
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        if let Some(reason) = Self::hindrance(kernel) {
            return Err(Hindrance(reason));
        }
        plan.launch.second_kernel = Some(second_kernel::name(kernel.source?));
        Ok(())
    }

    fn describe(&self, _: &Choice) -> String {
        "a second kernel".into()
    }
}

impl SecondKernel {
    pub fn hindrance(kernel: &Kernel) -> Option<String> {
        match kernel.may_add_kernel {
            true => second_kernel::hindrance(kernel),
            false => Some("the lever second-kernel is switched off".into()),
        }
    }

    pub fn beside(settings: &Settings) -> Settings {
        settings.edits().cloned().chain([Edit::on(&Self)]).collect()
    }
}
