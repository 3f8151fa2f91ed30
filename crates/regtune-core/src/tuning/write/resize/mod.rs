//! Writes a new block where the old one is written, as a person would: `const int BLOCK = 256;`.
//!
//! A launch's grid and block are traced through the variables, constants and macros that they name. Each
//! number changes at its definition if nothing else uses that, and otherwise nearer to the launch.

mod grid;
mod trace;

use super::launch;
use crate::code::names::is_in_word;
use crate::code::ptx::facts::Dimension;
use crate::code::source::{EditSet, LaunchSite, Overlap, SourceFile};
use crate::hardware::shape::Dim3;
use crate::tuning::Kernel;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use trace::Tracer;

/// What becomes of one launch.
pub enum Resize {
    /// It never has the block that was tuned.
    OtherBlock,
    InPlace(Vec<Change>),
    /// Its grid cannot be shown to follow from its block.
    AtRunTime,
}

/// An expression that must get another value.
#[derive(Clone)]
pub struct Change {
    file: Arc<SourceFile>,
    tokens: Range<usize>,
    /// What is written in its place, unless `parts` are changed instead.
    text: String,
    /// The name that it stands for. `parts` are then in its definition.
    name: Option<Name>,
    parts: Vec<Change>,
}

/// A token of a file.
type Place = (PathBuf, usize);

/// A variable, a constant or a macro whose every use is known.
#[derive(Clone)]
struct Name {
    word: String,
    defined_at: Place,
    /// Tells apart the new values that launches want it to have.
    becomes: String,
    uses: Vec<Place>,
}

pub fn at_site(
    kernel: &Kernel,
    file: &SourceFile,
    site: &LaunchSite,
    dimensions: &[Dimension; 3],
    to: Dim3,
) -> Resize {
    let Ok(source) = kernel.source else { return Resize::AtRunTime };
    let (from, to) = (kernel.recording.shape.block.into(), to.into());
    Tracer::new(source, file, site, from, to).resize(dimensions)
}

/// Whether any launch can get the block in place.
pub fn is_possible(kernel: &Kernel, dimensions: &[Dimension; 3], to: Dim3) -> bool {
    let mut plain_sites = launch::sites(kernel).filter(|(.., condition)| condition.is_none());
    plain_sites
        .any(|(file, site, _)| matches!(at_site(kernel, file, site, dimensions, to), Resize::InPlace(_)))
}

/// Whether some name stands for the blocks of both.
pub fn share_a_definition(first: &[Change], second: &[Change]) -> bool {
    let [first, second] = [first, second].map(|changes| names(changes.iter()));
    first.keys().any(|place| second.contains_key(place))
}

/// Where changes want different values for a name, the first of them has its way.
pub fn edits(changes: &[&Change]) -> Result<EditSet, Overlap> {
    let mut redefined = names(changes.iter().copied());
    loop {
        let mut outcome = Outcome::default();
        changes.iter().for_each(|change| outcome.add(change, &redefined));
        let before = redefined.len();
        redefined.retain(|_, name| {
            name.uses.iter().all(|(path, token)| outcome.accounts_for(path, *token, &name.word))
        });
        if redefined.len() == before {
            let edit = |own: &&Change| own.file.replace(own.tokens.clone(), &own.text).once();
            return EditSet::merged(outcome.replaced.iter().map(edit));
        }
    }
}

fn names<'a>(changes: impl DoubleEndedIterator<Item = &'a Change>) -> BTreeMap<&'a Place, &'a Name> {
    let (mut unread, mut names): (Vec<&Change>, _) = (changes.rev().collect(), BTreeMap::new());
    while let Some(change) = unread.pop() {
        if let Some(name) = &change.name {
            names.entry(&name.defined_at).or_insert(name);
        }
        unread.extend(change.parts.iter().rev());
    }
    names
}

/// What happens if some names get new definitions.
#[derive(Default)]
struct Outcome<'a> {
    replaced: Vec<&'a Change>,
    /// These stay as they are, and mean the new value.
    following: Vec<&'a Change>,
}

impl<'a> Outcome<'a> {
    fn add(&mut self, change: &'a Change, redefined: &BTreeMap<&Place, &Name>) {
        let is_redefined =
            |name: &Name| redefined.get(&name.defined_at).is_some_and(|own| own.becomes == name.becomes);
        if change.parts.is_empty() || !change.name.as_ref().is_none_or(is_redefined) {
            return self.replaced.push(change);
        }
        self.following.extend(change.name.as_ref().map(|_| change));
        change.parts.iter().for_each(|part| self.add(part, redefined));
    }

    /// Whether a use of `word` wants its new value, or is gone.
    fn accounts_for(&self, path: &Path, token: usize, word: &str) -> bool {
        let holds = |change: &Change| change.file.path == path && change.tokens.contains(&token);
        let drops_word = |change: &Change| !change.text.split(|c| !is_in_word(c)).any(|own| own == word);
        self.following.iter().any(|own| holds(own))
            || self.replaced.iter().any(|own| holds(own) && drops_word(own))
    }
}
