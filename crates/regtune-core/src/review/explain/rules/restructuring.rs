//! Code that `tune` can give more work for each thread. Only a GPU can say whether that pays.

use super::{Context, Finding, Place, Rule, Severity};
use crate::code::ptx::Effects;
use crate::code::source::{Analysis, Line, Sources};
use crate::tuning::restructure::opportunities::{self, Kind};

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    in_source(context).unwrap_or_default()
}

fn in_source(context: &Context) -> Option<Vec<Finding>> {
    let facts = context.facts.as_ref().filter(|facts| !facts.waits_for_others())?;
    let head = context.located.lines?.start().filter(|place| !context.subject.library.holds(place))?;
    let file = context.subject.sources.file(head)?;
    let definition = file.definition_at_line(Line(head.line as usize))?;
    let sources = Sources::new(std::slice::from_ref(file));
    let analysis = Analysis::of(file, &definition, &sources).ok()?;

    let mut findings = Vec::new();
    for found in opportunities::all(&analysis, facts.effects.intersects(Effects::COOPERATION)) {
        let place = Place { line: file.line(found.token).0 as u32, ..head.clone() };
        if !is_left_by_compiler(context, found.kind, &place) {
            continue;
        }
        let name = file.word(found.token);
        let (message, cause, rewrite) = describe(found.kind, name);
        let site = context.site(Some(&place), &format!(r"\b{}\b", regex::escape(name)));
        findings.push(
            Finding::new(Rule::Restructuring, Severity::Note, message, [site])
                .cause(cause)
                .fix(format!("{rewrite}. On a GPU, `regtune tune` writes that and measures it.")),
        );
    }
    Some(findings)
}

/// With `__restrict__` or a short loop, the compiler may have done the same already.
fn is_left_by_compiler(context: &Context, kind: Kind, place: &Place) -> bool {
    let is_in_loop = |name: &str| {
        context.body().is_some_and(|body| {
            let mut all = body.instructions.iter().zip(&body.loop_depths);
            all.any(|(own, &depth)| own.name() == name && depth > 0 && context.place(own) == Some(place))
        })
    };
    match kind {
        Kind::Sum => is_in_loop("st"),
        Kind::Row => is_in_loop("ld"),
        Kind::Array => context.row.stack_bytes > Some(0),
        Kind::BarrierLoop | Kind::Neighbours => true,
    }
}

/// The message, the cause and the rewrite.
fn describe(kind: Kind, name: &str) -> (String, &'static str, &'static str) {
    match kind {
        Kind::Sum => (
            format!("a loop updates one element of `{name}` in memory"),
            "the compiler cannot rule out that the loop's other accesses reach that element.",
            "keep it in a variable, and store it after the loop",
        ),
        Kind::Row => (
            format!("each thread walks a row of `{name}` by itself"),
            "the lanes of a warp read different rows, so each load touches many cache lines.",
            "let the warp fetch a stretch of all its rows into shared memory",
        ),
        Kind::Array => (
            format!("`{name}` could be worked through in chunks that fit in registers"),
            "the array is in local memory, and its elements do not depend on each other.",
            "repeat the loops that fill it for 16 to 64 elements at a time",
        ),
        Kind::BarrierLoop => (
            "several blocks could share this loop's barriers".into(),
            "every block makes the same passes, and its threads wait at a barrier in each.",
            "merge blocks, so that each thread has the work of several between two barriers",
        ),
        Kind::Neighbours => (
            format!("each thread reads `{name}` at several places, and then ends"),
            "a thread has few loads in flight, and the next row's threads may read the same values again.",
            "give each thread several neighbouring rows",
        ),
    }
}
