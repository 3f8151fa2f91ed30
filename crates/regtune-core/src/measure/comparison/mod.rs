//! Compares a patched program with the original. What all runs of the original agree on must be
//! the same in every run of the patched one.

mod lines;
mod observation;
mod rearranged;

pub use observation::{Channel, Observation};
pub use rearranged::take_rearranged;

use observation::Value;
use serde::{Deserialize, Serialize};

/// Among values that vary, one this long does not come out equal by chance.
const DISTINCTIVE_LENGTH: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Strictness {
    /// The same bits.
    Exact,
    /// The same, but a difference by rounding that only some runs show is put down to float atomics.
    ExactBesideAtomics,
    /// Numbers may differ by this fraction, since a sum is added in another order.
    Within(f64),
    /// Numbers may differ by rounding, since an edited kernel adds in no fixed order.
    Near,
    /// Only the words and the exit status count, since edits change rounding on purpose.
    Words,
}

/// How much was compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// From the GPU to the host.
    pub copies: usize,
    /// Printed, or written to text files.
    pub lines: usize,
    /// Those among the lines whose numbers were compared too.
    #[serde(default)]
    pub lines_with_numbers: usize,
    /// Other files.
    pub files: usize,
    /// Copies, lines and files that were left out in whole or in part, because the original's own runs differ in them.
    pub varying: usize,
}

type Rows = [Vec<Value>];

/// Both have at least one run. The error says what differs.
pub fn compare(
    originals: &[&Observation],
    patched: &[&Observation],
    strictness: Strictness,
) -> Result<Coverage, String> {
    let is_cut_short = originals[0].is_cut_short;
    let mut coverage = Coverage::default();
    for (key @ (channel, label), first) in &originals[0].groups {
        let [before, after] = [originals, patched].map(|runs| {
            Vec::from_iter(runs.iter().map(|run| run.groups.get(key).map_or(&[][..], Vec::as_slice)))
        });
        let is_lenient = strictness == Strictness::Words && *channel != Channel::Status;
        let has_steady_length = before.iter().all(|rows| rows.len() == first.len());
        let is_missing = |rows: &&Rows| match is_lenient {
            true => rows.is_empty() && matches!(channel, Channel::Text(_)),
            false => rows.len() != first.len(),
        };
        if has_steady_length && !is_cut_short && after.iter().any(is_missing) {
            return Err(format!("{} another number of times, or not at all", subject(channel, label)));
        }
        let steady = match is_lenient {
            true if matches!(channel, Channel::Text(_)) => first.len(),
            true => continue,
            false => compare_rows(&before, &after, strictness)
                .map_err(|change| format!("{} {change}", subject(channel, label)))?,
        };
        if matches!(channel, Channel::Text(_)) && !is_lenient && first.iter().all(|row| !row.is_empty()) {
            coverage.lines_with_numbers += steady;
        }
        *match channel {
            Channel::Copies(_) => &mut coverage.copies,
            Channel::Text(_) => &mut coverage.lines,
            Channel::File(_) => &mut coverage.files,
            Channel::Status | Channel::Launches => continue,
        } += steady;
        coverage.varying += first.len() - steady;
    }
    let mut examined = Vec::new();
    for (index, key @ (channel, label)) in
        patched.iter().enumerate().flat_map(|(index, run)| run.groups.keys().map(move |key| (index, key)))
    {
        if originals.iter().any(|original| original.groups.contains_key(key))
            || examined.contains(&(index, channel))
        {
            continue;
        }
        examined.push((index, channel));
        let run = patched[index];
        let is_known_channel = originals[0].groups.keys().any(|(own, _)| own == channel);
        let counts = match channel {
            Channel::Text(name) => is_known_channel || name.starts_with("standard "),
            Channel::Launches | Channel::Copies(_) => strictness != Strictness::Words,
            Channel::File(_) | Channel::Status => false,
        };
        if counts && !is_cut_short && has_more_strays(originals, run, channel) {
            return Err(format!("{}, which the original never does", subject(channel, label)));
        }
    }
    Ok(coverage)
}

/// Whether the run has more groups in this channel that are not in every run of the original than each of
/// those has. A random name makes one such group in every run; where their number varies, nothing is known.
fn has_more_strays(originals: &[&Observation], run: &Observation, channel: &Channel) -> bool {
    let strays = |own: &Observation| {
        let is_stray =
            |key: &&(Channel, String)| !originals.iter().all(|other| other.groups.contains_key(key));
        own.groups.keys().filter(|(own, _)| own == channel).filter(is_stray).count()
    };
    let usual = strays(originals[0]);
    originals.iter().all(|original| strays(original) == usual) && strays(run) > usual
}

/// It completes "the patched program ...".
fn subject(channel: &Channel, label: &str) -> String {
    match channel {
        Channel::Copies(_) => format!("copies {label} bytes to the host"),
        Channel::Text(name) => format!("writes \"{label}\" to {name}"),
        Channel::File(name) => format!("writes {name}"),
        Channel::Status => "exits".into(),
        Channel::Launches => format!("launches {label}"),
    }
}

/// Returns how many rows were compared whole.
fn compare_rows(before: &[&Rows], after: &[&Rows], strictness: Strictness) -> Result<usize, String> {
    let length = before.iter().chain(after).map(|rows| rows.len()).min().unwrap_or(0);
    // Lines with the same words have as many values, unless a label hides one of them in some.
    let width = before.iter().chain(after).flat_map(|rows| rows.iter()).map(Vec::len).min().unwrap_or(0);
    let mut is_steady = vec![true; length];
    for column in 0..width {
        let [before, after] = [before, after].map(|runs| {
            Vec::from_iter(
                runs.iter().map(|rows| Vec::from_iter(rows[..length].iter().map(|row| &row[column]))),
            )
        });
        // Threads and processes may take their turns in any order.
        let expected = sorted(&before[0]);
        if before.iter().chain(&after).all(|run| sorted(run) == expected) {
            continue;
        }
        let agree = |row: usize| before.iter().all(|run| run[row] == before[0][row]);
        let varies_somewhere = !(0..length).all(agree);
        for (row, old) in before[0].iter().enumerate() {
            if !agree(row) || varies_somewhere && old.text.len() < DISTINCTIVE_LENGTH {
                is_steady[row] = false;
                continue;
            }
            let is_unanimous = after.iter().all(|run| run[row] == after[0][row]);
            let allows_rounding = varies_somewhere
                || strictness == Strictness::Near
                || strictness == Strictness::ExactBesideAtomics && !is_unanimous;
            let is_allowed = |new: &Value| match strictness {
                _ if allows_rounding => old.is_near(new),
                Strictness::Within(tolerance) => old.is_within(new, tolerance, 0.0),
                _ => false,
            };
            let differs = |new: &&Value| new != old && !is_allowed(new);
            // Data that differ only outside their sample may differ by any amount.
            let is_unseen = |new: &Value| new != *old && !old.sample.is_empty() && new.sample == old.sample;
            is_steady[row] &= !after.iter().any(|run| is_unseen(run[row]));
            if let Some(new) = after.iter().map(|run| run[row]).find(differs) {
                return Err(match old.text.len() < 32 {
                    true => format!("with {} in place of {}", new.text, old.text),
                    false => "with other contents".into(),
                });
            }
        }
    }
    Ok(is_steady.into_iter().filter(|&is_steady| is_steady).count())
}

fn sorted<'a>(values: &[&'a Value]) -> Vec<&'a Value> {
    let mut values = values.to_vec();
    values.sort();
    values
}

impl Coverage {
    pub fn add(&mut self, other: Self) {
        self.copies += other.copies;
        self.lines += other.lines;
        self.lines_with_numbers += other.lines_with_numbers;
        self.files += other.files;
        self.varying += other.varying;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printing(text: &str) -> Observation {
        let mut observation = Observation::default();
        observation.add_text("standard output", text);
        observation
    }

    /// The last of the runs is the patched one.
    fn difference(runs: &[Observation], strictness: Strictness) -> Option<String> {
        let (patched, originals) = runs.split_last().unwrap();
        compare(&Vec::from_iter(originals), &[patched], strictness).err()
    }

    #[test]
    fn what_varies_by_itself_causes_no_alarm() {
        for runs in [
            ["time: 0.5 s\nsum 7", "time: 0.5 s\nsum 7", "time: 0.2 s\nsum 7"],
            ["seed 1 sum 7", "seed 2 sum 9", "seed 3 sum 4"],
            ["rank 0: 5\nrank 1: 6", "rank 0: 5\nrank 1: 6", "rank 1: 6\nrank 0: 5"],
            ["a 0.11\na 0.12", "a 0.11\na 0.13", "a 0.10\na 0.12"],
            ["in /tmp/abc", "in /tmp/xyz", "in /tmp/klm"],
            ["step 1\nstep 2", "step 1", "step 1\nstep 2\nstep 3"],
        ] {
            assert_eq!(difference(&runs.map(printing), Strictness::Exact), None, "{runs:?}");
        }
    }

    #[test]
    fn what_is_steady_must_stay_beside_what_is_not() {
        for (runs, phrase) in [
            (["seed 1, sum 7", "seed 2, sum 7", "seed 3, sum 8"], "with 8 in place of 7"),
            (["ok: 0 wrong", "ok: 0 wrong", "WRONG: 3 wrong"], "not at all"),
            (["in /abc", "in /xyz", "in /klm\nmismatch"], "which the original never does"),
            (["done", "done", "done\nmismatch"], "which the original never does"),
            (["h 1\nh 12345678abcdef", "h 2\nh 12345678abcdef", "h 3\nh 12345678abcdee"], "in place of"),
        ] {
            let found = difference(&runs.map(printing), Strictness::Exact).unwrap_or_default();
            assert!(found.contains(phrase), "{runs:?}: {found}");
        }
    }

    #[test]
    fn only_what_was_seen_counts_as_compared() {
        let coverage =
            |old: &Observation, new: &Observation| compare(&[old, old], &[new], Strictness::Near).unwrap();
        let (words, numbers) = (printing("done in 3 ms"), printing("sum 7"));
        assert_eq!(coverage(&words, &words), Coverage { lines: 1, ..Coverage::default() });
        assert_eq!(coverage(&numbers, &numbers).lines_with_numbers, 1);
        let copying = |digest: u32| {
            let mut observation = Observation::default();
            observation.add(Channel::Copies(String::new()), "4096".into(), digest, vec![0; 8]);
            observation
        };
        assert_eq!(coverage(&copying(1), &copying(2)), Coverage { varying: 1, ..Coverage::default() });
    }

    #[test]
    fn each_strictness_allows_more() {
        let copying = |value: f32| {
            let mut observation = printing("PASS");
            observation.add(Channel::Copies(String::new()), "4".into(), value, value.to_le_bytes().into());
            observation
        };
        let passes = |patched: &[Observation]| {
            [Strictness::Exact, Strictness::ExactBesideAtomics, Strictness::Near, Strictness::Words].map(
                |strictness| {
                    compare(&[&copying(1.0), &copying(1.0)], &Vec::from_iter(patched), strictness).is_ok()
                },
            )
        };
        assert_eq!(passes(&[copying(1.000_001), copying(1.0)]), [false, true, true, true]);
        assert_eq!(passes(&[copying(1.000_001), copying(1.000_001)]), [false, false, true, true]);
        assert_eq!(passes(&[copying(2.0), copying(1.0)]), [false, false, false, true]);
        assert_eq!(passes(&[printing("FAIL")]), [false; 4]);
    }
}
