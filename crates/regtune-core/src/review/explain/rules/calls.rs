//! Calls that stayed calls: `printf`, `assert`, and functions that were not inlined.

use super::{Context, Finding, Rule, Severity, WHOLE_LINE, severity_at};
use crate::code::ptx::Instruction;
use crate::code::{names, sass};
use std::collections::{BTreeMap, BTreeSet};

const PRINTF: &str = "vprintf";
const ASSERT: &str = "__assertfail";

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let printf = debugging(context, Rule::Printf, PRINTF).map(|finding| {
        finding
            .cause("it is a real call, with its arguments on the stack. It takes registers even if it never runs.")
            .fix("remove it, or put it under #ifndef NDEBUG.")
    });
    let assert = debugging(context, Rule::Assert, ASSERT).map(|finding| {
        finding
            .cause("its failure is a real call, which takes registers even if it never runs.")
            .fix("build releases with -DNDEBUG.")
    });
    printf.into_iter().chain(assert).chain(indirect(context)).chain(direct(context)).collect()
}

fn calls<'a>(context: &'a Context, wanted: impl Fn(&str) -> bool) -> Vec<&'a Instruction<'a>> {
    let instructions = context.user_bodies().flat_map(|body| &body.instructions);
    let is_call = |own: &sass::Instruction| matches!(own.name(), "CALL" | "JCAL");
    instructions.filter(|call| call.callee().is_some_and(&wanted) && context.became(call, is_call)).collect()
}

fn debugging(context: &Context, rule: Rule, function: &str) -> Option<Finding> {
    let calls = Some(calls(context, |callee| callee == function)).filter(|calls| !calls.is_empty())?;
    let effect = context.effect_of_edits("without the calls", |edits| {
        for body in context.user_bodies() {
            let calls =
                (0..body.instructions.len()).filter(|&at| body.instructions[at].callee() == Some(function));
            for removed in calls.flat_map(|at| call_sequence(context, &body.instructions, at)) {
                edits.replace(removed.span.clone(), String::new());
            }
        }
    });
    let sites = context.sites(calls, rule.name());
    Some(
        Finding::new(rule, Severity::Warning, format!("{} is compiled into the kernel", rule.name()), sites)
            .effect(effect),
    )
}

/// A call, with the stores of its arguments to the stack and the load of its result.
fn call_sequence<'a>(
    context: &Context,
    instructions: &'a [Instruction<'a>],
    call: usize,
) -> Vec<&'a Instruction<'a>> {
    let place = context.place(&instructions[call]);
    let belongs = |own: &&Instruction| {
        place.is_some() && context.place(own) == place && !matches!(own.name(), "call" | "bra")
    };
    let stores = instructions[..call]
        .iter()
        .rev()
        .take_while(belongs)
        .filter(|own| own.opcode.starts_with("st.local"));
    let result = instructions
        .get(call + 1)
        .filter(|next| next.addresses().any(|(base, _)| base.starts_with("retval")));
    stores.chain([&instructions[call]]).chain(result).collect()
}

fn indirect(context: &Context) -> Option<Finding> {
    let calls = Some(calls(context, |callee| callee.starts_with('%'))).filter(|calls| !calls.is_empty())?;
    let message = "a call through a pointer cannot be inlined";
    let finding = Finding::new(Rule::NotInlined, Severity::Note, message, context.sites(calls, WHOLE_LINE))
        .cause("the kernel needs the registers of the largest function that the pointer or virtual call could reach.")
        .fix("choose the function with a template parameter or a switch.");
    Some(finding)
}

fn direct(context: &Context) -> Vec<Finding> {
    let code = context.located.code;
    let mut callees: BTreeMap<&(String, Option<usize>), Vec<usize>> = BTreeMap::new();
    for (at, call) in code.instructions.iter().enumerate() {
        let is_users = |(name, _): &&(String, _)| {
            !sass::is_helper(name) && ![PRINTF, ASSERT, "malloc", "free"].contains(&name.as_str())
        };
        if let Some(callee) = call.callee.as_ref().filter(is_users) {
            callees.entry(callee).or_default().push(at);
        }
    }
    let finding = |((symbol, routine), calls): (&(String, Option<usize>), Vec<usize>)| {
        let name = names::short(symbol);
        let pattern = regex::escape(&names::unqualified(symbol));
        let mut seen = BTreeSet::new();
        let places = calls.iter().map(|&at| context.located.place(at)).filter(|&place| seen.insert(place));
        let depth = calls.iter().map(|&at| code.instructions[at].loop_depth).max().unwrap_or(0);
        let sites = places.map(|place| context.site(place, &pattern));
        let finding =
            Finding::new(Rule::NotInlined, severity_at(depth), format!("{name} is not inlined"), sites);
        match routine.map(|routine| &code.routines[routine]) {
            Some(routine) if routine.is_recursive => finding
                .cause("it calls itself. Each level saves registers in a frame on the stack, whose depth the compiler cannot know.")
                .fix("write it as a loop, or make the depth a template parameter."),
            Some(_) => finding
                .cause("it is __noinline__, or large. The caller's values must sit out the call beside those of the callee.")
                .fix("unless its __noinline__ is meant, try __forceinline__. A call can also save registers and code, so measure both."),
            None => finding
                .cause("it is compiled apart from the kernel, which must then follow the full calling convention.")
                .fix("define it in a header without __noinline__, or link with -dlto."),
        }
    };
    callees.into_iter().map(finding).collect()
}
