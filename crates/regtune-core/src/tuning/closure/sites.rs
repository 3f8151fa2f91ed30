//! The calls of `Kokkos::parallel_for` and `parallel_reduce`, and what their source shows of a policy.

use super::Wrapper;
use super::kokkos::PolicyKind;
use crate::code::source::{Kind, Mention, SourceFile};
use std::ops::Range;
use std::sync::Arc;

const DISPATCHERS: [&str; 2] = ["parallel_for", "parallel_reduce"];

pub const NO_CALL: &str = "no plain call of Kokkos in the project's own files launches it";

/// A default tile has at most this many threads, in any version.
const LARGEST_DEFAULT_TILE: u32 = 512;

/// An argument that may be a policy, or a count that stands for one.
#[derive(Clone)]
pub struct PolicySite {
    pub file: Arc<SourceFile>,
    pub policy: Range<usize>,
    /// The argument after it.
    pub body: Range<usize>,
    pub label: Option<String>,
    /// Where the call launches other closures too: an expression whose type is the closure's.
    pub carrier: Option<Range<usize>>,
    /// The instances of the closure that it launches, by their symbols.
    pub launches: Vec<String>,
}

/// How the block follows from a policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockSource {
    /// Kokkos chooses it.
    Automatic,
    /// The source has its numbers, which give at most this many threads.
    Constant(u32),
    /// The source works it out, so another run may have any.
    Variable,
    /// The policy is made elsewhere.
    Unseen,
}

impl PolicySite {
    /// The first two arguments of each call that the host makes: only their types tell which is the label.
    pub fn candidates(file: &Arc<SourceFile>) -> Vec<Self> {
        let mut sites = Vec::new();
        for name in (0..file.tokens.len())
            .filter(|&at| DISPATCHERS.contains(&file.word(at)) && file.word(at + 1) == "(")
        {
            let Some(closing) = file.partner(name + 1).filter(|_| is_kokkos_call(file, name)) else {
                continue;
            };
            let arguments = split_arguments(file, name + 2..closing);
            if arguments.first().is_none_or(|first| is_nested_range(file, first)) {
                continue;
            }
            let is_text = |own: &Range<usize>| own.len() == 1 && file.tokens[own.start].kind == Kind::Text;
            let label = Some(&arguments[0])
                .filter(|own| is_text(own))
                .map(|own| file.word(own.start).trim_matches('"'));
            for pair in arguments.windows(2).take(2) {
                let is_plain =
                    pair[0].clone().all(|at| file.tokens[at].kind != Kind::Directive && file.word(at) != ";");
                if is_plain && !pair[0].is_empty() && !pair[1].is_empty() && !is_text(&pair[0]) {
                    let (policy, body) = (pair[0].clone(), pair[1].clone());
                    sites.push(Self {
                        file: file.clone(),
                        policy,
                        body,
                        label: label.map(readable),
                        carrier: None,
                        launches: Vec::new(),
                    });
                }
            }
        }
        sites
    }

    pub fn launches_any(&self, symbols: &[&str]) -> bool {
        self.launches.iter().any(|own| symbols.contains(&own.as_str()))
    }

    pub fn place(&self) -> String {
        self.file.place(self.policy.start)
    }

    /// Whether the body is, or calls, a parameter of a function template.
    pub fn is_in_generic_function(&self) -> bool {
        let file = &self.file;
        let Some((function, carrier)) = file.definition_around(self.body.start).zip(self.find_carrier())
        else {
            return false;
        };
        let types = file.template_parameters(function).unwrap_or_default();
        let is_generic = |word: &str| word == "auto" || types.iter().any(|own| file.word(own.name) == word);
        let mut parameters = file.parameters(function).into_iter().flatten();
        parameters.any(|own| {
            file.word(own.name) == file.word(carrier.start) && file.words(own.declaration).any(is_generic)
        })
    }

    /// For a call that launches several closures. It is the body, or the parameter that a lambda in its place calls.
    pub fn find_carrier(&self) -> Option<Range<usize>> {
        let file = &self.file;
        if self.body.len() == 1 {
            return Some(self.body.clone());
        }
        let parameters = file.parameters(file.definition_around(self.body.start)?);
        let is_called = |name: &usize| {
            self.body.clone().any(|at| file.word(at) == file.word(*name) && file.word(at + 1) == "(")
        };
        let is_forwarded = |name: &usize| {
            file.words(self.body.clone()).any(|word| word == "forward")
                && file.word(self.body.end - 2) == file.word(*name)
        };
        let names = parameters.into_iter().flatten().map(|own| own.name);
        let [name] = Vec::from_iter(names.filter(|name| is_called(name) || is_forwarded(name)))[..] else {
            return None;
        };
        Some(name..name + 1)
    }

    pub fn block_source(&self, kind: PolicyKind) -> BlockSource {
        let file = &self.file;
        if kind == PolicyKind::Range {
            return BlockSource::Automatic;
        }
        let Some(mut arguments) = self.constructor_arguments() else { return BlockSource::Unseen };
        let is_automatic = |own: &Range<usize>| file.words(own.clone()).any(|word| word == "AUTO");
        let is_list = |own: &Range<usize>| file.word(own.start) == "{";
        let number = |at: usize| file.word(at).parse::<u32>().ok().filter(|&own| own > 0);
        let is_number = |at: usize| number(at).is_some() || matches!(file.word(at), "{" | "," | "}");
        let sizes = match (kind, &arguments[..]) {
            (PolicyKind::Teams, [_, team, ..]) if is_automatic(team) => arguments.split_off(2),
            (PolicyKind::Teams, [_, _, team, ..]) if is_automatic(team) => arguments.split_off(3),
            (PolicyKind::Teams, [_, _, ..]) => arguments.split_off(1),
            (_, [_, _]) => Vec::new(),
            // The first is an execution space.
            (_, [space, lower, _]) if !is_list(space) && is_list(lower) => Vec::new(),
            (_, [.., _, _, tile]) => vec![tile.clone()],
            _ => return BlockSource::Unseen,
        };
        let has_automatic_team = kind == PolicyKind::Teams && arguments.last().is_some_and(is_automatic);
        if !sizes.iter().all(|own| is_automatic(own) || own.clone().all(is_number)) {
            BlockSource::Variable
        } else if sizes.is_empty() || has_automatic_team {
            BlockSource::Automatic
        } else {
            BlockSource::Constant(sizes.into_iter().flatten().filter_map(number).fold(1, u32::saturating_mul))
        }
    }

    /// What launch bounds must leave room for besides the blocks that were seen. None if that is unknown.
    pub fn largest_block(&self, kind: PolicyKind) -> Option<u32> {
        let is_retiled = Wrapper::nest(&self.file, &self.policy).iter().any(|own| own.name == "tiled");
        match (self.block_source(kind), kind) {
            _ if is_retiled => Some(0),
            (BlockSource::Automatic, PolicyKind::Tiles(_)) => Some(LARGEST_DEFAULT_TILE),
            // Elsewhere Kokkos keeps within the bounds.
            (BlockSource::Automatic, _) => Some(0),
            // The block of a reduction is a power of two.
            (BlockSource::Constant(threads), _) => threads.checked_next_power_of_two(),
            (BlockSource::Variable | BlockSource::Unseen, _) => None,
        }
    }

    /// Those of `Policy<...>(...)`, in the call itself or where a variable that keeps its value is declared.
    fn constructor_arguments(&self) -> Option<Vec<Range<usize>>> {
        let file = &self.file;
        let mut tokens =
            Wrapper::nest(file, &self.policy).pop().map_or(self.policy.clone(), |own| own.argument);
        if tokens.len() == 1 {
            let local = file.only_local(tokens.start)?;
            if file
                .mentions_of(&local)
                .any(|(_, own)| matches!(own, Mention::Changed | Mention::Addressed(_)))
            {
                return None;
            }
            if file.word(local.name + 1) != "=" {
                return Some(split_arguments(file, local.initializer));
            }
            let end = file
                .outside_brackets(local.initializer.start..file.tokens.len())
                .find(|&at| file.word(at) == ";")?;
            tokens = local.initializer.start..end;
        }
        let opening = file.partner(tokens.end - 1).filter(|&at| at > tokens.start)?;
        let name = file.word(file.name_before(opening)?);
        let is_alias = |at: usize| {
            file.word(at) == name && file.word_before(at) == "using"
                || file.word(at) == name && file.word(at + 1) == ";" && file.head_has(at, &["typedef"])
        };
        let is_type = name.ends_with("RangePolicy") || name == "TeamPolicy" || (0..opening).any(is_alias);
        is_type.then(|| split_arguments(file, opening + 1..tokens.end - 1))
    }
}

fn is_kokkos_call(file: &SourceFile, name: usize) -> bool {
    let is_in_function = file.definition_around(name).is_some_and(|own| own.body.contains(&name));
    match file.word_before(name) {
        "::" => is_in_function && file.word_before(name - 1) == "Kokkos",
        before => is_in_function && matches!(before, ";" | "{" | "}" | ")" | "else"),
    }
}

/// Such as `TeamThreadRange(team, n)`, which runs inside a kernel.
fn is_nested_range(file: &SourceFile, tokens: &Range<usize>) -> bool {
    file.words(tokens.clone())
        .any(|word| (word.starts_with("Team") || word.starts_with("Thread")) && word.ends_with("Range"))
}

/// The commas of `Policy<A, B>(...)` part no arguments.
fn split_arguments(file: &SourceFile, tokens: Range<usize>) -> Vec<Range<usize>> {
    let parts = file.split_at_commas(tokens.clone(), true);
    let count =
        |angle: &str| file.outside_brackets(tokens.clone()).filter(|&at| file.word(at) == angle).count();
    if count("<") == count(">") { parts } else { file.split_at_commas(tokens, false) }
}

/// The source is held as one character for each byte.
fn readable(label: &str) -> String {
    let bytes = Vec::from_iter(label.chars().map(|c| c as u8));
    String::from_utf8_lossy(&bytes).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_shows_who_chooses_a_block() {
        use BlockSource::*;
        let (tiles, teams) = (PolicyKind::Tiles(2), PolicyKind::Teams);
        let declared = "Kokkos::MDRangePolicy<Kokkos::Rank<2>> p({a + 1, b}, {n, n});";
        for (before, policy, kind, expected) in [
            (declared, "p", tiles, Automatic),
            (declared, "regtune::bounded<90, 512, 1>(p)", tiles, Automatic),
            ("Cells p({0, 0}, {n, n}); p = other();", "p", tiles, Unseen),
            ("auto p = MDRangePolicy<Space, Rank<2>>(space, {0, 0}, {n, n});", "p", tiles, Automatic),
            ("", "Kokkos::MDRangePolicy<Rank<2>, Tag>({0, 0}, {n, n}, {16, 4})", tiles, Constant(64)),
            ("", "MDRangePolicy<Rank<2>>(lower, upper, tile)", tiles, Variable),
            ("using Cells = MDRangePolicy<Rank<2>>;", "Cells({0, 0}, {n, n}, {t, 4})", tiles, Variable),
            ("", "make_policy(n, m)", tiles, Unseen),
            ("", "given", tiles, Unseen),
            ("", "TeamPolicy<>(n, Kokkos::AUTO, 8)", teams, Automatic),
            ("", "TeamPolicy<>(space, n, Kokkos::AUTO())", teams, Automatic),
            ("", "TeamPolicy<>(n, Kokkos::AUTO, lanes)", teams, Variable),
            ("", "TeamPolicy<>(n, 16, 8)", teams, Constant(128)),
            ("", "TeamPolicy<>(n, size)", teams, Variable),
        ] {
            let text = format!(
                "void f(int a, View<double **> &v, P given) {{\n// note\n{before}\nKokkos::parallel_for(\"x\", {policy}, body); }}"
            );
            let sites = PolicySite::candidates(&Arc::new(SourceFile::new("a.cpp".into(), text.as_bytes())));
            assert_eq!(sites[0].block_source(kind), expected, "{text}");
        }
    }
}
