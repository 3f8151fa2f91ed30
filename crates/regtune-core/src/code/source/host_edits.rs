//! Tells an edit that only the GPU can notice from one that may change what the host does.

use super::{Definition, Kind, SourceFile, Sources, looks_like_macro};
use crate::code::names::is_in_word;
use std::collections::HashSet;
use std::ops::Range;

/// Words of declarations that run nothing on the host.
const INERT: [&str; 8] =
    ["constexpr", "__device__", "__constant__", "struct", "enum", "using", "typedef", "static_assert"];

/// Common words that name no variable. The name of another type, such as `half`, may.
const KEYWORDS: &str = "if else for while do switch case break continue return auto const constexpr static \
    volatile __restrict__ bool char short int long unsigned signed float double size_t";

impl SourceFile {
    /// The place of the first change on the way to `after` that may reach the host. Functions that run
    /// only on the GPU may change freely, and new things may be declared outside functions.
    pub fn edit_of_host_code(&self, after: &Self, sources: &Sources) -> Option<String> {
        let [old, new] = [self, after].map(|file| file.host_items(sources));
        let mut unmatched = old.iter().peekable();
        for item in &new {
            if unmatched.next_if(|own| self.pieces(own).eq(after.pieces(item))).is_some() {
                continue;
            }
            let is_known = |name: &str| {
                let mut words = old.iter().flat_map(|own| self.pieces(own));
                words.any(|word| word.split(|c| !is_in_word(c)).any(|own| own == name))
            };
            let rival = unmatched.peek().map_or(&[][..], |own| own.as_slice());
            let is_rival_kept =
                rival.is_empty() || new.iter().any(|own| self.pieces(rival).eq(after.pieces(own)));
            if !is_rival_kept || !after.is_new_declaration(item, is_known) {
                // The item may be a long function, so the place is where it parts from the old one.
                let alike = item
                    .iter()
                    .zip(rival)
                    .take_while(|(new, old)| after.word(**new) == self.word(**old))
                    .count();
                return Some(after.place(item[alike.min(item.len() - 1)]));
            }
        }
        unmatched.next().map(|item| self.place(item[0]))
    }

    fn pieces(&self, item: &[usize]) -> impl Iterator<Item = &str> {
        item.iter().flat_map(|&token| self.word(token).split_whitespace())
    }

    /// Whether the item only adds a name, which changes the meaning of nothing that the host had.
    fn is_new_declaration(&self, item: &[usize], is_known: impl Fn(&str) -> bool) -> bool {
        let (first, last) = (item[0], item[item.len() - 1]);
        if let Some(own) = self.macros().iter().find(|own| own.token == first) {
            let precedes_header = (first..self.tokens.len()).any(|at| self.directive_name(at) == "include");
            return !is_known(&own.name) && !precedes_header;
        }
        if let Some(function) =
            self.definitions().iter().find(|own| item.contains(&own.name) && own.body.end == last)
        {
            return !is_known(self.word(function.name));
        }
        let is_system_header = self.directive_name(first) == "include" && self.word(first).contains('<');
        // Another variable may have a constructor, or an initial value that calls the host.
        let is_inert =
            item.iter().any(|&at| INERT.contains(&self.word(at))) && self.word(first + 1) != "namespace";
        is_system_header || self.word(first) == ";" || is_inert && matches!(self.word(last), ";" | "}")
    }

    /// The declarations, functions and directives outside functions, without what only the GPU runs.
    fn host_items(&self, sources: &Sources) -> Vec<Vec<usize>> {
        let tokens = self.host_tokens(sources);
        let items = tokens.chunk_by(|_, &next| !self.starts_item(next) && !self.is_lasting_directive(next));
        items.map(Vec::from).collect()
    }

    /// Whether something may be declared before the token, outside any function or class.
    fn starts_item(&self, token: usize) -> bool {
        let is_in_namespace =
            |brace: usize| self.word(brace) == "{" && self.head_has(brace, &["namespace", "extern"]);
        let follows_item = token == 0
            || matches!(self.word_before(token), ";" | "{" | "}")
            || !self.directive_name(token - 1).is_empty();
        follows_item && self.bracket_around(token).is_none_or(is_in_namespace)
    }

    fn host_tokens(&self, sources: &Sources) -> Vec<usize> {
        let is_device_only = |own: &&Definition| sources.is_device_only(self, own);
        let functions =
            self.definitions().iter().filter(is_device_only).map(|own| own.head.start..own.body.end + 1);
        let lambdas = self.lambdas();
        let lambdas = Vec::from_iter(lambdas.iter().filter(is_device_only));
        let left_out: Vec<Range<usize>> =
            functions.chain(lambdas.iter().map(|own| own.body.clone())).collect();
        let mut is_kept = vec![true; self.tokens.len()];
        left_out.into_iter().flatten().for_each(|token| is_kept[token] = self.is_lasting_directive(token));
        let of_host = lambdas.iter().filter(|own| is_kept[own.head.start]);
        let captures = Vec::from_iter(of_host.flat_map(|own| self.possible_captures(own, &is_kept, sources)));
        captures.into_iter().for_each(|token| is_kept[token] = true);
        // The host fills in a kernel's default arguments.
        for own in self
            .definitions()
            .iter()
            .filter(|own| sources.may_expand_to(self, own.head.clone(), &["__global__"]))
        {
            let defaults = (own.head.start..own.parameter_list.end).skip_while(|&at| self.word(at) != "=");
            defaults.for_each(|token| is_kept[token] = true);
        }
        (0..self.tokens.len()).filter(|&token| is_kept[token]).collect()
    }

    /// The first mention of each name that the host may copy into a lambda, which it does in that order.
    /// Swapping two of them can leave the machine code as it is.
    fn possible_captures(&self, lambda: &Definition, is_on_host: &[bool], sources: &Sources) -> Vec<usize> {
        let start = self.definition_around(lambda.head.start).map_or(0, |holder| holder.parameter_list.start);
        let earlier = (start..lambda.head.start).filter(|&at| is_on_host[at]);
        let known: HashSet<&str> = earlier.map(|at| self.word(at)).chain(["this"]).collect();
        let parameters = self.parameters(lambda).into_iter().flatten();
        let mut seen: HashSet<&str> = parameters.map(|own| self.word(own.name)).collect();
        let may_be_captured = |&at: &usize| {
            let word = self.word(at);
            let is_name = self.tokens[at].kind == Kind::Word
                && !KEYWORDS.split_ascii_whitespace().any(|own| own == word)
                && !matches!(self.word_before(at), "." | "->" | "::");
            // A macro may name any of them.
            let is_macro = looks_like_macro(word) || !sources.macros_named(word).is_empty();
            is_name && (known.contains(word) || is_macro) && seen.insert(word)
        };
        lambda.body.clone().filter(may_be_captured).collect()
    }

    /// A macro that a kernel's body defines holds for the host code below it too.
    fn is_lasting_directive(&self, token: usize) -> bool {
        matches!(self.directive_name(token), "define" | "undef")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn only_device_code_and_new_declarations_are_no_edit_of_the_host() {
        let before = "#define BLOCK 256\n__constant__ float w[2] = {1, 2};\nconstexpr int N = 8;\n\
                      __host__ __device__ int both() { return 1; }\n__global__ void k(float *p) { p[0] = 1; }\n\
                      void run(float *p) { k<<<N, BLOCK>>>(p); each([=] __device__(int i) { p[i] = 2; }); }\n\
                      int total; __global__ void other(float a = 1.f) {}\n#ifdef FAST\nint fast;\n#endif\n";
        let file = |text: &str| SourceFile::new("a.cu".into(), text.as_bytes());
        for (old, new, expected) in [
            ("p[0] = 1;", "p[0] = 1 + 0; /* same */", None),
            (
                "__global__ void k(float *p)",
                "constexpr int M = 2;\n__device__ int f() { return M; }\n__global__ void __launch_bounds__(BLOCK) k(float *__restrict__ p)",
                None,
            ),
            ("p[i] = 2;", "p[i] = 3;", None),
            ("constexpr int N", "#include <cmath>\nconstexpr int N", None),
            ("constexpr int N", "constexpr int M = 2;\n#define WIDE 4\nconstexpr int N", None),
            ("constexpr int N", "#define FAST\nconstexpr int N", Some(3)),
            ("{ k<<<", "{\n#pragma omp parallel\nk<<<", Some(7)),
            ("int total;", "void run(const float *p) {} int total;", Some(7)),
            ("int total;", "int ran = both(); int total;", Some(7)),
            ("int total;", "unsigned int total;", Some(7)),
            ("a = 1.f", "a = 2.f", Some(7)),
            ("BLOCK 256", "BLOCK 128", Some(1)),
            ("{1, 2}", "{1, 3}", Some(2)),
            ("N = 8", "N = 2 * 8", Some(3)),
            ("return 1;", "return 2;", Some(4)),
            ("k<<<N, BLOCK>>>(p);", "k<<<N, BLOCK>>>(p); k<<<N, BLOCK>>>(p);", Some(6)),
            ("constexpr int N = 8;\n", "", Some(3)),
        ] {
            let place = file(before).edit_of_host_code(&file(&before.replace(old, new)), &Sources::new(&[]));
            assert_eq!(place.is_some(), expected.is_some(), "{new}: {place:?}");
            if new.lines().count() == 1 {
                assert_eq!(place, expected.map(|line: u32| format!("a.cu:{line}")), "{new}");
            }
        }
    }

    #[test]
    fn what_a_lambda_captures_and_in_which_order_is_the_hosts_doing() {
        let before = "#define at(i) in[i]\nvoid run(float *out, const float *in, float a, float b, float c) {\n\
                      for (int step = 0; step < 2; ++step) each([=] __device__(int i) { BODY }); }";
        let file =
            |body: &str| Arc::new(SourceFile::new("a.cu".into(), before.replace("BODY", body).as_bytes()));
        for (body, reaches_host) in [
            ("float *own = out + i; for (int k = 0; k < 1; ++k) *own = fmaf(a, in[i], b) + 0 * a;", false),
            ("out[i] = a * in[i] + b + float2{}.c;", false),
            ("out[i] = b * in[i] + a;", true),
            ("out[i] = a * in[i] + c;", true),
            ("out[i] = a * in[i] + b + step;", true),
            ("const float x = in[i]; out[i] = a * x + b;", true),
            ("out[i] = at(i) * a + 0 * in[i] + b;", true),
        ] {
            let files = [file("out[i] = a * in[i] + b;"), file(body)];
            let place = files[0].edit_of_host_code(&files[1], &Sources::new(&files));
            assert_eq!(place.is_some(), reaches_host, "{body}");
        }
    }

    #[test]
    fn a_captured_variable_may_have_the_name_of_a_type() {
        for (first, second) in [("dim1", "dim2"), ("half", "uint")] {
            let file = |body: String| {
                let text = format!(
                    "void run(int *out, int {first}, int {second}) {{ each([=] __device__(int i) {{ {body} }}); }}"
                );
                SourceFile::new("a.cu".into(), text.as_bytes())
            };
            let before = file(format!("out[i] = {first} * i + {second};"));
            let swapped = file(format!("out[i] = {second} * i + {first};"));
            assert!(before.edit_of_host_code(&swapped, &Sources::new(&[])).is_some(), "{first}");
        }
    }
}
