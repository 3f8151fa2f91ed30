//! What the languages other than CUDA C++ can express, and how they spell it.

use super::paste::{Paste, Place};
use crate::code::ptx::{Bounds, Function};
use crate::measure::capture::Language;
use crate::tuning::{Limit, Settings};

/// Inductor names a file `c`, and this many characters of a hash.
const INDUCTOR_HASH_LENGTH: usize = 51;

/// For commands that read a cache of such kernels.
pub const INDUCTOR_NOTE: &str =
    "torch.compile offers no way to edit a kernel that it generates, or to set its registers";

/// Whether `torch.compile` wrote this source. Its cache can be anywhere, but has files such as `7k/c7kq...x2.py`.
pub fn is_inductors_file(source: &str) -> bool {
    let mut parts = source.rsplit('/');
    let hash = parts.next().and_then(|name| name.strip_prefix('c')?.strip_suffix(".py"));
    match (hash, parts.next()) {
        (Some(hash), Some(folder)) => hash.len() == INDUCTOR_HASH_LENGTH && hash.get(..2) == Some(folder),
        _ => false,
    }
}

/// Triton and Numba have a keyword for a register cap, and no way to write the other edits.
fn has_only_a_cap(language: Language) -> bool {
    matches!(language, Language::Triton | Language::Numba) || generator(language).is_some()
}

/// The framework that writes and launches such kernels. Neither takes a setting for one of them.
pub fn generator(language: Language) -> Option<&'static str> {
    match language {
        Language::Inductor => Some("torch.compile"),
        Language::Xla => Some("XLA"),
        Language::Cuda | Language::Cupy | Language::Triton | Language::Numba => None,
    }
}

/// Those of the register limits that it can express.
pub fn limits_in(language: Language, mut limits: Vec<Settings>) -> Vec<Settings> {
    if has_only_a_cap(language) {
        limits.retain(|choice| !matches!(choice.limit(), Some(Limit::LaunchBounds { .. })));
    }
    limits
}

fn keyword(language: Language, registers: u32) -> Option<Paste> {
    let (place, text) = match language {
        Language::Cuda | Language::Inductor | Language::Xla => return None,
        Language::Cupy => (Place::CupyKernel, format!("options=('--maxrregcount={registers}',)")),
        Language::Triton => (Place::TritonLaunch, format!("maxnreg={registers}")),
        Language::Numba => (Place::NumbaDecorator, format!("max_registers={registers}")),
    };
    Some(Paste { place, text })
}

fn plain_cap(settings: &Settings) -> Option<u32> {
    match settings.limit() {
        Some(Limit::MaxRegisters(registers)) if settings.edits().count() == 1 => Some(registers),
        _ => None,
    }
}

pub fn spelled_in(language: Language, settings: &Settings) -> String {
    match plain_cap(settings) {
        Some(cap) if generator(language).is_some() => format!("a limit of {cap} registers"),
        Some(cap) => keyword(language, cap).map_or_else(|| settings.to_string(), |paste| paste.text),
        None => settings.to_string(),
    }
}

/// Why a gain that was measured cannot be had, if the kernel is a generated one.
pub fn out_of_reach(language: Language, settings: &Settings, speedup: f64) -> Option<String> {
    let (framework, settings) = (generator(language)?, spelled_in(language, settings));
    Some(format!(
        "{settings} would give {speedup:.2}x, but {framework} offers no way to set that for one kernel"
    ))
}

/// Turns the lines for CUDA C++ into those for the kernel's own language.
pub fn pastes_in(
    language: Language,
    settings: &Settings,
    entry: &Function,
    in_cuda: Vec<Paste>,
) -> Vec<Paste> {
    let new = plain_cap(settings).and_then(|cap| keyword(language, cap));
    // A compiler option gives way to bounds in the source.
    if new.is_some() && (has_only_a_cap(language) || entry.bounds == Bounds::default()) {
        return Vec::from_iter(new);
    }
    let translated = |line: Paste| {
        let in_source = line.text.strip_prefix("__maxnreg__(").filter(|_| has_only_a_cap(language));
        let cap = in_source.or_else(|| line.text.trim_start_matches('-').strip_prefix("maxrregcount="));
        let old = cap.and_then(|cap| keyword(language, cap.trim_end_matches(')').parse().ok()?));
        old.filter(|_| line.place == Place::Remove)
            .map_or(line.clone(), |old| Paste { place: Place::Remove, ..old })
    };
    in_cuda.into_iter().map(translated).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::ptx::Module;
    use crate::tuning::paste::pastes;

    fn spelled(language: Language, limit: Limit, directives: &str, options: &[String]) -> String {
        let module =
            Module::parse(&format!(".version 8.0 .target sm_90 .entry k() {directives} {{ ret; }}")).unwrap();
        let (settings, entry) = (limit.into(), module.function("k").unwrap());
        let lines = pastes_in(language, &settings, entry, pastes(&settings, &module, entry, options));
        lines.iter().map(|paste| format!("{:?} {}", paste.place, paste.text)).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn a_cap_is_spelled_in_the_language_of_the_kernel() {
        for (language, directives, expected) in [
            (Language::Cuda, "", "BeforeKernelName __maxnreg__(40)"),
            (Language::Numba, "", "NumbaDecorator max_registers=40"),
            (Language::Triton, ".reqntid 128 .maxnreg 24", "TritonLaunch maxnreg=40"),
            (Language::Cupy, "", "CupyKernel options=('--maxrregcount=40',)"),
            (
                Language::Cupy,
                ".maxntid 128",
                "Remove __launch_bounds__(128); BeforeKernelName __maxnreg__(40)",
            ),
        ] {
            assert_eq!(spelled(language, Limit::MaxRegisters(40), directives, &[]), expected);
        }
    }

    #[test]
    fn inductors_files_are_known_by_their_names() {
        let name = "c4huglvjkwrd3twowxpfh5k4yd7wgdgxqwtp74qzkefenpbpmdme.py";
        assert!(is_inductors_file(&format!("/tmp/torchinductor_me/4h/{name}")));
        assert!(!is_inductors_file(&format!("/src/{name}")) && !is_inductors_file("/src/on/conv.py"));
    }

    #[test]
    fn so_is_a_cap_that_should_go() {
        let option = &["-maxrregcount=24".to_owned()];
        assert_eq!(spelled(Language::Numba, Limit::Removed, "", option), "Remove max_registers=24");
        assert_eq!(spelled(Language::Cuda, Limit::Removed, "", option), "Remove -maxrregcount=24");
        assert_eq!(spelled(Language::Triton, Limit::Removed, ".maxnreg 24", &[]), "Remove maxnreg=24");
        assert_eq!(spelled(Language::Cupy, Limit::Removed, ".maxnreg 24", &[]), "Remove __maxnreg__(24)");
    }
}
