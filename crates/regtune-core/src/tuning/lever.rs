//! A lever is one kind of change to a kernel. All that the rest of regtune knows of one is here.

use super::levers::LEVERS;
use super::{Assembly, Choice, Kernel, Plan, Settings};
use crate::code::source::Overlap;
use crate::measure::capture::Language;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

pub trait Lever: Sync {
    fn info(&self) -> &'static Info;

    /// What it can add to the settings `base`.
    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer;

    /// Makes its choices in the source or the launch. There is at least one, and each is from an offer.
    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance>;

    /// Imitates that in the PTX, where there is no source or nvcc would take too long.
    fn estimate(&self, _choices: &[&Choice], _assembly: &mut Assembly) {}

    /// Choices that are measured only to advise, with the reason as their hindrance.
    fn advice(&self, _kernel: &Kernel) -> Offer {
        Offer::default()
    }

    /// For reports: "block 32x8".
    fn describe(&self, choice: &Choice) -> String;
}

pub struct Info {
    /// For `--only` and `--without`.
    pub name: &'static str,
    /// In the JSON of settings. Stored results have it, so it must never change.
    pub key: &'static str,
    pub stage: Stage,
    /// It is meant to keep every bit of the results.
    pub is_exact: bool,
    /// It gains for any arguments, not only for those that were seen.
    pub is_general: bool,
    /// It means something only beside a register limit, and goes when that does.
    pub needs_limit: bool,
    /// False for one that only makes the edits of others possible.
    pub has_gain: bool,
    /// It can act on one lambda or functor, and leave its launcher's other kernels alone.
    pub serves_closures: bool,
    /// It is timed in the program itself, because a replay cannot make its launch.
    pub is_observed: bool,
    /// What it must gain to be worth an edit. Each line of the patch costs something besides.
    pub price: f64,
    pub languages: &'static [Language],
}

/// Where a lever acts.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// On the register allocator, by directives that the PTX can be given directly.
    Limit,
    /// On ptxas's command line.
    Flag,
    Launch,
    /// On what the compiler's front end sees.
    Source,
    /// On the shape of each thread's work. It often loses until the others are tuned again.
    Structure,
}

impl Info {
    /// An exact edit to CUDA C++ that must gain 1%.
    pub const fn new(name: &'static str, key: &'static str, stage: Stage) -> Self {
        let languages = &[Language::Cuda, Language::Cupy];
        Self {
            name,
            key,
            stage,
            is_exact: true,
            is_general: true,
            needs_limit: false,
            has_gain: true,
            serves_closures: false,
            is_observed: false,
            price: 1.01,
            languages,
        }
    }

    pub const fn serving_closures(self) -> Self {
        Self { serves_closures: true, ..self }
    }
}

#[derive(Default)]
pub struct Offer {
    /// The likeliest first. None if the lever has nothing to work on, or is hindered even from trying.
    pub choices: Vec<Settings>,
    /// Why its choices cannot enter a patch, and are at most advice.
    pub hindrance: Option<String>,
}

impl Offer {
    pub fn new(choices: impl IntoIterator<Item = impl Into<Settings>>) -> Self {
        let mut distinct: Vec<Settings> = Vec::new();
        for choice in choices.into_iter().map(Into::into) {
            if !choice.is_empty() && !distinct.contains(&choice) {
                distinct.push(choice);
            }
        }
        Self { choices: distinct, hindrance: None }
    }

    /// The first hindrance that is given stands.
    pub fn hindered(self, reason: Option<impl Into<String>>) -> Self {
        Self { hindrance: self.hindrance.or(reason.map(Into::into)), ..self }
    }
}

/// Why settings cannot be written. It completes the sentence "It would gain, but ...".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Hindrance(pub String);

impl From<&str> for Hindrance {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<String> for Hindrance {
    fn from(reason: String) -> Self {
        Self(reason)
    }
}

impl From<Overlap> for Hindrance {
    fn from(overlap: Overlap) -> Self {
        Self(overlap.to_string())
    }
}

impl PartialEq for dyn Lever {
    fn eq(&self, other: &Self) -> bool {
        self.info().name == other.info().name
    }
}

impl Eq for dyn Lever {}

/// As in the list, which decides nothing but the order in reports.
impl Ord for dyn Lever {
    fn cmp(&self, other: &Self) -> Ordering {
        let place = |name| (LEVERS.iter().take_while(|own| own.info().name != name).count(), name);
        place(self.info().name).cmp(&place(other.info().name))
    }
}

impl PartialOrd for dyn Lever {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for dyn Lever {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.info().name.hash(state);
    }
}

impl fmt::Debug for dyn Lever {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.info().name)
    }
}
