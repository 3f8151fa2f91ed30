//! What the machine code of a hot kernel says.

use super::instance::Instance;
use super::tuner::Tuner;
use crate::compile::project::Project;
use crate::explain::{self, Build, Excerpt, Finding, Launch};
use regtune_core::hardware::arch::Arch;
use regtune_core::tuning::language::generator;
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    pub listing: Vec<Excerpt>,
    /// Why the code could not be read, so that it does not pass for clean.
    pub note: Option<String>,
}

/// `as_is` stands in where the driver compiled the program's code.
pub fn diagnose(tuner: &Tuner, instance: &Instance, gpu: Arch, as_is: &[u8]) -> Diagnosis {
    // Every finding's fix is an edit, and a generated kernel has no source to make it in.
    if generator(instance.kernel.language()).is_some() {
        return Diagnosis::default();
    }
    let (unit, shape) = (&instance.unit, instance.kernel.shapes[0].shape);
    let tree = &tuner.project.map_or(".".into(), Project::tree);
    let build = Build {
        cubin: unit.shipped.as_deref().unwrap_or(as_is),
        ptx: Some(instance.origin.as_ref().map_or(&*unit.ptx, |origin| &origin.lined))
            .filter(|_| !unit.is_relocatable()),
        ptxas_options: &unit.options,
        source_dir: tree,
    };
    let launch = Launch {
        device: Some(gpu),
        block: Some(shape.block),
        dynamic_shared_bytes: Some(shape.dynamic_shared_bytes),
    };
    let (mut findings, mut listing) =
        match explain::kernel(build, &instance.kernel.name, launch, tuner.toolkit) {
            Ok(kernel) => (kernel.findings, kernel.listing),
            Err(error) => {
                let note = format!("Its machine code was not checked for findings: {error:#}");
                return Diagnosis { note: Some(note), ..Diagnosis::default() };
            }
        };
    // A finding in the launcher's own lines has no fix that its user could make.
    if let Some(source) =
        instance.origin.as_ref().ok().map(|own| &own.source).filter(|own| own.closure.is_some())
    {
        let is_users =
            |path: &str| source.files.iter().any(|own| own.path.file_name() == Path::new(path).file_name());
        findings.retain(|finding| finding.site.place.as_ref().is_none_or(|place| is_users(&place.file)));
    }
    // A build runs in a copy that is gone by the time that anybody reads this.
    let relocate = |file: &mut Arc<str>| {
        if let Some(project) = tuner.project.filter(|_| file.starts_with('/')) {
            *file = project.name_of(Path::new(&**file)).to_string_lossy().as_ref().into();
        }
    };
    let sites =
        findings.iter_mut().flat_map(|finding| [&mut finding.site].into_iter().chain(&mut finding.also));
    sites.filter_map(|site| site.place.as_mut()).for_each(|place| relocate(&mut place.file));
    for excerpt in &mut listing {
        relocate(&mut excerpt.file);
        excerpt.called_from.iter_mut().for_each(|place| relocate(&mut place.file));
    }
    Diagnosis { findings, listing, note: None }
}
