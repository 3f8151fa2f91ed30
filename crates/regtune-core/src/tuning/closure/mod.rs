//! Kernels that only run a closure: a lambda or a functor. The closure is what is tuned, not its launcher.

pub mod find;
pub mod kokkos;
pub mod own;
pub mod sites;

use super::rules::templates;
use super::{Kernel, KernelSource};
use crate::code::source::{EditSet, Kind, Mention, SourceFile};
use own::OwnLauncher;
use sites::PolicySite;
use std::ops::Range;

/// It belongs to a [`KernelSource`], whose definition is the lambda, or the functor's `operator()`.
pub struct Closure {
    /// The whole expression. None for a functor.
    pub lambda: Option<Range<usize>>,
    /// The symbols of the kernels in its translation unit that run it.
    pub instances: Vec<String>,
    pub launcher: Launcher,
}

pub enum Launcher {
    /// The calls that launch it, or why none can be edited.
    Kokkos(Result<Vec<PolicySite>, String>),
    Own(Box<OwnLauncher>),
    /// With its name. Only the closure's body can be edited.
    Library(String),
}

impl Closure {
    /// The string that its author passes to `Kokkos::parallel_for`.
    pub fn label(&self, symbol: &str) -> Option<&str> {
        let Launcher::Kokkos(Ok(sites)) = &self.launcher else { return None };
        sites
            .iter()
            .filter(|site| site.carrier.is_none() && site.launches_any(&[symbol]))
            .find_map(|site| site.label.as_deref())
            .filter(|own| !own.is_empty())
    }
}

/// Why a setting of the launcher cannot be had. It completes "It would gain, but ...".
pub fn needs_library_edited(library: &str) -> String {
    match library {
        "RAJA" => {
            "you must put that in its policy yourself, as in RAJA::cuda_exec_explicit<THREADS, BLOCKS>".into()
        }
        _ => format!("only an edit to {library} itself could give it that"),
    }
}

/// Why a kernel that runs a closure cannot be given new launch bounds.
pub fn bounds_obstacle(kernel: &Kernel) -> Option<String> {
    let is_kokkos = kokkos::Dispatch::of(&kernel.entry().name).is_some();
    let has_authors_bounds = match kernel.source {
        Ok(_) => kernel.declared_threads().is_some(),
        Err(_) => kernel.entry().bounds.max_threads.is_some(),
    };
    if is_kokkos && has_authors_bounds {
        return Some("its author's Kokkos::LaunchBounds would be lost".into());
    }
    let Some(closure) = kernel.closure() else {
        return kernel.library().filter(|_| !is_kokkos).map(needs_library_edited);
    };
    match &closure.launcher {
        // Such as a scan, whose policy no helper copies.
        Launcher::Library(library) if library == "Kokkos" => {
            Some("you must put that in its policy yourself, as Kokkos::LaunchBounds<THREADS, BLOCKS>".into())
        }
        Launcher::Library(library) => Some(needs_library_edited(library)),
        // Bounds rename a kernel, so the patched build shows whether they reach another translation unit.
        _ if kernel.launched_alike().any(|own| !kernel.measured.contains(&own.entry.name.as_str())) => {
            Some(templates::UNMEASURED.into())
        }
        // Kokkos refuses a launch whose scratch memory leaves no room for the blocks that the bounds ask for.
        Launcher::Kokkos(Ok(sites)) if may_have_scratch(kernel, sites) => {
            Some("its shared memory may grow with the input, and then it could no longer be launched".into())
        }
        Launcher::Kokkos(sites) => sites.as_ref().err().cloned(),
        Launcher::Own(launcher) => launcher.bounds_obstacle(kernel),
    }
}

fn may_have_scratch(kernel: &Kernel, sites: &[PolicySite]) -> bool {
    let is_team =
        kokkos::Dispatch::of(&kernel.entry().name).is_some_and(|own| own.policy == kokkos::PolicyKind::Teams);
    let asks = |site: &PolicySite| site.file.has_word("set_scratch_size");
    let uses = |ending: &&str| kernel.rules.switches.has_word_ending(ending);
    let reduces_array = kernel.source.is_ok_and(|own| own.file.has_word("value_count"));
    reduces_array || is_team && (sites.iter().any(asks) || ["_scratch", "_shmem"].iter().any(uses))
}

/// One call of a helper that an earlier patch put around a closure or a policy: `regtune::tiled<32, 8>(policy)`.
pub struct Wrapper<'a> {
    pub name: &'a str,
    pub template_arguments: Range<usize>,
    pub argument: Range<usize>,
}

impl<'a> Wrapper<'a> {
    /// If the tokens are one such call.
    pub fn at(file: &'a SourceFile, tokens: &Range<usize>) -> Option<Self> {
        let opening = file.partner(tokens.end - 1).filter(|_| file.word(tokens.end - 1) == ")")?;
        let name = file.name_before(opening).filter(|&name| name == tokens.start + 2)?;
        (file.word(tokens.start) == "regtune").then(|| Self {
            name: file.word(name),
            template_arguments: name + 2..opening - 1,
            argument: opening + 1..tokens.end - 1,
        })
    }

    /// All of them, from the outermost.
    pub fn nest(file: &'a SourceFile, tokens: &Range<usize>) -> Vec<Self> {
        std::iter::successors(Self::at(file, tokens), |outer| Self::at(file, &outer.argument)).collect()
    }
}

impl KernelSource {
    /// The lambda with the helpers that an earlier patch put around it.
    pub fn wrapped_lambda(&self) -> Option<Range<usize>> {
        let (file, mut tokens) = (&self.file, self.closure.as_ref()?.lambda.clone()?);
        while let Some(name) =
            file.name_before(tokens.start - 1).filter(|_| file.word_before(tokens.start) == "(")
        {
            let outer = name.saturating_sub(2)..tokens.end + 1;
            if Wrapper::at(file, &outer).is_none() {
                break;
            }
            tokens = outer;
        }
        Some(tokens)
    }

    /// Whether an earlier patch has given the closure its launch bounds.
    pub(super) fn has_tuned_bounds(&self) -> bool {
        let has = |file: &SourceFile, tokens: &Range<usize>, helper: &str| {
            Wrapper::nest(file, tokens).iter().any(|own| own.name == helper)
        };
        let is_carried = match self.wrapped_lambda() {
            Some(lambda) => has(&self.file, &lambda, "with_bounds"),
            None => {
                let class = self.file.bracket_around(self.definition.head.start).unwrap_or(0);
                self.file.words(class..self.definition.name).any(|word| word == "regtune_bounds")
            }
        };
        let launcher = self.closure.as_ref().map(|closure| &closure.launcher);
        let Some(Launcher::Kokkos(Ok(sites))) = launcher else { return is_carried };
        is_carried || sites.iter().all(|site| has(&site.file, &site.policy, "bounded"))
    }

    /// A lambda holds its copies in the order in which its body first names them. So an edit that names
    /// one sooner would misread the recorded lambda. A dead copy of the old body, put first, prevents that.
    pub fn keeping_order_of_captures(&self) -> EditSet {
        if self.closure.as_ref().is_none_or(|closure| closure.lambda.is_none()) {
            return EditSet::default();
        }
        let body = self.definition.body.clone();
        let copy = self.file.text(body.clone()).replace('\r', "");
        self.file.suffix(body.start - 1, format!(" if (false) {{\n{copy}\n}}"))
    }

    /// Where the variable is declared that a lambda has copied from its function, if the name at `token` is one.
    pub fn captured(&self, token: usize) -> Option<usize> {
        let (file, lambda) = (&self.file, self.closure.as_ref()?.lambda.as_ref()?);
        let holder =
            file.definition_around(lambda.start).filter(|_| file.tokens[token].kind == Kind::Word)?;
        let is_declaration = |&at: &usize| {
            file.word(at) == file.word(token)
                && match at < holder.body.start {
                    true => matches!(file.word(at + 1), "," | ")" | "="),
                    false => file.mention(at) == Mention::Declared,
                }
        };
        let declarations = Vec::from_iter((holder.parameter_list.start..lambda.end).filter(is_declaration));
        let is_mutable = file
            .words(self.definition.parameter_list.end..self.definition.body.start)
            .any(|own| own == "mutable");
        match declarations[..] {
            [only]
                if only < lambda.start && !is_mutable && !file.head_has(only, &["constexpr", "static"]) =>
            {
                Some(only)
            }
            _ => None,
        }
    }

    /// The last word of such a variable's type.
    pub fn captured_type(&self, token: usize) -> Option<&str> {
        let declaration = self.captured(token)?;
        Some(self.file.word(self.file.type_of(declaration).unwrap_or(declaration - 1)))
    }
}
