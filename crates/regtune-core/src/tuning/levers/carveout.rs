//! How much of the L1 cache is given to shared memory. It is set at the launch.

use crate::measure::capture::Language;
use crate::tuning::write::launch;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// The driver's own choice is the smallest size that does not limit occupancy.
const PERCENTAGES: [u32; 4] = [0, 25, 50, 100];

pub struct Carveout;

impl Lever for Carveout {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                price: 1.02,
                languages: &[Language::Cuda],
                ..Info::new("carveout", "carveout", Stage::Launch)
            }
        }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        if kernel.usage.block.shared_bytes == 0 {
            return Offer::default();
        }
        let others =
            PERCENTAGES.into_iter().filter(|&percent| kernel.recording.carveout_percent != Some(percent));
        Offer::new(others.map(|percent| Edit::new(&Self, Choice::Number(percent))))
            .hindered(launch::hindrance(kernel))
            .hindered(
                (!launch::knows_instances(kernel))
                    .then_some("its launch does not name the instance of its template"),
            )
            .hindered(
                kernel
                    .rules
                    .uses
                    .configured
                    .as_ref()
                    .map(|place| format!("the program sets its attributes at {place}")),
            )
    }

    fn plan(&self, _: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        plan.launch.carveout_percent = choices[0].number();
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        format!("carve-out {}%", choice.number().unwrap_or_default())
    }
}
