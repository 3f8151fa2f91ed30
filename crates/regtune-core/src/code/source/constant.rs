//! Works out expressions that have one value in every run and every build, such as a block's size.

use super::{Kind, Mention, SourceFile, Sources};
use std::ops::Range;

/// Of names that are defined by other names, and of brackets.
const DEEPEST: usize = 16;

/// The operators, from the one that binds least.
const OPERATORS: [&[&str]; 3] = [&["<"], &["+", "-"], &["*", "/"]];

const INTEGER_WORDS: [&str; 6] = ["int", "unsigned", "long", "size_t", "uint", "uint32_t"];

impl Sources<'_> {
    /// The value of `tokens` in `file`; for a `dim3`, its product.
    pub fn constant_value(&self, file: &SourceFile, tokens: Range<usize>) -> Option<i64> {
        Evaluation { sources: self, depth: DEEPEST, most_factors: 3 }.product(file, tokens)
    }

    /// The same, but none for a `dim3` of several axes.
    pub fn constant_number(&self, file: &SourceFile, tokens: Range<usize>) -> Option<i64> {
        Evaluation { sources: self, depth: DEEPEST, most_factors: 1 }.product(file, tokens)
    }
}

#[derive(Clone, Copy)]
struct Evaluation<'a> {
    sources: &'a Sources<'a>,
    depth: usize,
    most_factors: usize,
}

impl Evaluation<'_> {
    /// Of a list, as a `dim3` is given one. An empty one has no value.
    fn product(self, file: &SourceFile, tokens: Range<usize>) -> Option<i64> {
        let deeper = Self { depth: self.depth.checked_sub(1)?, ..self };
        let parts = Some(file.split_at_commas(tokens, false)).filter(|own| own.len() <= self.most_factors)?;
        let factors = parts.into_iter().map(|part| deeper.expression(file, part));
        factors.reduce(|product, factor| product?.checked_mul(factor?))?
    }

    fn expression(self, file: &SourceFile, tokens: Range<usize>) -> Option<i64> {
        let outside_brackets: Vec<usize> = file.outside_brackets(tokens.clone()).collect();
        let last_of =
            |names: &[&str]| outside_brackets.iter().copied().rfind(|&at| names.contains(&file.word(at)));
        let Some(operator) = OPERATORS.into_iter().find_map(last_of) else {
            return self.operand(file, tokens);
        };
        let is_shift = file.word(operator) == "<" && file.word_before(operator) == "<";
        let left = self.product(file, tokens.start..operator - usize::from(is_shift))?;
        let right = self.product(file, operator + 1..tokens.end)?;
        match file.word(operator) {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right).filter(|&difference| difference >= 0),
            "*" => left.checked_mul(right),
            "/" => left.checked_div(right),
            _ => left.checked_mul(2_i64.checked_pow(right.try_into().ok()?)?).filter(|_| is_shift),
        }
    }

    fn operand(self, file: &SourceFile, tokens: Range<usize>) -> Option<i64> {
        let (first, word) = (tokens.start, file.word(tokens.start));
        if tokens.len() == 1 {
            return match file.tokens[first].kind {
                Kind::Number => number(word),
                Kind::Word => self.name(file, first),
                _ => None,
            };
        }
        let opening = first + usize::from(word == "dim3" || INTEGER_WORDS.contains(&word));
        let closing =
            file.partner(opening).filter(|&closing| closing > opening && file.word(opening) != "[")?;
        if closing + 1 == tokens.end {
            return self.product(file, opening + 1..closing);
        }
        let is_cast = file.words(opening + 1..closing).all(|word| INTEGER_WORDS.contains(&word));
        self.product(file, closing + 1..tokens.end).filter(|_| is_cast)
    }

    /// Every definition that it may have must agree.
    fn name(self, file: &SourceFile, token: usize) -> Option<i64> {
        let name = file.word(token);
        let mut values = Vec::new();
        for local in file.locals(token)? {
            // Under an `#ifndef`, a macro may take its place.
            let is_certain = file.condition_depth(local.name) <= file.condition_depth(token);
            if !is_certain || !self.sources.keeps_first_value(file, &local) {
                return None;
            }
            values.push(self.product(file, local.initializer)?);
        }
        if values.is_empty() {
            for home in self.sources.files {
                let found = self.outside_functions(home, name)?;
                if !found.is_empty() && home.path != file.path && self.sources.is_one_of_alternatives(home) {
                    return None;
                }
                values.extend(found);
            }
        }
        values.dedup();
        if let [only] = values[..] { Some(only) } else { None }
    }

    /// None if one of its definitions there is no constant.
    fn outside_functions(self, file: &SourceFile, name: &str) -> Option<Vec<i64>> {
        let mut values = Vec::new();
        for own in file.macros().iter().filter(|own| own.name == name) {
            // `-DBLOCK=1024` would give it another value. Without brackets, a sum changes with its surroundings.
            let is_whole =
                own.text.tokens.len() == 1 || own.text.partner(0) == own.text.tokens.len().checked_sub(1);
            let is_product = !own.text.has_word("+") && !own.text.has_word("-") && !own.text.has_word("<");
            if own.is_conditional || own.takes_arguments || !is_whole && !is_product {
                return None;
            }
            values.push(self.product(&own.text, 0..own.text.tokens.len())?);
        }
        for token in
            (0..file.tokens.len()).filter(|&at| file.word(at) == name && file.definition_around(at).is_none())
        {
            let is_enumerator = file.is_enumerator(token);
            if is_enumerator || file.mention(token) == Mention::Declared {
                let declared = file.declaration_at(token);
                let is_fixed = is_enumerator || declared.is_const && !is_set_by_constructors(file, token);
                let is_certain = file.condition_depth(token) == 0;
                values.push(self.product(file, declared.initializer).filter(|_| is_fixed && is_certain)?);
            }
        }
        Some(values)
    }
}

/// Whether it is a member that each object has for itself.
fn is_set_by_constructors(file: &SourceFile, name: usize) -> bool {
    let is_member = file.bracket_around(name).is_some_and(|brace| file.head_has(brace, &["struct", "class"]));
    is_member && !file.head_has(name, &["static"])
}

fn number(word: &str) -> Option<i64> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']).replace('\'', "");
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => i64::from_str_radix(hexadecimal, 16).ok(),
        None => digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    fn block(outside: &str, inside: &str, block: &str) -> Option<i64> {
        let text = format!("{outside}\nvoid run(int n) {{ {inside}; k<<<n, {block}>>>(n); }}");
        let file = Arc::new(SourceFile::new("k.cu".into(), text.as_bytes()));
        Sources::new(std::slice::from_ref(&file))
            .constant_value(&file, file.launch_sites("k")[0].block.clone())
    }

    #[test]
    fn blocks_that_never_change_are_worked_out() {
        for (outside, inside, expression) in [
            ("", "", "256"),
            ("", "", "dim3(1 << 4, (int)32u / 2)"),
            ("#define B (128 + 128)", "", "B"),
            ("#define B 16", "dim3 g(n / B), b(B, B)", "b"),
            ("const int A = 2, B = 128;", "int t = A * B; printf(\"\", t); int g = (n + t - 1) / t", "t"),
            ("enum { A, B = 256 };", "const dim3 b = dim3{B}; change(b)", "b"),
            ("int up(int a, int b);", "int t = 256; dim3 g(up(n, t)), b(t); std::vector<int> v(t)", "b"),
            ("", "{ dim3 b(n); } dim3 b = {16, 16}; n = b.x * n", "b"),
        ] {
            assert_eq!(block(outside, inside, expression), Some(256), "{inside}; {expression}");
        }
    }

    #[test]
    fn a_block_that_a_run_or_a_build_can_change_has_no_value() {
        for (outside, inside) in [
            ("", "int b = n"),
            ("", "int b = n > 1 ? 1024 : 128"),
            ("", "int b = 128; if (n) b = 1024"),
            ("", "int b = 128; b <<= n"),
            ("", "dim3 b(128); b.y *= n"),
            ("", "int b = 128; cudaOccupancyMaxPotentialBlockSize(&n, &b, k)"),
            ("", "int b = 128; std::cin >> b"),
            ("", "int b = 128; int &r = b; r = n"),
            ("void parse(int &to);", "int b = 128; parse(b)"),
            ("", "int b = 128; options.add(\"--block\", b)"),
            ("", "int b = 128; Option<int> first(n), second(b)"),
            ("#define READ(x) parse(x)\nvoid parse(int &to);", "int b = 128; READ(b)"),
            ("", "int b = 128, c = 64; int &r = n ? b : c; r *= 2"),
            ("", "int b = 128, c = 64; (n ? c : b) += 2"),
            ("#ifndef b\nconstexpr int b = 128;\n#endif", ""),
            ("struct S { const int b = 128; S(int n) : b(n) {} };", ""),
            ("#define GROW b *= 2", "int b = 128; GROW"),
            ("const int b = 128;", "for (int b = 32; b < n; b *= 2)"),
            ("const int b = 128;", "auto f = [](int b) {}"),
            ("int b = 128;", ""),
            ("#ifndef b\n#define b 128\n#endif", ""),
            ("#ifdef X\nconst int b = 128;\n#else\nconst int b = 512;\n#endif", ""),
            ("const int b = 128; template <int b>", ""),
            ("#define b b", ""),
            ("", ""),
        ] {
            assert_eq!(block(outside, inside, "b"), None, "{outside} {inside}");
        }
    }
}
