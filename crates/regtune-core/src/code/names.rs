//! Kernel names for people: demangled, shortened, and grouped by template.

use super::callables::{self, Callable};
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex::Regex;
use std::fmt;
use std::sync::LazyLock;

/// A few hundred mangled bytes can expand to gigabytes, so longer results stay mangled.
const MAX_DEMANGLED_BYTES: usize = 64 * 1024;
/// Deep enough for CUB and Thrust, and shallow enough for a thread's stack.
const MAX_DEPTH: u32 = 128;
/// Template arguments are abbreviated when a name is longer than this.
const SHORT_CHARACTERS: usize = 60;
const MOST_CALLABLES: usize = 2;

/// As nvcc and Clang write it.
static LAMBDA_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)#\d+\}|\$_\d+").expect("the pattern is valid"));

/// nvcc names the scope of a file's private things after its path.
static FILE_SCOPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"_INTERNAL_?\w+::").expect("the pattern is valid"));

/// The C++ declaration, or `name` itself if it is not mangled.
pub fn demangle(name: &str) -> String {
    demangled(name, DemangleOptions::new()).unwrap_or_else(|| name.to_owned())
}

/// What reports call a kernel. One that runs a lambda or a functor is named after that: `step lambda(int) 2 via for_each`.
pub fn short(name: &str) -> String {
    let full = untagged(name);
    after_callables(&full).unwrap_or_else(|| abbreviate(full))
}

/// The same for all instances of a template, but for those that run different lambdas or functors.
pub fn group(name: &str) -> String {
    let full = untagged(name);
    without_nesting(&after_callables(&full).unwrap_or(full), 0, "")
}

/// `Kokkos`, for a kernel of that namespace which runs a lambda or a functor from outside it.
pub fn launching_library(name: &str) -> Option<String> {
    callables::library_of(&untagged(name)).map(String::from)
}

/// A word that the kernel's source has: the name of its lambda's function, of its functor, or its own.
pub fn authors_word(symbol: &str) -> String {
    let full = untagged(symbol);
    let name = match callables::of(&full).into_iter().next() {
        Some(Callable::Lambda { holder, .. }) => holder,
        Some(Callable::Class(name)) => name.into(),
        None => return unqualified(symbol),
    };
    without_nesting(&name, 0, "").rsplit("::").next().unwrap_or_default().into()
}

pub fn run_same_closure(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(untagged);
    let callables = callables::of(&first);
    !callables.is_empty() && callables == callables::of(&second)
}

/// The launcher library that a kernel belongs to, by its namespace.
pub fn library(name: &str) -> Option<&'static str> {
    const LIBRARIES: [(&str, &str); 5] =
        [("Kokkos", "Kokkos"), ("RAJA", "RAJA"), ("amrex", "AMReX"), ("thrust", "Thrust"), ("cub", "CUB")];
    let name = qualified(name);
    let (namespace, _) = name.split_once("::")?;
    LIBRARIES.iter().find(|(own, _)| *own == namespace).map(|(_, library)| *library)
}

/// A name that a kernel keeps when its lambda or its Kokkos policy is given settings.
pub fn without_settings(symbol: &str) -> String {
    static SETTINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let of_lambda = r"regtune::Tuned<|, regtune::Bounds<[^<>]*>, regtune::Block<[^<>]*>>";
        let of_policy = r"(?:, )?Kokkos::LaunchBounds<[^<>]*>|, [0-9]+u?, [0-9]+u?(>)$";
        [of_lambda, of_policy].map(|own| Regex::new(own).expect("the pattern is valid"))
    });
    let name = FILE_SCOPE.replace_all(&qualified(symbol), "").into_owned();
    let name = SETTINGS[0].replace_all(&name, "");
    if !name.starts_with("Kokkos::") {
        return name.into();
    }
    SETTINGS[1].replace_all(&name, "$1").replace("<, ", "<")
}

pub fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn after_callables(full: &str) -> Option<String> {
    let callables = callables::of(full);
    let has_lambda = callables.iter().any(|own| matches!(own, Callable::Lambda { .. }));
    if callables.is_empty() || !has_lambda && fits(full) {
        return None;
    }
    let written = Vec::from_iter(callables.iter().take(MOST_CALLABLES).map(describe));
    // The scopes between a library and its launcher tell nothing.
    let launcher = without_nesting(full, 0, "");
    let launcher = match launcher.split_once("::").zip(launcher.rsplit_once("::")) {
        // Its one launcher has a long name that no user writes.
        Some((("Kokkos", _), _)) => "Kokkos".into(),
        Some(((library, _), (_, function))) => format!("{library}::{function}"),
        None => launcher,
    };
    Some(format!("{} via {launcher}", written.join(", ")))
}

fn describe(callable: &Callable) -> String {
    let is_brief = |text: &str| text.chars().count() <= SHORT_CHARACTERS / 2;
    let brief = |name: &str| {
        let name = FILE_SCOPE.replace_all(name, "");
        if is_brief(&name) { name.into() } else { without_nesting(&name, 0, "<…>") }
    };
    match callable {
        Callable::Class(name) => brief(name),
        Callable::Lambda { holder, parameters, numbers } => {
            let parameters = if is_brief(parameters) { parameters } else { "(…)" };
            format!("{} lambda{parameters} {}", brief(holder), numbers.join(".")).trim_start().into()
        }
    }
}

/// The kernel's own name, without return type and parameters. Patterns may be written for it too.
pub fn abbreviated(name: &str) -> String {
    abbreviate(untagged(name))
}

fn untagged(name: &str) -> String {
    // Numba puts a hundred characters of compiler flags into such a tag.
    static ABI_TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\[abi:\w+\]").expect("the pattern is valid"));
    ABI_TAG.replace_all(&qualified(name), "").into_owned()
}

fn fits(text: &str) -> bool {
    text.chars().count() <= SHORT_CHARACTERS
}

/// Shortens long template arguments.
fn abbreviate(full: String) -> String {
    static QUALIFIERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?:[A-Za-z_]\w*::)+").expect("the pattern is valid"));
    let Some((function, arguments)) = full.find('<').filter(|_| !fits(&full)).map(|at| full.split_at(at))
    else {
        return full;
    };
    let arguments = QUALIFIERS.replace_all(arguments, "");
    if fits(&format!("{function}{arguments}")) {
        return format!("{function}{arguments}");
    }
    let arguments = without_nesting(&arguments, 1, "<…>");
    let room = SHORT_CHARACTERS.saturating_sub(function.chars().count()).max(SHORT_CHARACTERS / 2);
    match arguments.char_indices().nth(room) {
        None => format!("{function}{arguments}"),
        Some((end, _)) => match whole_arguments(&arguments[..end]) {
            Some(kept) => format!("{function}{kept}, …>"),
            None => format!("{function}<…>"),
        },
    }
}

/// What comes before the last comma that is outside any parentheses.
fn whole_arguments(list: &str) -> Option<&str> {
    let mut depth = 0;
    let commas = list.char_indices().filter(|&(_, c)| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    commas.last().map(|(end, _)| &list[..end])
}

/// The qualified name alone, which is the same for every instance of a template.
pub fn family(name: &str) -> String {
    without_nesting(&qualified(name), 0, "")
}

/// The declaration, less the scope that nvcc names after the folder of the build. It pairs the kernels of
/// two builds by one toolkit. The keys of shards' results are made from it, so its result must not change.
pub fn stable_across_folders(symbol: &str) -> String {
    FILE_SCOPE.replace_all(&demangle(symbol), "").into_owned()
}

/// Leaves out more than [`stable_across_folders`]: also the versions of libraries, and what demanglers spell
/// differently. `name` may have been demangled already. Baselines store it, so its result must not change.
pub fn stable_across_toolkits(name: &str) -> String {
    // nvcc names the scopes of a file's private things after a hash of its path, and at times its process id.
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let scopes = r"\(anonymous namespace\)::|<unnamed>::|\b(?:_INTERNAL|_GLOBAL__N)_\w+::";
        // Versions, as in `cub::CUB_200802_SM_900::` and `cuda::std::__4::`.
        let libraries = r"\b(?:_V|CUB|THRUST)_[0-9]{6}_\w+::|\b__[0-9]+::";
        let still_mangled = r"\d*(?:_INTERNAL|_GLOBAL__N_)_[0-9a-f]{8}_|_cu_[0-9a-f]{8}(?:_\d+)?";
        Regex::new(&format!("(?-u){scopes}|{libraries}|{still_mangled}")).expect("the pattern is valid")
    });
    let text = demangle(without_static_prefix(name));
    let text = NOISE.replace_all(text.strip_prefix("void ").unwrap_or(&text), "");
    text.replace(" >", ">").replace(char::is_control, "\u{fffd}")
}

/// A kernel that a compiler made from a directive of OpenACC or OpenMP.
#[derive(Debug, PartialEq)]
pub struct Offloaded {
    pub compiler: Offloader,
    /// Its name without the numbers that an edit above it changes.
    pub stem: String,
    /// The directive's line. GCC counts the directives of a function instead.
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Offloader {
    /// nvc, nvc++ and nvfortran.
    Nvidia,
    Clang,
    Gcc,
    Cray,
}

impl Offloader {
    /// Such a kernel has no head to put `__launch_bounds__` on.
    pub fn settings(self) -> String {
        let (compiler, registers) = match self {
            Self::Nvidia => ("NVIDIA's HPC compilers", "-gpu=maxregcount:N caps a file's registers"),
            Self::Clang => ("Clang", "-Xcuda-ptxas -maxrregcount=N caps a file's registers"),
            Self::Cray => ("Cray's compiler", "-Wx,--maxrregcount=N caps a file's registers"),
            Self::Gcc => ("GCC", "the driver chooses its registers"),
        };
        let clauses = "the clause vector_length of OpenACC or thread_limit of OpenMP sets its block";
        format!("it was made from a directive by {compiler}, {registers}, and {clauses}")
    }
}

pub fn offloaded(name: &str) -> Option<Offloaded> {
    // The groups are the function, the position, and what tells the kernels of one directive apart.
    static FORMS: LazyLock<[(Offloader, Regex); 5]> = LazyLock::new(|| {
        let forms = [
            (Offloader::Nvidia, r"nvkernel_(\w+)_F\d+L(\d+)(?:_\d+)?(\w*)"),
            (Offloader::Nvidia, r"(\w+)_(\d+)_gpu(_+red|_\d+|)"),
            (Offloader::Clang, r"__omp_offloading_[0-9a-f]+_[0-9a-f]+_(\w+)_l(\d+)(_\d+|_debug__|)"),
            (Offloader::Gcc, r"(\w+)\$_omp_fn\$(\d+)()"),
            (Offloader::Cray, r"([\w$]+)\$ck_L(\d+)_\d+(\w*)"),
        ];
        forms.map(|(compiler, form)| {
            (compiler, Regex::new(&format!("(?-u)^{form}$")).expect("the pattern is valid"))
        })
    });
    FORMS.iter().filter(|_| !name.contains('(')).find_map(|(compiler, form)| {
        let parts = form.captures(name)?;
        let stem = format!("{}@{}", qualified(&parts[1]), &parts[3]);
        Some(Offloaded { compiler: *compiler, stem, position: parts[2].parse().ok()? })
    })
}

/// A [`stable_across_toolkits`] name less what an edit nearby changes too: parameter lists, the numbers of
/// lambdas, and the lines of directives.
pub fn lineage(stable: &str) -> String {
    if let Some(Offloaded { stem, .. }) = offloaded(stable) {
        return stem;
    }
    let mut depth = 0_usize;
    let outside_parentheses = |&c: &char| {
        depth += usize::from(c == '(');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == ')'));
        is_outside
    };
    LAMBDA_NUMBER.replace_all(stable, "").chars().filter(outside_parentheses).collect()
}

pub fn has_lambda(stable: &str) -> bool {
    LAMBDA_NUMBER.is_match(stable)
}

/// The name with its scopes and template arguments. `name` may have been demangled already.
pub(crate) fn qualified(name: &str) -> String {
    // CUB and Thrust put their version and the build's architectures into an inline namespace.
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)\(anonymous namespace\)::|\b(?:_V|CUB|THRUST)_[0-9]{6}_\w+::";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let options = DemangleOptions::new().no_params().no_return_type();
    let text = demangled(name, options).unwrap_or_else(|| without_signature(name).to_owned());
    NOISE.replace_all(&text, "").replace(" >", ">")
}

fn demangled(name: &str, options: DemangleOptions) -> Option<String> {
    // Anything else would be read as a type: "f" as "float".
    let mangled = Some(without_static_prefix(name)).filter(|name| name.starts_with("_Z"))?;
    let symbol =
        Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(MAX_DEPTH)).ok()?;
    let mut text = Bounded(String::new());
    let options = options.hide_expression_literal_types().recursion_limit(MAX_DEPTH);
    symbol.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// Relocatable code names a static kernel `__nv_static_N_`, then N characters of module id, `_` and the name.
fn without_static_prefix(name: &str) -> &str {
    let strip = || {
        let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
    };
    strip().unwrap_or(name)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// From `void f<1>(int)` to `f<1>`. A kernel can only return void.
fn without_signature(declaration: &str) -> &str {
    let declaration = declaration.strip_prefix("void ").unwrap_or(declaration);
    if !declaration.ends_with(')') {
        return declaration;
    }
    let mut depth = 0;
    let parameters = declaration.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    &declaration[..parameters.filter(|&start| start > 0).unwrap_or(declaration.len())]
}

/// Replaces every `<...>` that lies inside `kept` others.
fn without_nesting(text: &str, kept: usize, replacement: &str) -> String {
    let mut result = String::new();
    let mut depth = 0;
    for c in text.chars() {
        if c == '<' {
            depth += 1;
            if depth == kept + 1 {
                result.push_str(replacement);
            }
        }
        if depth <= kept {
            result.push(c);
        }
        if c == '>' {
            depth = depth.saturating_sub(1);
        }
    }
    result
}

/// The name as it stands in the function's definition: no scope, template arguments or parameters.
pub fn unqualified(symbol: &str) -> String {
    family(symbol).rsplit("::").next().unwrap_or_default().into()
}

/// Those of a template's instance, as C++ spells them. None for any other kernel.
pub fn template_arguments(symbol: &str) -> Option<Vec<String>> {
    let symbol = Symbol::new_with_options(
        without_static_prefix(symbol),
        &ParseOptions::default().recursion_limit(MAX_DEPTH),
    );
    let mut text = Bounded(String::new());
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(MAX_DEPTH);
    symbol.ok()?.structured_demangle(&mut text, &options).ok()?;
    let name = text.0.replace("(anonymous namespace)::", "");
    let list = name.split_once('<')?.1.strip_suffix('>')?;
    let mut depth = 0;
    let separates = |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    Some(list.split(separates).map(|argument| argument.trim().into()).collect())
}
