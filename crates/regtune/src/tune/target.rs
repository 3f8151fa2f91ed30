//! What is tuned as one: a kernel, or the instances of a template, which share their source.

use crate::capture::{Capture, unit_of};
use crate::code::Unit;
use crate::project::{Origin, Project};
use anyhow::Result;
use regtune_core::arch::Arch;
use regtune_core::capture::{Arguments, Kernel};

use regtune_core::names;
use regtune_core::ptx::Function;

const NO_PROJECT: &str = "it needs the source: pass --build";

/// A recorded kernel and its code.
pub struct Member<'a> {
    /// Its index in the manifest.
    pub index: usize,
    pub kernel: &'a Kernel,
    pub unit: Unit,
    /// The error says why the source is not known.
    pub origin: Result<Origin, String>,
    /// The launched kernels that have its name but for template arguments, itself included.
    pub family: Vec<&'a Kernel>,
}

impl<'a> Member<'a> {
    /// The inner error is why this kernel is skipped.
    pub fn find(
        capture: &'a Capture,
        index: usize,
        gpu: Arch,
        project: Option<&Project>,
    ) -> Result<Result<Self, String>> {
        let kernel = &capture.manifest.kernels[index];
        let Some(module) = kernel.module().filter(|_| !kernel.recordings.is_empty()) else {
            let not_chosen = "it was not recorded. Capture again with a --kernel that matches it";
            return Ok(Err(kernel.unrecorded.clone().unwrap_or(not_chosen.into())));
        };
        let unit = match unit_of(&capture.module(module)?, &kernel.name, gpu) {
            Ok(unit) => unit,
            Err(reason) => return Ok(Err(reason)),
        };
        let origin = match project {
            Some(project) => project.origin_of(&kernel.name, &unit.ptx)?,
            None => Err(NO_PROJECT.into()),
        };
        let own = names::family(&kernel.name);
        let family =
            capture.manifest.kernels.iter().filter(|other| names::family(&other.name) == own).collect();
        Ok(Ok(Self { index, kernel, unit, origin, family }))
    }

    pub fn entry(&self) -> &Function {
        self.unit.ptx.function(&self.kernel.name).expect("the unit was chosen for this kernel")
    }

    /// The largest block of its launches, or of another instance's.
    pub fn largest_threads_of(&self, symbol: &str) -> Option<u32> {
        let launched = self.family.iter().filter(|instance| instance.name == symbol);
        launched.flat_map(|instance| &instance.shapes).map(|used| used.shape.block.volume() as u32).max()
    }

    /// The largest block that an attribute on its definition must allow. Bounds that depend on the
    /// template's arguments tell of launches that this run did not make.
    pub fn family_threads(&self) -> u32 {
        let own = names::family(&self.kernel.name);
        let instances = self.unit.ptx.entries().filter(|other| {
            other.bounds.max_threads != self.entry().bounds.max_threads && names::family(&other.name) == own
        });
        let launched = self.family.iter().filter_map(|instance| self.largest_threads_of(&instance.name));
        launched.chain(instances.filter_map(|instance| instance.bounds.max_threads)).max().unwrap_or_default()
    }

    /// Its own constant values, and the pointer facts of its whole family.
    pub fn arguments(&self) -> Option<Arguments> {
        let mut all = self.kernel.arguments.clone()?;
        for instance in &self.family {
            all.merge(Arguments { constant: Vec::new(), ..instance.arguments.clone()? });
        }
        Some(all)
    }

    pub fn shares_source_with(&self, other: &Self) -> bool {
        matches!((&self.origin, &other.origin), (Ok(a), Ok(b)) if a.source.file.path == b.source.file.path && a.source.definition == b.source.definition)
    }

    /// Why its source is not used, if the user expects it to be.
    pub fn source_trouble(&self) -> Option<&str> {
        self.origin.as_ref().err().map(String::as_str).filter(|reason| *reason != NO_PROJECT)
    }
}

/// Puts the members that share a definition together, keeping their order.
pub fn group(members: Vec<Member>) -> Vec<Vec<Member>> {
    let mut groups: Vec<Vec<Member>> = Vec::new();
    for member in members {
        match groups.iter_mut().find(|group| group[0].shares_source_with(&member)) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups
}
