//! Names for a table: short, and yet different for different kernels.

use regtune_core::code::names;
use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

/// One very long name would widen every row.
const MAX_CHARACTERS: usize = 80;
const EXCERPT_CHARACTERS: usize = 30;
const MOST_EXCERPTS: usize = 2;

/// The [`distinct_names`] of some kernels, by their symbols.
pub struct Labels<'a>(HashMap<&'a str, String>);

impl<'a> Labels<'a> {
    /// Each on one line, as a terminal's table needs them.
    pub fn of(symbols: impl Iterator<Item = &'a str>) -> Self {
        let Self(names) = Self::for_page(symbols);
        Self(names.into_iter().map(|(symbol, name)| (symbol, one_line(&name))).collect())
    }

    pub fn for_page(symbols: impl Iterator<Item = &'a str>) -> Self {
        let symbols = BTreeSet::from_iter(symbols);
        let declarations = Vec::from_iter(symbols.iter().map(|symbol| names::stable_across_toolkits(symbol)));
        Self(symbols.into_iter().zip(distinct_names(declarations.iter().map(String::as_str))).collect())
    }

    /// Calls a kernel so, unless that would be too long or another kernel's name.
    pub fn prefer(&mut self, symbol: &'a str, name: String) {
        if name.chars().count() <= MAX_CHARACTERS && self.0.values().all(|own| *own != name) {
            self.0.insert(symbol, name);
        }
    }
}

impl Index<&str> for Labels<'_> {
    type Output = str;

    fn index(&self, symbol: &str) -> &str {
        &self.0[symbol]
    }
}

/// Each on one line.
pub fn labels<'a>(kernels: impl Iterator<Item = &'a str>) -> Vec<String> {
    distinct_names(kernels).iter().map(|name| one_line(name)).collect()
}

/// Overloads and instances whose short names are alike also show where they differ.
fn distinct_names<'a>(kernels: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut named: Vec<(String, &str)> =
        kernels.map(|kernel| (cut(&names::short(kernel), MAX_CHARACTERS), kernel)).collect();
    // Two pairs of namesakes may each differ in the same words.
    for _ in 0..MOST_EXCERPTS {
        tell_apart(&mut named, with_excerpt);
    }
    tell_apart(&mut named, |label, kernel, all| format!("{label} #{}", all.range(..=kernel).count()));
    named.into_iter().map(|(label, _)| label).collect()
}

/// Where kernels share a label, `extend` gets it with each of them, and with them all.
fn tell_apart<'a>(
    named: &mut [(String, &'a str)],
    extend: impl Fn(&str, &'a str, &BTreeSet<&'a str>) -> String,
) {
    let mut namesakes: HashMap<String, BTreeSet<&str>> = HashMap::new();
    for (label, kernel) in &*named {
        namesakes.entry(label.clone()).or_default().insert(kernel);
    }
    for (label, kernel) in named {
        let all = &namesakes[label];
        if all.len() > 1 {
            *label = extend(label, kernel, all);
        }
    }
}

fn with_excerpt<'a>(label: &str, kernel: &'a str, namesakes: &BTreeSet<&'a str>) -> String {
    if kernel.chars().count() <= MAX_CHARACTERS {
        return kernel.into();
    }
    // In sorted order, the names that agree longest are neighbours.
    let neighbours = [namesakes.range(..kernel).next_back(), namesakes.range(kernel..).nth(1)];
    let start = neighbours.into_iter().flatten().map(|other| shared_words(kernel, other)).max().unwrap_or(0);
    format!("{label} …{}", cut(&kernel[start..], EXCERPT_CHARACTERS))
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Where the first word of `name` starts that `other` does not have.
fn shared_words(name: &str, other: &str) -> usize {
    let shared = name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    name.as_bytes()[..shared].iter().rposition(|byte| b" <(:".contains(byte)).map_or(0, |at| at + 1)
}

fn cut(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_are_told_apart() {
        let long = |last: &str| format!("sort<{}{last}>(int*)", "Policy<1>, ".repeat(9));
        let (signed, unsigned) = (long("int"), long("unsigned"));
        let labels = labels(["f(int)", "f(float)", "g(int)", "g(int)", &signed, &unsigned].into_iter());
        assert_eq!(labels[..4], ["f(int)", "f(float)", "g", "g"]);
        assert!(
            labels[4].ends_with("> …int>(int*)") && labels[5].ends_with("> …unsigned>(int*)"),
            "{labels:?}"
        );
    }

    #[test]
    fn no_two_kernels_share_a_label() {
        let (policies, word) = ("Policy<1>, ".repeat(9), "w".repeat(40));
        let mut kernels = Vec::new();
        for first in ["int", "long"] {
            for last in ["int", "long", &format!("{word}1"), &format!("{word}2")] {
                kernels.push(format!("sort<{policies}{first}, {policies}{last}>(int*)"));
            }
        }
        let labels = labels(kernels.iter().map(String::as_str));
        assert_eq!(BTreeSet::from_iter(&labels).len(), kernels.len(), "{labels:#?}");
    }
}
