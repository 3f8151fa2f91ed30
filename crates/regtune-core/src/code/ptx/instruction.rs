//! The statements in the body of a PTX function.

use std::ops::Range;

pub enum Statement<'a> {
    Label(&'a str),
    /// The source line of what follows: the number of a `.file`, and a line in it.
    Location(u32, usize),
    /// Such as `.reg` or `.pragma`, with its semicolon.
    Directive(Range<usize>),
    Instruction(Instruction<'a>),
}

#[derive(Clone)]
pub struct Instruction<'a> {
    /// From the guard to the semicolon.
    pub span: Range<usize>,
    /// `@%p1`, `@!%p1` or nothing.
    pub guard: &'a str,
    /// With its modifiers: `ld.global.v2.f32`.
    pub opcode: &'a str,
    operands: &'a str,
}

impl<'a> Instruction<'a> {
    /// The opcode without modifiers.
    pub fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// `shared::cta` counts as `shared`.
    pub fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.opcode.split('.').skip(1).filter_map(|modifier| modifier.split("::").next())
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|own| own == modifier)
    }

    /// A vector, an address or a list in parentheses is one operand.
    pub fn operands(&self) -> Vec<&'a str> {
        let mut depth = 0;
        let separates = |character| {
            match character {
                '{' | '[' | '(' => depth += 1,
                '}' | ']' | ')' => depth -= 1,
                _ => {}
            }
            character == ',' && depth == 0
        };
        self.operands.split(separates).map(str::trim).filter(|operand| !operand.is_empty()).collect()
    }

    /// The registers that it writes.
    pub fn results(&self) -> Vec<&'a str> {
        let writes_first = !matches!(
            self.name(),
            "st" | "red" | "bra" | "brx" | "call" | "bar" | "barrier" | "cp" | "prefetch" | "nanosleep"
        );
        self.operands()
            .first()
            .filter(|first| writes_first && !first.starts_with('['))
            .map_or(Vec::new(), |first| names_in(first).collect())
    }

    /// The registers and symbols that it reads.
    pub fn sources(&self) -> Vec<&'a str> {
        self.operands().into_iter().skip(usize::from(!self.results().is_empty())).flat_map(names_in).collect()
    }

    /// Whether it computes on integers of at least 32 bits, with the wrap-around of plain arithmetic.
    pub fn is_plain_integer(&self) -> bool {
        self.modifiers()
            .all(|modifier| matches!(modifier, "lo" | "wide" | "s32" | "u32" | "b32" | "s64" | "u64" | "b64"))
    }

    /// The function, or the register, that a `call` names.
    pub fn callee(&self) -> Option<&'a str> {
        (self.name() == "call")
            .then(|| self.operands().into_iter().find(|operand| !operand.starts_with('(')))?
    }

    /// The base and offset of each `[base+offset]` operand.
    pub fn addresses(&self) -> impl Iterator<Item = (&'a str, i64)> + use<'a> {
        self.operands().into_iter().filter_map(|operand| {
            let inside = operand.strip_prefix('[')?.split(']').next()?;
            let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
            Some((base.trim(), integer(offset.trim())?))
        })
    }

    /// The bytes that a load, store or atomic moves for one thread.
    pub fn access_bytes(&self) -> Option<u32> {
        let lanes = self.modifiers().find_map(|modifier| modifier.strip_prefix('v')?.parse::<u32>().ok());
        let bits = self.modifiers().filter_map(type_bits).last()?;
        lanes.unwrap_or(1).checked_mul(bits / 8)
    }

    /// Whether a load, store or atomic can reach global memory, as those without a space can.
    pub fn may_access_global(&self) -> bool {
        matches!(self.name(), "ld" | "ldu" | "st" | "atom" | "red")
            && !self.modifiers().any(|modifier| matches!(modifier, "param" | "shared" | "local" | "const"))
    }
}

pub(super) fn names_in(operand: &str) -> impl Iterator<Item = &str> {
    let words = operand.split(|c: char| !c.is_ascii_alphanumeric() && !"_$%.".contains(c));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

fn type_bits(modifier: &str) -> Option<u32> {
    match modifier {
        "f16x2" | "bf16x2" => Some(32),
        "bf16" => Some(16),
        _ => modifier.strip_prefix(['b', 's', 'u', 'f'])?.parse().ok(),
    }
}

pub fn integer(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

pub fn statements(code: &str, body: Range<usize>) -> impl Iterator<Item = Statement<'_>> {
    let mut rest = &code[body.clone()];
    std::iter::from_fn(move || {
        loop {
            // Braces between statements only open and close scopes for names.
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '{' | '}' | ';'));
            let start = body.end - rest.len();
            let word = &rest[..rest
                .find(|c: char| !c.is_ascii_alphanumeric() && !"_$%.".contains(c))
                .unwrap_or(rest.len())];
            if word == ".loc" {
                let (line, after) = rest.split_once('\n')?;
                rest = after;
                let mut numbers = line.split_whitespace().skip(1);
                match (
                    numbers.next().and_then(|file| file.parse().ok()),
                    numbers.next().and_then(|line| line.parse().ok()),
                ) {
                    (Some(file), Some(line)) => return Some(Statement::Location(file, line)),
                    _ => continue,
                }
            }
            if let Some(after) =
                rest[word.len()..].trim_start().strip_prefix(':').filter(|after| !after.starts_with(':'))
            {
                rest = after;
                return Some(Statement::Label(word));
            }
            let (text, after) = rest.split_once(';')?;
            rest = after;
            let span = start..start + text.len() + 1;
            if text.starts_with('.') {
                return Some(Statement::Directive(span));
            }
            let (guard, text) = if text.starts_with('@') { split_word(text) } else { ("", text) };
            let (opcode, operands) = split_word(text);
            return Some(Statement::Instruction(Instruction { span, guard, opcode, operands }));
        }
    })
}

fn split_word(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| c.is_whitespace() || matches!(c, '{' | '[' | '(')).unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}
