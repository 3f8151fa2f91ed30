//! What a variant changes, and how each change is made in PTX, in ptxas options and in source.

use crate::ptx::{Bounds, Edits, Function, Module};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::fmt;

/// The default is the kernel as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// Replaces whatever limit the kernel has today.
    pub limit: Option<Limit>,
    /// Only with a limit, which also takes away spilling that the kernel has today.
    pub shared_spilling: bool,
    pub usage_level: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    /// No bounds and no `-maxrregcount`.
    Removed,
    MaxRegisters(u32),
    LaunchBounds {
        threads: u32,
        min_blocks: u32,
    },
}

const SHARED_SPILLING_STATEMENT: &str = r#"asm volatile(".pragma \"enable_smem_spilling\";");"#;

/// One line to paste, and where.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Paste {
    pub place: Place,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    BeforeKernelName,
    FirstInKernelBody,
    NvccCommand,
    /// The text is what to take out.
    Remove,
}

impl Settings {
    pub fn limited(limit: Limit) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }

    pub fn edit_ptx(&self, module: &Module, entry: &Function) -> String {
        let mut edits = Edits::of(module);
        if let Some(limit) = self.limit {
            edits.set_bounds(entry, limit.bounds());
            edits.set_shared_spilling(entry, self.shared_spilling);
        }
        edits.apply()
    }

    /// The options that the program was built with, less those that would defeat these settings.
    pub fn ptxas_options(&self, recorded: &[String]) -> Vec<String> {
        let mut options = recorded.to_vec();
        for option in self.conflicting_options() {
            option.take_from(&mut options);
        }
        options.extend(self.usage_level.map(|level| format!("--register-usage-level={level}")));
        options
    }

    fn conflicting_options(&self) -> impl Iterator<Item = &'static PtxasOption> {
        // Bounds in the code win over -maxrregcount, unless the options override them.
        let conflicts = [
            (self.limit.is_some(), &OVERRIDE_DIRECTIVES),
            (self.limit == Some(Limit::Removed), &MAX_REGISTERS),
            (self.usage_level.is_some(), &USAGE_LEVEL),
        ];
        conflicts.into_iter().filter_map(|(applies, option)| applies.then_some(option))
    }

    /// The edits that give a kernel these settings.
    pub fn pastes(&self, module: &Module, entry: &Function, recorded_options: &[String]) -> Vec<Paste> {
        let mut lines = Vec::new();
        let has_pragma = module.spills_to_shared(entry);
        if let Some(limit) = self.limit {
            lines.extend(attributes(entry.bounds).map(|old| (Place::Remove, old)));
            lines.extend(attributes(limit.bounds()).map(|new| (Place::BeforeKernelName, new)));
            if self.shared_spilling != has_pragma {
                lines.push((
                    if has_pragma { Place::Remove } else { Place::FirstInKernelBody },
                    SHARED_SPILLING_STATEMENT.into(),
                ));
            }
        }
        let mut options = recorded_options.to_vec();
        lines.extend(
            self.conflicting_options()
                .filter_map(|option| option.take_from(&mut options))
                .map(|old| (Place::Remove, old)),
        );
        lines.extend(
            self.usage_level
                .map(|level| (Place::NvccCommand, format!("-Xptxas --register-usage-level={level}"))),
        );
        lines.into_iter().map(|(place, text)| Paste { place, text }).collect()
    }
}

impl Limit {
    fn bounds(self) -> Bounds {
        match self {
            Self::Removed => Bounds::default(),
            Self::MaxRegisters(registers) => Bounds { max_registers: Some(registers), ..Bounds::default() },
            Self::LaunchBounds { threads, min_blocks } => {
                Bounds { max_threads: Some(threads), min_blocks: Some(min_blocks), ..Bounds::default() }
            }
        }
    }
}

/// Bounds as they are written in CUDA C++.
fn attributes(bounds: Bounds) -> impl Iterator<Item = String> {
    let launch_bounds = bounds.max_threads.map(|threads| match bounds.min_blocks {
        Some(blocks) => format!("__launch_bounds__({threads}, {blocks})"),
        None => format!("__launch_bounds__({threads})"),
    });
    launch_bounds.into_iter().chain(bounds.max_registers.map(|registers| format!("__maxnreg__({registers})")))
}

/// An option of ptxas, in its short and long spellings.
pub struct PtxasOption {
    names: [&'static str; 2],
    takes_value: bool,
}

pub const MAX_REGISTERS: PtxasOption =
    PtxasOption { names: ["-maxrregcount", "--maxrregcount"], takes_value: true };
pub const COMPILE_ONLY: PtxasOption = PtxasOption { names: ["-c", "--compile-only"], takes_value: false };
pub const DEBUG: PtxasOption = PtxasOption { names: ["-g", "--device-debug"], takes_value: false };
pub const OPTIMISATION: PtxasOption = PtxasOption { names: ["-O", "--opt-level"], takes_value: true };
const USAGE_LEVEL: PtxasOption =
    PtxasOption { names: ["-regUsageLevel", "--register-usage-level"], takes_value: true };
const OVERRIDE_DIRECTIVES: PtxasOption =
    PtxasOption { names: ["-override-directive-values", "--override-directive-values"], takes_value: false };

impl PtxasOption {
    pub fn is_in(&self, options: &[String]) -> bool {
        self.take_from(&mut options.to_vec()).is_some()
    }

    /// Removes every use of the option, and returns the last as it was written.
    pub fn take_from(&self, options: &mut Vec<String>) -> Option<String> {
        let mut last = None;
        let attached_value = |word: &str, name: &str| {
            word.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(|c: char| c == '=' || c.is_ascii_digit()))
        };
        while let Some(at) = options
            .iter()
            .position(|word| self.names.iter().any(|name| word == name || attached_value(word, name)))
        {
            let has_separate_value = self.takes_value && self.names.contains(&options[at].as_str());
            let end = options.len().min(at + 1 + usize::from(has_separate_value));
            last = Some(options.drain(at..end).collect::<Vec<_>>().join("="));
        }
        last
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut parts: Vec<String> = match self.limit {
            Some(Limit::Removed) => vec!["no register limit".into()],
            limit => limit.into_iter().flat_map(|limit| attributes(limit.bounds())).collect(),
        };
        parts.extend(self.shared_spilling.then(|| "spill to shared".into()));
        parts.extend(self.usage_level.map(|level| format!("usage level {level}")));
        formatter.pad(&if parts.is_empty() { "as is".into() } else { parts.join(", ") })
    }
}

/// An object with a key for each thing that changes, so the kernel as it is has `{}`.
impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.limit {
            None => {}
            Some(Limit::Removed) => map.serialize_entry("remove_limits", &true)?,
            Some(Limit::MaxRegisters(registers)) => map.serialize_entry("maxnreg", &registers)?,
            Some(Limit::LaunchBounds { threads, min_blocks }) => {
                map.serialize_entry("launch_bounds", &[threads, min_blocks])?
            }
        }
        if self.shared_spilling {
            map.serialize_entry("shared_spilling", &true)?;
        }
        if let Some(level) = self.usage_level {
            map.serialize_entry("usage_level", &level)?;
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn only_conflicting_options_are_dropped() {
        let recorded = words("--fmad false -maxrregcount 40 --override-directive-values -regUsageLevel=3");
        assert_eq!(Settings::default().ptxas_options(&recorded), recorded);
        assert_eq!(
            Settings::limited(Limit::Removed).ptxas_options(&recorded),
            words("--fmad false -regUsageLevel=3")
        );
        let both = Settings { usage_level: Some(0), ..Settings::limited(Limit::MaxRegisters(64)) };
        assert_eq!(
            both.ptxas_options(&recorded),
            words("--fmad false -maxrregcount 40 --register-usage-level=0")
        );
    }

    #[test]
    fn pastes_say_what_to_remove_first() {
        let module = Module::parse(".version 9.0 .target sm_90 .entry k() .maxntid 128 { ret; }").unwrap();
        let settings = Settings {
            shared_spilling: true,
            ..Settings::limited(Limit::LaunchBounds { threads: 128, min_blocks: 6 })
        };
        let pastes = settings.pastes(&module, &module.functions[0], &[]);
        let lines: Vec<_> = pastes.iter().map(|paste| (paste.place, paste.text.as_str())).collect();
        assert_eq!(
            lines,
            [
                (Place::Remove, "__launch_bounds__(128)"),
                (Place::BeforeKernelName, "__launch_bounds__(128, 6)"),
                (Place::FirstInKernelBody, SHARED_SPILLING_STATEMENT),
            ]
        );
        assert_eq!(
            serde_json::to_string(&settings).unwrap(),
            r#"{"launch_bounds":[128,6],"shared_spilling":true}"#
        );
    }
}
