//! Tells an edit that only the GPU can notice from one that may change what the host does.

use super::{Definition, SourceFile, Sources};
use std::ops::Range;

impl SourceFile {
    /// The place of the first change on the way to `after` that may reach the host. Functions that run
    /// only on the GPU may change freely, and new things may be declared outside functions.
    pub fn edit_of_host_code(&self, after: &Self, sources: &Sources) -> Option<String> {
        let [old, new] = [self, after].map(|file| file.host_tokens(sources));
        let mut old = old.into_iter().peekable();
        for token in new {
            let word = after.word(token);
            if old.next_if(|&own| self.word(own).split_whitespace().eq(word.split_whitespace())).is_some() {
                continue;
            }
            let is_redefinition =
                |name: &str| after.macros().iter().any(|own| own.token == token && own.name == name);
            let redefines = after.directive_name(token) == "undef"
                || self.macros().iter().any(|own| is_redefinition(&own.name));
            // Part of a declaration that is there already, as in `N = 2 * 8;`.
            let is_in_old_statement = old.peek().is_some_and(|&own| !self.starts_item(own));
            if redefines || is_in_old_statement && after.directive_name(token) != "pragma" {
                return Some(after.place(token));
            }
        }
        old.next().map(|token| self.place(token))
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
        let left_out: Vec<Range<usize>> =
            functions.chain(lambdas.iter().filter(is_device_only).map(|own| own.body.clone())).collect();
        let mut is_kept = vec![true; self.tokens.len()];
        left_out.into_iter().flatten().for_each(|token| is_kept[token] = self.is_lasting_directive(token));
        (0..self.tokens.len()).filter(|&token| is_kept[token]).collect()
    }

    /// A macro that a kernel's body defines holds for the host code below it too.
    fn is_lasting_directive(&self, token: usize) -> bool {
        matches!(self.directive_name(token), "define" | "undef")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_device_code_and_new_declarations_are_no_edit_of_the_host() {
        let before = "#define BLOCK 256\n__constant__ float w[2] = {1, 2};\nconstexpr int N = 8;\n\
                      __host__ __device__ int both() { return 1; }\n__global__ void k(float *p) { p[0] = 1; }\n\
                      void run(float *p) { k<<<N, BLOCK>>>(p); each([=] __device__(int i) { p[i] = 2; }); }\n";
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
}
