//! ptxas's `--register-usage-level`, which says how freely it spends registers.

use crate::code::ptxas_options::USAGE_LEVEL;
use crate::measure::capture::Language;
use crate::tuning::{Assembly, Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// Level 5 is the default. Those in between mostly repeat their neighbours' code.
const LEVELS: [u32; 4] = [0, 2, 7, 10];

const IS_FLAG: &str = "it is a compiler flag, which acts on every kernel and architecture of the file: -Xptxas --register-usage-level";

pub struct UsageLevel;

impl Lever for UsageLevel {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                languages: &[Language::Cuda],
                ..Info::new("usage-level", "usage_level", Stage::Flag).serving_closures()
            }
        }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        Offer::new(Self::choices()).hindered(kernel.source.is_ok().then_some(IS_FLAG))
    }

    fn plan(&self, _: &Kernel, _: &[&Choice], _: &mut Plan) -> Result<(), Hindrance> {
        Err(IS_FLAG.into())
    }

    fn estimate(&self, choices: &[&Choice], assembly: &mut Assembly) {
        USAGE_LEVEL.take_from(&mut assembly.options);
        assembly.options.extend(choices[0].number().map(|level| format!("--register-usage-level={level}")));
    }

    fn describe(&self, choice: &Choice) -> String {
        format!("usage level {}", choice.number().unwrap_or_default())
    }
}

impl UsageLevel {
    pub fn choices() -> [Settings; 4] {
        LEVELS.map(|level| Edit::new(&Self, Choice::Number(level)).into())
    }
}
