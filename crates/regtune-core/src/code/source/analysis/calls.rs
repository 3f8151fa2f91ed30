//! Which calls and macros only give a value.

use super::{Analysis, Storage, VariableId};
use crate::code::source::types::is_plain_word;
use crate::code::source::{Definition, Kind, SourceFile};
use std::ops::Range;

/// They have parentheses after them, and call nothing.
const NO_CALLS: &str = "if for while switch return sizeof alignof decltype else do case static_assert \
    static_cast reinterpret_cast const_cast";

/// Each also with an `f` after it, and with two underscores before it.
const MATHEMATICS: &str = "abs fabs labs llabs min max fmin fmax umin umax sqrt rsqrt cbrt rcbrt hypot rhypot pow exp exp2 \
    exp10 expm1 log log2 log10 log1p sin cos tan sinpi cospi asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc \
    erfinv normcdf tgamma lgamma floor ceil trunc round rint lrint lround nearbyint fmod remainder copysign fdim fma ldexp \
    isnan isinf isfinite signbit saturate fdivide ldg popc popcll clz clzll ffs ffsll brev mul24 umul24 mulhi umulhi sad \
    nextafter erfcx erfcinv normcdfinv llrint llround scalbn ilogb logb j0 j1 y0 y1 hexp hlog hsqrt hrsqrt hsin hcos";

/// Beginnings of CUDA's conversions and of its arithmetic with a rounding mode.
const INTRINSICS: &str = "make_float make_double make_int make_uint make_uchar __float __double __int __uint __half __ll \
    __longlong __fadd_ __fsub_ __fmul_ __fdiv_ __fma __frcp_ __fsqrt_ __dadd_ __dsub_ __dmul_ __ddiv_ __drcp_ __dsqrt_";

/// Beginnings of those that may have effects.
const OTHER_BUILTINS: &str = "__ atomic tex surf make_ curand cuC printf memcpy memset sincos frexp modf remquo norm \
    rnorm alignas noexcept infinity lowest epsilon quiet_NaN";

/// Functions that call functions are followed this far.
const DEEPEST_CALL: usize = 4;

fn is_builtin_value(name: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split_ascii_whitespace().any(|own| own == word);
    let bare = name.trim_start_matches("__");
    is_in(NO_CALLS, name)
        || is_plain_word(name)
        || is_in(MATHEMATICS, bare)
        || bare.strip_suffix('f').is_some_and(|double| is_in(MATHEMATICS, double))
        || INTRINSICS.split_ascii_whitespace().any(|own| name.starts_with(own))
}

/// Whether it is CUDA's or C's, and does not ask where it runs.
pub fn is_builtin_function(name: &str) -> bool {
    let is_other = OTHER_BUILTINS.split_ascii_whitespace().any(|own| name.starts_with(own));
    is_other || is_builtin_value(name)
}

impl Analysis<'_> {
    /// The first token among these that starts a call which may do anything.
    pub fn first_effectful_call(&self, tokens: Range<usize>) -> Option<usize> {
        let file = self.file;
        tokens.into_iter().find_map(|token| {
            let has_effects =
                |own: &SourceFile, opening: usize| self.callee_with_effects(own, opening).is_some();
            let mut macros = self.sources.macros_in(file, token..token + 1).into_iter();
            let is_in_macro = macros.any(|own| own.body().any(|at| has_effects(&own.text, at)));
            if is_in_macro { Some(token) } else { self.callee_with_effects(file, token) }
        })
    }

    /// If this is the `(` of such a call, the token before it that names the callee.
    fn callee_with_effects(&self, file: &SourceFile, opening: usize) -> Option<usize> {
        if file.word(opening) != "(" {
            return None;
        }
        let variable_at = |token| self.variable_at(token).filter(|_| std::ptr::eq(file, self.file));
        let before = opening.checked_sub(1)?;
        match file.word(before) {
            "]" => return Some(before),
            // `(float)(x)` is a cast, and `(*f)(x)` a call.
            ")" => {
                let first = file.partner(before)?;
                let is_header = matches!(file.word_before(first), "if" | "for" | "while");
                return (!is_header && (first..before).any(|at| variable_at(at).is_some())).then_some(before);
            }
            _ => {}
        }
        let name = file.name_before(opening)?;
        if let Some(variable) = variable_at(name) {
            let is_comparison = name != before;
            return (!is_comparison && self[variable].name != name).then_some(name);
        }
        let is_method = matches!(file.word_before(name), "." | "->") && name == before;
        let is_helper = file.word_before(name) == "::" && file.word(name.wrapping_sub(2)) == "regtune";
        let is_field = name != before && matches!(file.word(name), "x" | "y" | "z");
        (is_method || !is_helper && !is_field && !self.only_gives_value(file.word(name))).then_some(name)
    }

    fn only_gives_value(&self, name: &str) -> bool {
        if let Some(&known) = self.pure_functions.borrow().get(name) {
            return known;
        }
        // A name that leads back to itself gets this answer.
        self.pure_functions.borrow_mut().insert(name.into(), false);
        let macros = self.sources.macros_named(name);
        let definitions = self.sources.functions_named(name);
        let is_pure = if !macros.is_empty() {
            // What one with arguments calls is seen where it is used. One without is another name for the callee.
            let mut aliases = macros.iter().filter(|own| !own.takes_arguments);
            aliases.all(|own| {
                own.text
                    .words(own.body())
                    .all(|word| word == "::" || word == "std" || self.only_gives_value(word))
            })
        } else if !definitions.is_empty() {
            self.depth < DEEPEST_CALL
                && definitions.iter().all(|(file, own)| self.is_pure_function(file, own))
        } else {
            is_builtin_value(name) || self.is_type_name(name)
        };
        self.pure_functions.borrow_mut().insert(name.into(), is_pure);
        is_pure
    }

    fn is_pure_function(&self, file: &SourceFile, definition: &Definition) -> bool {
        Analysis::at_depth(file, definition, self.sources, self.depth + 1).is_ok_and(|callee| {
            let conduct = callee.conduct(callee.root);
            let lends = |own| callee[own].is_reference && callee[own].escapes;
            !conduct.has_effects() && !callee.variables().any(lends)
        })
    }

    fn is_type_name(&self, name: &str) -> bool {
        let parameters = self.file.template_parameters(self.definition).unwrap_or_default();
        parameters.iter().any(|own| own.is_type && self.file.word(own.name) == name)
            || self.sources.is_alias(name)
    }

    /// Whether `callee` may change a variable that it is given, or keep its address.
    pub(super) fn may_keep_argument(&self, callee: &str, variable: VariableId) -> bool {
        let is_builtin = ["__", "atomic", "tex"].iter().any(|own| callee.starts_with(own))
            && !self.sources.declares(callee);
        let is_macro = !self.sources.macros_named(callee).is_empty();
        if callee.is_empty() || is_builtin || !is_macro && self.only_gives_value(callee) {
            return false;
        }
        if is_macro {
            let macros = self.sources.macros_named(callee).iter();
            let mut callees = macros.flat_map(|own| own.body().map(move |at| (&own.text, at)));
            return !self.only_gives_value(callee)
                || callees.any(|(text, at)| self.callee_with_effects(text, at).is_some());
        }
        // A type from outside the project may be an array.
        let own = &self[variable];
        let may_be_array =
            own.storage == Storage::Local && own.pointer_depth == 0 && !self.is_plain(variable);
        may_be_array || self.sources.may_change_arguments(callee)
    }

    /// The variables that a macro at this token names by itself, besides its arguments.
    pub fn variables_in_macro(&self, token: usize) -> Vec<VariableId> {
        if self.sources.macros_named(self.file.word(token)).is_empty() {
            return Vec::new();
        }
        let mut variables = Vec::new();
        for own in self.sources.macros_in(self.file, token..token + 1) {
            let is_argument =
                |word: &str| own.text.words(0..own.body().start).any(|parameter| parameter == word);
            let names = own.body().filter(|&at| !matches!(own.text.word_before(at), "." | "->"));
            let words = names.map(|at| own.text.word(at)).filter(|word| !is_argument(word));
            variables.extend(words.filter_map(|word| self.variable_named(word, token)));
        }
        variables
    }

    /// Whether a macro at this token may assign, declare, jump, take an address or make up a name.
    pub(super) fn macro_has_statements(&self, token: usize) -> bool {
        let does_more = |text: &SourceFile, at: usize| {
            let before = text.word_before(at);
            match text.word(at) {
                ";" | "{" | "++" | "--" | "if" | "for" | "while" | "return" | "break" | "continue"
                | "goto" | "asm" | "@" => true,
                "==" | "!=" => false,
                // The tokens of `<=` and `<<=` are single signs.
                "=" => !matches!(before, "<" | ">") || text.word(at.wrapping_sub(2)) == before,
                "&" => {
                    matches!(before, "" | "(" | ",") || before == ")" && text.word(at.wrapping_sub(2)) == "*"
                }
                word => {
                    text.tokens[at].kind == Kind::Directive
                        || text.tokens[at].kind == Kind::Punctuation && word.ends_with('=')
                }
            }
        };
        let macros = self.sources.macros_in(self.file, token..token + 1);
        macros.iter().any(|own| own.body().any(|at| does_more(&own.text, at)))
    }
}
