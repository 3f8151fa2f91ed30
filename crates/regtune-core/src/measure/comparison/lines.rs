//! Takes a printed line apart into its words and its values, and leaves out the values that are times.

use regex::Regex;
use std::sync::LazyLock;

/// Units, which a program may also choose by the size of the time.
static UNIT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^(?:[mnuµμ]?s(?:ecs?)?|(?:milli|micro|nano)?seconds?|min(?:ute)?s|cycles|ticks|[kmgt]?flops?|[kmgt]i?b(?:ps)?|[kmg]?hz|[mg]?[lc]?ups|fps)$";
    Regex::new(pattern).expect("a valid pattern")
});

/// Words that announce a time, a rate or a line of the source, which a patch moves.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^(?:.*(?:time[rs]?|timing)|elapsed|took|duration|latency|throughput|bandwidth|speed(?:up)?|perf(?:ormance)?|line|.*\.(?:cuh?|hpp|h|cpp|cc))$";
    Regex::new(pattern).expect("a valid pattern")
});

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-?[\d.]+[eE][-+]\d+\w*|-?[\w.]*\d[\w.]*|\w+(?:\.\w+)*|[,;|]").expect("a valid pattern")
});

/// A label is at most this many words before its value.
const LABEL_REACH: usize = 3;

/// The line's words with `#` for each value, and the values that may be compared.
pub fn split(line: &str) -> (String, Vec<&str>) {
    let tokens: Vec<&str> = TOKEN.find_iter(line).map(|token| token.as_str()).collect();
    let is_value = |token: &str| token.contains(|c: char| c.is_ascii_digit()) && !LABEL.is_match(token);
    let (mut words, mut values) = (Vec::new(), Vec::new());
    for (at, &token) in tokens.iter().enumerate() {
        if !is_value(token) {
            words.push(if UNIT.is_match(token) { "unit" } else { token });
            continue;
        }
        words.push("#");
        let before = tokens[..at].iter().rev().take(LABEL_REACH);
        let mut before = before.take_while(|own| !is_value(own) && !matches!(**own, "," | ";" | "|"));
        // The unit of the value before says nothing of this one.
        let is_own_unit = |word: &str| UNIT.is_match(word) && !tokens[..at].iter().any(|own| is_value(own));
        let is_labelled = before.any(|word| LABEL.is_match(word) || is_own_unit(word));
        let suffix = token.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let has_unit = UNIT.is_match(suffix)
            || suffix == "x"
            || tokens.get(at + 1).is_some_and(|next| UNIT.is_match(next));
        if !is_labelled && !has_unit {
            values.push(token);
        }
    }
    (words.join(" "), values)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn times_and_line_numbers_are_no_values() {
        for (line, values) in [
            ("Average kernel execution time: 0.0012 (s)", ""),
            ("us 120.1", ""),
            ("step 5 took 12.5ms, error -1.5e-07", "5 -1.5e-07"),
            ("time 3 ms checksum 9f3a", "9f3a"),
            ("solver2.cu:118: 812 GB/s; sum = 4.25.", "4.25."),
            ("tiled is 1.02x faster on 3 x 4", "3 4"),
            ("hash 0x1F 17", "0x1F 17"),
        ] {
            assert_eq!(split(line).1.join(" "), values, "{line}");
        }
        assert_eq!(split("in   1.2 ms: ok").0, split("in 800 us: ok").0);
        assert_ne!(split("0 of 2: ok").0, split("0 of 2: WRONG").0);
    }
}
