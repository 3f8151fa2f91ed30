//! What is true of an argument or of the block for many inputs, and how the compiler is told.

use super::{Constants, is_arithmetic, is_float, is_small};
use crate::tuning::{Choice, Edit, Kernel, KernelSource};

const POWER_OF_TWO: &str = "a power of two";
const MULTIPLE_OF: &str = "a multiple of ";
const EQUAL_TO: &str = "equal to ";

fn fact(term: &str, taken_as: String) -> Edit {
    Edit::new(&Constants, Choice::Term { term: term.into(), taken_as })
}

/// For each large integer among `values`, the fact that stands in for it.
pub(super) fn of_sizes(kernel: &Kernel, values: &[Edit]) -> Vec<Edit> {
    let Ok(KernelSource { file, definition, .. }) = kernel.source else { return Vec::new() };
    let (parameters, block) = (file.parameters(definition), u64::from(kernel.recording.shape.block.x));
    let mut facts = Vec::new();
    for choice in values.iter().map(|edit| &edit.choice).filter(|own| !is_float(own) && !is_small(own)) {
        let Choice::Argument { parameter, name, value, .. } = choice else { continue };
        if name.contains('.') || !parameters[*parameter].as_ref().is_some_and(|own| is_arithmetic(file, own))
        {
            continue;
        }
        let divides =
            |at: usize| file.word(at) == name && matches!(file.word_before(at), "/" | "%" | "/=" | "%=");
        if value.is_power_of_two() && definition.body.clone().any(divides) {
            facts.push(fact(name, POWER_OF_TWO.into()));
        } else if block > 1 && block.is_power_of_two() && value.is_multiple_of(block) {
            facts.push(fact(name, format!("{MULTIPLE_OF}{block}")));
        }
    }
    facts
}

/// A kernel that uses its block's size for more than an index may have a loop over it.
pub(super) fn of_block(kernel: &Kernel) -> Option<Edit> {
    let facts = kernel.facts();
    let reads_size = !facts.bodies[0].readers("%ntid.x").is_empty();
    let may_gain = kernel.source.is_ok()
        && reads_size
        && facts.regrouping().is_err()
        && !facts.innermost_loops().is_empty();
    may_gain.then(|| fact("blockDim.x", format!("{EQUAL_TO}{}", kernel.recording.shape.block.x)))
}

/// The test of a fact, and an expression of the same value from which the compiler can see it.
pub(super) fn check_and_value(term: &str, taken_as: &str) -> Option<(String, String)> {
    if let Some(number) = taken_as.strip_prefix(EQUAL_TO) {
        return Some((format!("{term} == {number}"), number.into()));
    }
    if let Some(factor) = taken_as.strip_prefix(MULTIPLE_OF) {
        return Some((format!("{term} % {factor} == 0"), format!("{term} & -{factor}")));
    }
    let value = format!("decltype({term})(1) << (__ffsll((long long){term}) - 1)");
    (taken_as == POWER_OF_TWO).then(|| (format!("{term} > 0 && ({term} & ({term} - 1)) == 0"), value))
}
