//! Findings as compiler diagnostics.

use crate::system::output::known;
use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use regtune_core::code::names;
use regtune_core::hardware::occupancy::percent;
use regtune_core::review::explain::{Effect, Figures, Finding, Place, Site};
use regtune_core::review::listing::Severity;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

const MOST_OTHER_SITES: usize = 2;

/// As the user would type it: without `..`, and from the working directory if it is below that.
pub fn short_path(file: &str) -> String {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        match (part, path.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(path.pop()),
            _ => path.push(part),
        }
    }
    path.strip_prefix(&*HERE).unwrap_or(&path).to_string_lossy().into()
}

pub fn position(place: &Place) -> String {
    format!("{}:{}", short_path(&place.file), place.line)
}

/// "lines 3, 7, util.cuh:9", where the first are in `file`.
pub fn lines<'a>(places: impl IntoIterator<Item = &'a Place>, file: Option<&str>) -> String {
    const MOST: usize = 6;
    let is_here = |place: &Place| file == Some(&place.file);
    let mut places: Vec<&Place> = places.into_iter().collect();
    places.sort_by_key(|place| !is_here(place));
    let one = |place: &&Place| match Path::new(&*place.file).file_name().filter(|_| !is_here(place)) {
        Some(name) => format!("{}:{}", name.display(), place.line),
        None => place.line.to_string(),
    };
    let noun = match places.as_slice() {
        [only] if is_here(only) => "line ",
        [first, ..] if is_here(first) => "lines ",
        _ => "",
    };
    let rest = Some(places.len().saturating_sub(MOST)).filter(|&rest| rest > 0);
    let listed = places.iter().take(MOST).map(one).collect::<Vec<_>>().join(", ");
    format!("{noun}{listed}{}", rest.map_or(String::new(), |rest| format!(" and {rest} more")))
}

fn severity(finding: &Finding) -> (Level<'static>, &'static str) {
    match finding.severity {
        Severity::Error => (Level::ERROR, "error"),
        Severity::Warning => (Level::WARNING, "warning"),
        _ => (Level::NOTE, "note"),
    }
}

/// One line, as compilers print them and editors read them. The kernel's name stands in for an unknown line.
pub fn brief(kernel: &str, finding: &Finding) -> String {
    let place = finding.site.place.as_ref().map_or_else(|| names::short(kernel), position);
    format!("{place}: {}: {} [{}]", severity(finding).1, finding.message, finding.rule.name())
}

pub fn render(finding: &Finding) -> String {
    let mut group = annotate_snippets::Group::with_title(
        severity(finding).0.primary_title(&finding.message).id(finding.rule.name()),
    );
    let shown = finding.also.iter().take_while(|site| site.text.is_some()).take(MOST_OTHER_SITES).count();
    let mut sites: Vec<&Site> = [&finding.site].into_iter().chain(&finding.also[..shown]).collect();
    sites.sort_by_key(|site| &site.place);
    // The renderer prints a single line between two others, and a finding does not hold its text.
    let share_snippet = |one: &&Site, next: &&Site| {
        one.place
            .iter()
            .zip(&next.place)
            .any(|(one, next)| one.file == next.file && next.line - one.line != 2)
    };
    let mut snippets: Vec<&[&Site]> = sites.chunk_by(share_snippet).collect();
    snippets.sort_by_key(|sites| sites.iter().all(|site| site.place != finding.site.place));
    for in_file in snippets {
        let Some(place) = &in_file[0].place else { continue };
        group = match snippet(in_file, &finding.site) {
            Some(snippet) => group.element(snippet.path(short_path(&place.file))),
            None => group.element(Origin::path(short_path(&place.file)).line(place.line as usize)),
        };
    }
    let others = finding.also[shown..].iter().filter_map(|site| site.place.as_ref());
    let others = lines(others, finding.site.place.as_ref().map(|place| &*place.file));
    let footers = [
        ("also", others),
        ("cause", finding.cause.clone()),
        ("fix", finding.fix.clone()),
        ("compiled", finding.effect.as_ref().map(effect).unwrap_or_default()),
        ("docs", finding.docs.clone()),
    ];
    let footers = footers.into_iter().filter(|(_, text)| !text.is_empty());
    let group = group.elements(footers.map(|(name, text)| Level::NOTE.with_name(name).message(text)));
    Renderer::plain().render(&[group]) + "\n"
}

/// The lines of these sites, which are in order. Those in between are blank here, and are folded away.
fn snippet<'a>(sites: &[&'a Site], main: &Site) -> Option<Snippet<'a, annotate_snippets::Annotation<'a>>> {
    let line = |site: &Site| site.place.as_ref().map_or(0, |place| place.line as usize);
    let (mut source, mut annotations, mut at) = (String::new(), Vec::new(), line(sites[0]));
    for site in sites {
        source += &"\n".repeat(line(site) - at);
        at = line(site);
        let span = site.highlight.clone()?;
        let kind = if std::ptr::eq(*site, main) { AnnotationKind::Primary } else { AnnotationKind::Context };
        annotations
            .push(kind.span(source.len() + span.start..source.len() + span.end).label(site.label.as_deref()));
        source += site.text.as_deref()?;
    }
    Some(Snippet::source(source).line_start(line(sites[0])).annotations(annotations))
}

/// "without the calls: 32 -> 24 registers, ...", with only what changes.
fn effect(Effect { change, before, after }: &Effect) -> String {
    type Value = fn(&Figures) -> String;
    let parts: [(&str, Value, &str); 5] = [
        ("", |figures| figures.registers.to_string(), " registers"),
        ("", |figures| known(figures.spill_store_bytes), " bytes of spill stores"),
        ("", |figures| known(figures.stack_bytes), " bytes of stack"),
        ("occupancy ", |figures| known(figures.occupancy.map(|share| format!("{}%", percent(share)))), ""),
        ("", |figures| figures.code_bytes.to_string(), " bytes of code"),
    ];
    let changed = parts.iter().filter(|(_, value, _)| value(before) != value(after));
    let changed =
        changed.map(|(head, value, tail)| format!("{head}{} -> {}{tail}", value(before), value(after)));
    let same = (before.registers == after.registers).then(|| format!("still {} registers", after.registers));
    format!("{change}: {}. Not timed.", same.into_iter().chain(changed).collect::<Vec<_>>().join(", "))
}
