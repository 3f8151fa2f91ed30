//! Finds the source of a kernel that only launches a lambda or a functor, and keeps libraries out of it.

use super::{Project, TranslationUnit};
use anyhow::Result;
use regtune_core::code::names;
use regtune_core::code::ptx::Module;
use regtune_core::tuning::KernelSource;
use regtune_core::tuning::closure::find::{Candidate, Finder};
use regtune_core::tuning::closure::kokkos::Dispatch;
use regtune_core::tuning::closure::own::OwnLauncher;
use regtune_core::tuning::closure::sites::{self, PolicySite};
use regtune_core::tuning::closure::{Closure, Launcher};
use regtune_core::tuning::write;
use regtune_core::tuning::write::header::HEADER_NAME;
use std::fs;
use std::path::{Path, PathBuf};

/// No author's launch bound is so large.
const FIRST_MARK: u32 = 2000;

/// The usual names of a folder that holds other people's code.
const SHELVES: [&str; 9] =
    ["third_party", "third-party", "thirdparty", "3rdparty", "external", "extern", "vendor", "deps", "_deps"];

type Found<T> = std::result::Result<T, String>;

impl Project {
    /// The kernel's own definition, or that of the closure which it launches.
    pub(super) fn source_in(
        &self,
        unit: &TranslationUnit,
        lined: &Module,
        kernel: &str,
    ) -> Result<Found<KernelSource>> {
        let launcher = unit.source_of(lined, kernel);
        let may_launch =
            names::has_lambda(&names::demangle(kernel)) || names::launching_library(kernel).is_some();
        let folder = launcher.as_ref().ok().and_then(|own| self.library_folder(unit, &own.file.path, kernel));
        let library = match (names::library(kernel), &folder) {
            (Some(known), _) => Some(known.to_owned()),
            (None, Some(folder)) if may_launch => {
                Some(folder.file_name().unwrap_or_default().to_string_lossy().into())
            }
            (None, _) if may_launch && launcher.is_err() => Some("its launcher".into()),
            _ => None,
        };
        let parameter = launcher.as_ref().ok().and_then(OwnLauncher::closure_parameter);
        let Some(entry) = lined.function(kernel).filter(|_| library.is_some() || parameter.is_some()) else {
            return Ok(launcher);
        };

        let mut files = unit.files.clone();
        files.retain(|file| {
            let is_in_library =
                library.is_some() && folder.as_ref().is_some_and(|own| file.path.starts_with(own));
            !is_in_library
                && !file.path.ends_with(HEADER_NAME)
                && self.vendored_folder(unit, &file.path).is_none()
        });
        let numbered = unit.numbered(lined, &files);
        let finder = Finder::new(lined, &numbered);
        let Some(found) = finder.closure_of(entry) else {
            return Ok(match (library, launcher) {
                (Some(library), Ok(_)) => Err(format!("it is {library}'s own code")),
                (Some(library), Err(_)) if names::library(kernel).is_some() => {
                    Err(format!("none of its code is the project's: it is {library}'s"))
                }
                (_, launcher) => launcher,
            });
        };
        if let Some(name) = found.enclosing_macro() {
            return Ok(Err(format!("its lambda stands in the arguments of the macro {name}")));
        }
        let (instances, others): (Vec<_>, Vec<_>) =
            lined.entries().partition(|other| finder.closure_of(other).is_some_and(|own| own.is_same(found)));
        let mut source = KernelSource::new(found.file.clone(), found.definition.clone(), files, numbered);
        source.lines_of_others =
            others.iter().flat_map(|other| lined.instructions_by_line(other).into_keys()).collect();
        source.helper_header = self.helper_header();
        let instances: Vec<String> = instances.into_iter().map(|own| own.name.clone()).collect();
        let launcher = match (library, launcher, parameter) {
            (None, Ok(source), Some((parameter, type_name))) => {
                Launcher::Own(Box::new(OwnLauncher { source, parameter, type_name }))
            }
            _ if Dispatch::of(kernel).is_some() => {
                Launcher::Kokkos(policy_sites(unit, lined, &source, found, &instances)?)
            }
            (library, ..) => Launcher::Library(library.unwrap_or_default()),
        };
        source.closure =
            Some(Closure { lambda: found.is_lambda.then(|| found.tokens()), instances, launcher });
        Ok(Ok(source))
    }

    /// The folder of a library that the project holds a copy of, given the file with the kernel's definition.
    fn library_folder(&self, unit: &TranslationUnit, file: &Path, kernel: &str) -> Option<PathBuf> {
        self.vendored_folder(unit, file).or_else(|| {
            let library = names::library(kernel)?.to_lowercase();
            let is_named = |folder: &&Path| {
                folder
                    .file_name()
                    .is_some_and(|name| name.to_string_lossy().to_lowercase().contains(&library))
            };
            let folders = self.folders_apart(unit, file);
            folders.iter().copied().rfind(is_named).or(folders.last().copied()).map(PathBuf::from)
        })
    }

    /// A folder around the file that has a licence or a repository of its own, lies where libraries are
    /// kept, or is given to `-isystem`.
    fn vendored_folder(&self, unit: &TranslationUnit, file: &Path) -> Option<PathBuf> {
        let is_mark = |name: String| {
            ["LICEN", "COPYING"].iter().any(|own| name.to_uppercase().starts_with(own)) || name == ".git"
        };
        let is_shelf = |folder: &Path| {
            SHELVES.iter().any(|own| folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case(own)))
        };
        let is_marked = |folder: &&Path| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| is_mark(entry.file_name().to_string_lossy().into()))
        };
        let folders = self.folders_apart(unit, file);
        // The library is the folder on the shelf, or the shelf itself if the file lies right in it.
        let on_shelf =
            folders.iter().rposition(|own| is_shelf(own)).map(|index| folders[index.saturating_sub(1)]);
        let system_folders = unit.compile.system_folders();
        let of_system = folders.iter().copied().rfind(|own| system_folders.iter().any(|other| other == own));
        folders.into_iter().rfind(is_marked).or(on_shelf).or(of_system).map(PathBuf::from)
    }

    /// The folders around a file that do not hold the unit's source file too, from the innermost.
    fn folders_apart<'a>(&self, unit: &TranslationUnit, file: &'a Path) -> Vec<&'a Path> {
        let (source, tree) = (unit.compile.source_path().canonicalize().unwrap_or_default(), self.tree());
        let is_apart =
            |folder: &&Path| folder.starts_with(&tree) && **folder != tree && !source.starts_with(folder);
        file.ancestors().skip(1).take_while(is_apart).collect()
    }
}

/// The calls of Kokkos that launch a closure.
fn policy_sites(
    unit: &TranslationUnit,
    lined: &Module,
    source: &KernelSource,
    closure: &Candidate,
    instances: &[String],
) -> Result<Found<Vec<PolicySite>>> {
    let candidates: Vec<PolicySite> = source.files.iter().flat_map(PolicySite::candidates).collect();
    let holds_lambda =
        |site: &&PolicySite| site.file.path == closure.file.path && site.body == closure.tokens();
    if let Some(site) = candidates.iter().find(holds_lambda) {
        return Ok(Ok(vec![PolicySite { launches: instances.to_vec(), ..site.clone() }]));
    }
    // Only the compiler knows the type of a variable, so each call is made to mark its kernel.
    let marked = match unit.ptx(&write::closure::marking(source, &candidates, FIRST_MARK)?, lined)? {
        Ok(marked) => marked,
        Err(complaint) => {
            return Ok(Err(format!("the call that launches it could not be found: {complaint}")));
        }
    };
    let own: Vec<String> = instances.iter().map(|symbol| names::without_settings(symbol)).collect();
    let mut sites = Vec::new();
    for (mut site, mark) in candidates.into_iter().zip(FIRST_MARK..) {
        let launched = marked.entries().filter(|entry| entry.bounds.max_threads == Some(mark));
        let launched: Vec<String> = launched.map(|entry| names::without_settings(&entry.name)).collect();
        site.launches = instances
            .iter()
            .zip(&own)
            .filter(|(_, name)| launched.contains(name))
            .map(|(symbol, _)| symbol.clone())
            .collect();
        if site.launches.is_empty() {
            continue;
        }
        // A launcher in a header serves other translation units too.
        if launched.iter().any(|name| !own.contains(name)) || site.is_in_generic_function() {
            site.carrier = site.find_carrier();
            if site.carrier.is_none() {
                return Ok(Err(format!("the call at {} launches other kernels too", site.place())));
            }
        }
        sites.push(site);
    }
    Ok(if sites.is_empty() { Err(sites::NO_CALL.into()) } else { Ok(sites) })
}
