//! Rows that threads walk are read a tile at a time. See `restructure/staging`.

use super::restructuring;
use crate::tuning::restructure::{Rewrite, Store, Tiling};
use crate::tuning::{Choice, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// How many values of a row are fetched at once.
pub(super) const COLUMNS: [u32; 5] = [16, 32, 64, 128, 8];

/// The first tries. Each of a thread's cells may get a copy of its own beside the shared tile, so those are short.
const FORMS: [Tiling; 3] = [
    Tiling { columns: 16, through: Store::Shared },
    Tiling { columns: 16, through: Store::Registers },
    Tiling { columns: 8, through: Store::Both },
];

pub struct Staging;

impl Lever for Staging {
    fn info(&self) -> &'static Info {
        &const { restructuring::info("staging", Stage::Structure) }
    }

    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer {
        if kernel.facts().innermost_loops().is_empty() {
            return Offer::default();
        }
        let mut tilings = Vec::from(FORMS);
        if let Some(&&Choice::Rows(chosen)) = base.choices_of(&Self).first() {
            tilings.extend(COLUMNS.map(|columns| Tiling { columns, ..chosen }));
        }
        restructuring::offer(&Self, kernel, base, tilings.into_iter().map(Choice::Rows))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let &Choice::Rows(tiling) = choices[0] else { return Err("it is no size of a tile".into()) };
        restructuring::add(kernel, Rewrite::Staging(tiling), plan)
    }

    fn describe(&self, choice: &Choice) -> String {
        let Choice::Rows(Tiling { columns, through }) = choice else { return String::new() };
        let place = match through {
            Store::Shared => "",
            Store::Registers => " in registers",
            Store::Both => " in shared memory and registers",
        };
        format!("rows staged {columns} at a time{place}")
    }
}
