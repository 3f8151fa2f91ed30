//! Which of a program's kernels to work on.

use anyhow::{Result, ensure};
use regex::Regex;
use regtune_core::code::names;
use regtune_core::measure::capture::Manifest;

const DEFAULT_MIN_SHARE_PERCENT: f64 = 1.0;

#[derive(Clone, Default, clap::Args)]
pub struct Selection {
    /// Only kernels whose name matches, however small their share
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Leave out kernels with less of the GPU time [default: 1]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_share: Option<f64>,
    /// At most this many kernels, the hottest first [default: as many as the budget of tune allows]
    #[arg(long, value_name = "N",  value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// The functions in which `kernel` matches the label of a Kokkos call. None for a call with a functor.
    #[arg(skip)]
    label_holders: Vec<Option<String>>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|value| (0.0..=100.0).contains(value))
        .ok_or("expected a number from 0 to 100")
}

/// A pattern may be written for the symbol, the full signature or the short name that reports show.
pub fn matches(pattern: &Regex, symbol: &str) -> bool {
    pattern.is_match(symbol)
        || pattern.is_match(&names::demangle(symbol))
        || pattern.is_match(&names::short(symbol))
        || pattern.is_match(&names::abbreviated(symbol))
}

impl Selection {
    pub fn all() -> Self {
        Self { min_share: Some(0.0), ..Self::default() }
    }

    pub fn has_top(&self) -> bool {
        self.top.is_some()
    }

    /// Also takes the kernels that may have a label which matches. [`Self::admits`] tells once their source is found.
    pub fn with_labels(&self, labels: impl FnOnce() -> Vec<(String, Option<String>)>) -> Self {
        let Some(pattern) = &self.kernel else { return self.clone() };
        let matching = labels().into_iter().filter(|(label, _)| pattern.is_match(label));
        Self { label_holders: matching.map(|(_, holder)| holder).collect(), ..self.clone() }
    }

    pub fn admits(&self, symbol: &str, label: Option<&str>) -> bool {
        self.kernel
            .as_ref()
            .is_none_or(|pattern| matches(pattern, symbol) || label.is_some_and(|own| pattern.is_match(own)))
    }

    fn may_have_label(&self, symbol: &str) -> bool {
        let may_hold = |holder: &Option<String>| match holder {
            Some(function) => names::authors_word(symbol) == *function,
            None => names::launching_library(symbol).is_some(),
        };
        self.label_holders.iter().any(may_hold) && names::library(symbol) == Some("Kokkos")
    }

    /// Indices into the manifest's kernels. None if all hot ones are those of libraries.
    pub fn hot_kernels(&self, manifest: &Manifest) -> Result<Vec<usize>> {
        let recorded: Vec<usize> =
            (0..manifest.kernels.len()).filter(|&index| manifest.kernels[index].hot).collect();
        // Without a new choice, that of the capture stands.
        if !recorded.is_empty() && self.kernel.is_none() && self.min_share.is_none() && self.top.is_none() {
            return Ok(recorded);
        }
        let min_share =
            self.min_share.unwrap_or(if self.kernel.is_some() { 0.0 } else { DEFAULT_MIN_SHARE_PERCENT });
        let total = manifest.total_nanoseconds() as f64;
        let chosen = manifest.kernels.iter().enumerate().filter(|(_, kernel)| {
            kernel.launches() > 0
                && kernel.total_nanoseconds() as f64 >= total * min_share / 100.0
                && (self.admits(&kernel.name, None) || self.may_have_label(&kernel.name))
        });
        let mut chosen: Vec<usize> = chosen.map(|(index, _)| index).collect();
        let hottest =
            manifest.kernels.iter().take(5).map(|kernel| {
                format!("{} ({:.1}%)", names::short(&kernel.name), 100.0 * manifest.share(kernel))
            });
        ensure!(
            !chosen.is_empty(),
            "no kernel passes --kernel and --min-share. The hottest are: {}",
            hottest.collect::<Vec<_>>().join(", ")
        );
        // A library's kernels must be asked for by name, and even then take only the places that are left.
        let is_librarys = |&index: &usize| manifest.kernels[index].library().is_some();
        if self.kernel.is_none() {
            chosen.retain(|index| !is_librarys(index));
        }
        chosen.sort_by_key(is_librarys);
        chosen.truncate(self.top.map_or(usize::MAX, |top| top as usize));
        chosen.sort();
        Ok(chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_of_a_capture_stands_until_another_is_given() {
        let mut manifest: Manifest =
            serde_json::from_str(include_str!("../../tests/data/capture-format-1/capture.json")).unwrap();
        (manifest.kernels[0].hot, manifest.kernels[1].hot) = (false, true);
        let chosen = |top| Selection { top, ..Selection::default() }.hot_kernels(&manifest).unwrap();
        assert_eq!((chosen(None), chosen(Some(5))), (vec![1], vec![0]));
    }
}
