//! Divisions by a value that is the same for the whole launch.

use super::{Context, Finding, Rule, severity_at};
use crate::code::ptx::facts::Dependence;
use crate::plural::count;
use std::cmp::Reverse;

const DIVISION: &str = r"[/%]=?\s*(?:\([^()]*\)|[A-Za-z_][\w.]*)";

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let Some(body) = context.body() else { return Vec::new() };
    let is_uniform_division = |&at: &usize| {
        let division = &body.instructions[at];
        let depends = |operand: usize| division.operands().get(operand).map(|name| body.dependence(at, name));
        matches!(division.name(), "div" | "rem")
            && (depends(1), depends(2)) == (Some(Dependence::Thread), Some(Dependence::Arguments))
    };
    let mut divisions: Vec<usize> = (0..body.instructions.len()).filter(is_uniform_division).collect();
    divisions.sort_by_key(|&at| Reverse(body.loop_depths[at]));
    // Fast math makes a division cheap, and one integer division to find a thread's place is usual.
    let floats: Vec<usize> =
        divisions.iter().copied().filter(|&at| body.instructions[at].has("rn")).collect();
    divisions.retain(|&at| body.instructions[at].is_plain_integer() && body.loop_depths[at] > 0);

    let finding = |divisions: &[usize], noun: &str| {
        let sites = context.sites(divisions.iter().map(|&at| &body.instructions[at]), DIVISION);
        let message = format!("{} by a value that is the same in every thread", count(divisions.len(), noun));
        Some(Finding::new(
            Rule::UniformDivision,
            severity_at(body.loop_depths[*divisions.first()?]),
            message,
            sites,
        ))
    };
    let of_floats = finding(&floats, "division").map(|finding| {
        // Multiplying by the divisor itself takes the registers that a reciprocal from the host would.
        let effect = context.effect_of_edits("with reciprocals as arguments", |edits| {
            for division in floats.iter().map(|&at| &body.instructions[at]) {
                let opcode = division.opcode.replace("div.rn", "mul");
                edits.replace(division.span.clone(), format!("{} {opcode} {};", division.guard, division.operands().join(", ")));
            }
        });
        finding
            .cause("the GPU has no divide instruction. Each takes a dozen others, and registers for the call of a slow path.")
            .fix("compute the reciprocal once, best on the host, and multiply. The last bit of the result can change.")
            .effect(effect)
    });
    let of_integers = finding(&divisions, "integer division").map(|finding| {
        finding
            .cause("the GPU has no divide instruction. Each takes about twenty others, on every pass through the loop.")
            .fix("make the divisor a compile-time constant, or count the quotient and the remainder along with the loop.")
    });
    of_floats.into_iter().chain(of_integers).collect()
}
