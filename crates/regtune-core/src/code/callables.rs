//! Finds the lambda or the functor that a generic kernel runs, among the template arguments in its name.

/// Libraries whose types wrap a user's in any kernel. A kernel's own outermost namespace does so too.
const FOUNDATIONS: [&str; 6] = ["std", "cuda", "thrust", "cub", "camp", "__gnu_cxx"];

/// A kernel in one of these namespaces is not for its users to name.
const INTERNAL: [&str; 5] = ["detail", "details", "impl", "Impl", "internal"];

/// They start the names of types that nobody wrote.
const BUILTINS: &str = "void bool true false char uchar short ushort int uint long ulong longlong ulonglong signed \
    unsigned float double dim decltype";

/// Deeper arguments are not read.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Callable<'a> {
    /// With the function that holds it, whose lambdas with equal parameters are numbered. One within
    /// another has the numbers of both.
    Lambda {
        holder: String,
        /// In their parentheses. Clang's names have none.
        parameters: &'a str,
        numbers: Vec<&'a str>,
    },
    Class(&'a str),
}

#[derive(Default)]
struct Found<'a> {
    lambdas: Vec<Callable<'a>>,
    classes: Vec<Callable<'a>>,
    /// Those in the kernel's own namespace.
    own_lambdas: Vec<Callable<'a>>,
    /// That namespace, if the kernel is seen to be a library's launcher.
    library: Option<&'a str>,
}

/// `kernel` is a demangled name without its parameters. Empty unless it is seen to launch another's code.
pub fn of(kernel: &str) -> Vec<Callable<'_>> {
    let found = Found::in_kernel(kernel);
    if !found.lambdas.is_empty() {
        found.lambdas
    } else if found.library.is_some() && !found.classes.is_empty() {
        found.classes
    } else {
        found.own_lambdas
    }
}

/// The kernel's outermost namespace, if it is that of a library which runs code from outside itself.
pub fn library_of(kernel: &str) -> Option<&str> {
    let found = Found::in_kernel(kernel);
    found.library.filter(|_| !found.lambdas.is_empty() || !found.classes.is_empty())
}

impl<'a> Found<'a> {
    fn in_kernel(kernel: &'a str) -> Self {
        let scopes = split(kernel, "::");
        let namespace = Some(bare(scopes[0])).filter(|_| scopes.len() > 1);
        let mut found = Self::default();
        found.read_arguments(&scopes, namespace, 0);
        let is_launcher = !found.own_lambdas.is_empty()
            || namespace.is_some_and(|own| FOUNDATIONS.contains(&own))
            || scopes.iter().any(|own| INTERNAL.contains(own));
        Self { library: namespace.filter(|_| is_launcher), ..found }
    }

    fn read_arguments(&mut self, scopes: &[&'a str], library: Option<&str>, depth: usize) {
        for list in scopes.iter().filter_map(|own| template_list(own)).filter(|_| depth < MAX_DEPTH) {
            for argument in split(list, ",") {
                self.read_type(argument.trim(), library, depth + 1);
            }
        }
    }

    fn read_type(&mut self, text: &'a str, library: Option<&str>, depth: usize) {
        let name = without_decoration(text);
        let scopes = split(name, "::");
        let root = bare(scopes[0]);
        let is_foundation = scopes.len() > 1 && FOUNDATIONS.contains(&root);
        let is_own = scopes.len() > 1 && library == Some(root);
        let add = |all: &mut Vec<Callable<'a>>, new| {
            if !all.contains(&new) {
                all.push(new);
            }
        };
        match lambda(&scopes) {
            Some(_) if is_foundation => self.read_arguments(&scopes, library, depth),
            // A launcher may wrap the lambda that it is given in one of its own.
            Some(new) if is_own => {
                let known = self.own_lambdas.len();
                self.read_arguments(&scopes, library, depth);
                if self.own_lambdas.len() == known {
                    add(&mut self.own_lambdas, new);
                }
            }
            Some(new) => add(&mut self.lambdas, new),
            None => {
                let classes = self.classes.len();
                self.read_arguments(&scopes, library, depth);
                if !is_foundation && !is_own && is_written_by_user(root) {
                    // Its name has those of its arguments.
                    self.classes.truncate(classes);
                    add(&mut self.classes, Callable::Class(name));
                }
            }
        }
    }
}

/// From `grid::step(int) const::{lambda(int)#2}`, or Clang's `step()::$_0`.
fn lambda<'a>(scopes: &[&'a str]) -> Option<Callable<'a>> {
    let number = |scope: &'a str| match scope.strip_prefix("{lambda") {
        Some(rest) => rest.rsplit_once('#')?.1.strip_suffix('}'),
        None => scope.strip_prefix("$_"),
    };
    let last = scopes.last().filter(|own| number(own).is_some())?;
    let parameters =
        last.strip_prefix("{lambda").and_then(|rest| rest.rsplit_once('#')).map_or("", |(list, _)| list);
    let first = scopes.iter().position(|own| number(own).is_some())?;
    let holder = Vec::from_iter(scopes[..first].iter().map(|own| without_parameters(own))).join("::");
    Some(Callable::Lambda {
        holder,
        parameters,
        numbers: scopes.iter().filter_map(|own| number(own)).collect(),
    })
}

fn is_written_by_user(name: &str) -> bool {
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    name.starts_with(char::is_alphabetic) && !BUILTINS.split_ascii_whitespace().any(|own| own == scalar)
}

/// Without qualifiers and stars, and without the return type that a function template has before its name.
fn without_decoration(text: &str) -> &str {
    let text = text.trim_end_matches(['*', '&']);
    let text = text.strip_suffix(" const").unwrap_or(text);
    let is_qualifier = |word: &str| word.starts_with("const::") || word.starts_with("&::");
    let (mut start, mut position) = (0, 0);
    for word in split(text, " ") {
        if !is_qualifier(word) {
            start = position;
        }
        position += word.len() + 1;
    }
    &text[start..]
}

fn without_parameters(scope: &str) -> &str {
    let name = if scope.starts_with("operator()") { "operator()".len() } else { 0 };
    let opening = outside_brackets(scope).find(|&at| at >= name && scope[at..].starts_with('('));
    &scope[..opening.unwrap_or(scope.len())]
}

/// The name alone, of `name<...>(...)`.
fn bare(scope: &str) -> &str {
    scope.split(['<', '(']).next().unwrap_or(scope)
}

fn template_list(scope: &str) -> Option<&str> {
    without_parameters(scope).strip_prefix(bare(scope))?.strip_prefix('<')?.strip_suffix('>')
}

/// `a::b<c, d<e>>` is `a::b` with `c` and `d<e>`. Any other type is itself with none.
pub fn template_parts(text: &str) -> (&str, Vec<&str>) {
    let opening = outside_brackets(text).last().filter(|&at| text[at..].starts_with('<'));
    match opening.zip(text.strip_suffix('>')) {
        Some((at, inner)) => (&text[..at], split(&inner[at + 1..], ",").into_iter().map(str::trim).collect()),
        None => (text, Vec::new()),
    }
}

/// The positions that lie within no brackets. An opening bracket's own is among them.
fn outside_brackets(text: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    text.char_indices().filter_map(move |(at, c)| {
        let is_outside = depth == 0;
        match c {
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outside.then_some(at)
    })
}

/// Never empty.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in outside_brackets(text) {
        if at >= start && text[at..].starts_with(separator) {
            parts.push(&text[start..at]);
            start = at + separator.len();
        }
    }
    parts.push(&text[start..]);
    parts
}
