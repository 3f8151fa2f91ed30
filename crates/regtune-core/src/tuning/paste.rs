//! Register settings as lines to paste by hand.

use super::closure::kokkos::{self, Dispatch};
use super::levers::registers::{attributes, bounds};
use super::levers::{SHARED_SPILLING_STATEMENT, SharedSpilling};
use super::{Limit, Plan, Settings, Stage};
use crate::code::ptx::{Function, Module};
use serde::{Deserialize, Serialize};

/// One line to paste, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paste {
    pub place: Place,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    BeforeKernelName,
    FirstInKernelBody,
    NvccCommand,
    /// A keyword argument, in Python.
    TritonLaunch,
    NumbaDecorator,
    CupyKernel,
    /// Among the template arguments of a Kokkos policy.
    KokkosPolicy,
    /// The text is what to take out.
    Remove,
}

/// None if the settings need more than pasting. `recorded` are the options that ptxas was given.
pub fn pastes(settings: &Settings, module: &Module, entry: &Function, recorded: &[String]) -> Vec<Paste> {
    if settings.any(|lever| matches!(lever.stage, Stage::Launch | Stage::Source | Stage::Structure)) {
        return Vec::new();
    }
    let mut lines = Vec::new();
    if let Some(limit) = settings.limit() {
        lines.extend(attributes(entry.bounds).map(|old| (Place::Remove, old)));
        match limit {
            Limit::LaunchBounds { threads, min_blocks } if Dispatch::of(&entry.name).is_some() => {
                lines.push((Place::KokkosPolicy, kokkos::launch_bounds(threads, min_blocks)))
            }
            _ => lines.extend(attributes(bounds(limit)).map(|new| (Place::BeforeKernelName, new))),
        }
        match (module.spills_to_shared(entry), settings.uses(&SharedSpilling)) {
            (true, false) => lines.push((Place::Remove, SHARED_SPILLING_STATEMENT.into())),
            (false, true) => lines.push((Place::FirstInKernelBody, SHARED_SPILLING_STATEMENT.into())),
            _ => {}
        }
    }
    let (old, new) = (joined(recorded), joined(&Plan::in_ptx(settings).assembly(module, entry, recorded).1));
    lines.extend(old.iter().filter(|own| !new.contains(own)).map(|own| (Place::Remove, own.clone())));
    lines.extend(
        new.iter().filter(|own| !old.contains(own)).map(|own| (Place::NvccCommand, format!("-Xptxas {own}"))),
    );
    lines.into_iter().map(|(place, text)| Paste { place, text }).collect()
}

/// Each option with its value: `-maxrregcount=40`.
fn joined(words: &[String]) -> Vec<String> {
    words.chunk_by(|_, next| !next.starts_with('-')).map(|option| option.join("=")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::Edit;
    use crate::tuning::levers::UsageLevel;

    fn lines(settings: &Settings, recorded: &str) -> Vec<(Place, String)> {
        let module = Module::parse(".version 9.0 .target sm_90 .entry k() .maxntid 128 { ret; }").unwrap();
        let recorded: Vec<String> = recorded.split_whitespace().map(String::from).collect();
        let pastes = pastes(settings, &module, &module.functions[0], &recorded);
        pastes.into_iter().map(|paste| (paste.place, paste.text)).collect()
    }

    #[test]
    fn only_conflicting_options_are_dropped() {
        let options = |settings: Settings| {
            let recorded = "--fmad false -maxrregcount 40 --override-directive-values -regUsageLevel=3";
            let texts = lines(&settings, recorded).into_iter().map(|(_, text)| text);
            texts.filter(|text| text.starts_with('-')).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(options(Settings::default()), "");
        assert_eq!(options(Limit::Removed.into()), "-maxrregcount=40, --override-directive-values");
        assert_eq!(
            options(UsageLevel::choices()[0].overlaid(&Limit::MaxRegisters(64).into())),
            "--override-directive-values, -regUsageLevel=3, -Xptxas --register-usage-level=0"
        );
    }

    #[test]
    fn pastes_say_what_to_remove_first() {
        let bounds = Limit::LaunchBounds { threads: 128, min_blocks: 6 };
        let expected = [
            (Place::Remove, "__launch_bounds__(128)".into()),
            (Place::BeforeKernelName, "__launch_bounds__(128, 6)".into()),
            (Place::FirstInKernelBody, SHARED_SPILLING_STATEMENT.into()),
        ];
        assert_eq!(lines(&Settings::from_iter([Edit::on(&SharedSpilling), bounds.into()]), ""), expected);
    }
}
