//! Conditions that keep an edit to the measured instances of a template.

use crate::code::names;
use crate::code::source::{EditSet, LaunchSite, SourceFile};
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};

pub const UNMEASURED: &str = "it would also change instances of its template that were not measured";

/// The template arguments of each measured instance. Empty if the kernel is no template.
pub fn measured_arguments(kernel: &Kernel) -> Vec<Vec<String>> {
    kernel.measured.iter().filter_map(|symbol| names::template_arguments(symbol)).collect()
}

/// A constant expression for use in the kernel. None if it has only measured instances.
pub fn in_kernel(kernel: &Kernel) -> Result<Option<String>, Hindrance> {
    if !kernel.rules.has_unmeasured_instances {
        return Ok(None);
    }
    let KernelSource { file, definition, closure, .. } = kernel.source?;
    // The kernel's template arguments are not those of a closure that it runs.
    let parameters = file
        .template_parameters(definition)
        .filter(|own| !own.is_empty() && closure.is_none())
        .ok_or(UNMEASURED)?;
    let mut alternatives = Vec::new();
    for arguments in measured_arguments(kernel) {
        if arguments.len() != parameters.len() {
            return Err(UNMEASURED.into());
        }
        let tests = parameters.iter().zip(arguments).map(|(parameter, argument)| match parameter.is_type {
            true => format!("std::is_same<{}, {argument}>::value", file.word(parameter.name)),
            false => format!("{} == {argument}", file.word(parameter.name)),
        });
        alternatives.push(format!("({})", tests.collect::<Vec<_>>().join(" && ")));
    }
    Ok(Some(if let [only] = &alternatives[..] {
        only.clone()
    } else {
        format!("({})", alternatives.join(" || "))
    }))
}

/// The same, and includes what it needs.
pub fn write_in_kernel(kernel: &Kernel, plan: &mut Plan) -> Result<Option<String>, Hindrance> {
    let (condition, KernelSource { file, definition, .. }) = (in_kernel(kernel)?, kernel.source?);
    if condition.as_ref().is_some_and(|own| own.contains("std::is_same")) {
        plan.edit(include_traits(file, definition.head.start))?;
    }
    Ok(condition)
}

fn include_traits(file: &SourceFile, user: usize) -> EditSet {
    const INCLUDE: &str = "#include <type_traits>";
    if file.has_word(INCLUDE) {
        return EditSet::default();
    }
    file.insert(file.preamble_end(user), format!("{INCLUDE}\n")).once()
}

/// Which instances a site launches.
pub enum AtSite {
    Measured,
    Unmeasured,
    /// It is a measured one where this holds.
    MeasuredIf(String),
    Unknown,
}

/// Whether the site names its instance in full, so that its address can be taken.
pub fn is_spelled_out(kernel: &Kernel, file: &SourceFile, site: &LaunchSite) -> bool {
    measured_arguments(kernel).first().is_none_or(|own| own.len() == file.template_arguments(site).len())
}

/// `ns::name<float, 4>`, as the site would write it.
pub fn spelled(file: &SourceFile, site: &LaunchSite, name: &str, arguments: &[String]) -> String {
    let scope: String = file.words(site.kernel.start..site.name).collect();
    format!("{scope}{name}<{}>", arguments.join(", "))
}

pub fn at_site(kernel: &Kernel, file: &SourceFile, site: &LaunchSite) -> AtSite {
    if !kernel.rules.has_unmeasured_instances {
        return AtSite::Measured;
    }
    let measured = measured_arguments(kernel);
    if measured.is_empty() || !is_spelled_out(kernel, file, site) {
        return AtSite::Unknown;
    }
    let written: Vec<String> =
        file.template_arguments(site).into_iter().map(|own| file.text(own).into()).collect();
    if measured.contains(&written) {
        return AtSite::Measured;
    }
    if kernel
        .instances
        .iter()
        .any(|own| names::template_arguments(&own.entry.name).as_ref() == Some(&written))
    {
        return AtSite::Unmeasured;
    }
    let is_same = |arguments: &Vec<String>| {
        let own = spelled(file, site, file.word(site.name), arguments);
        format!("(const void *){} == (const void *){own}", file.text(site.kernel.clone()))
    };
    AtSite::MeasuredIf(format!("({})", measured.iter().map(is_same).collect::<Vec<_>>().join(" || ")))
}
