//! What PTX's integer instructions compute, for numbers and for any other ring of values.

use crate::code::ptx::Instruction;
use std::cmp::Ordering;

/// Values that can be added and multiplied, with the wrap-around of 64 bits.
pub(super) trait Ring: Sized {
    fn constant(number: i64) -> Self;
    fn as_constant(&self) -> Option<i64>;
    fn plus(&self, other: &Self) -> Self;
    fn times(&self, other: &Self) -> Self;

    fn minus(&self, other: &Self) -> Self {
        self.plus(&other.times(&Self::constant(-1)))
    }
}

impl Ring for i64 {
    fn constant(number: i64) -> Self {
        number
    }

    fn as_constant(&self) -> Option<i64> {
        Some(*self)
    }

    fn plus(&self, other: &Self) -> Self {
        self.wrapping_add(*other)
    }

    fn times(&self, other: &Self) -> Self {
        self.wrapping_mul(*other)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Type {
    pub bits: u32,
    pub is_signed: bool,
}

impl Type {
    fn named(modifier: &str) -> Option<Self> {
        if modifier == "pred" {
            return Some(Self { bits: 1, is_signed: false });
        }
        let bits = modifier.strip_prefix(['s', 'u', 'b'])?.parse().ok()?;
        [8, 16, 32, 64].contains(&bits).then_some(Self { bits, is_signed: modifier.starts_with('s') })
    }

    /// The number that the low bits of `value` stand for.
    pub fn read(self, value: i64) -> i64 {
        let unused = 64 - self.bits;
        if self.is_signed { value << unused >> unused } else { ((value as u64) << unused >> unused) as i64 }
    }
}

/// An integer instruction with one result.
pub(super) struct Operation<'a> {
    name: &'a str,
    /// Such as `lo`, `wide` or `lt`. Empty if there is none.
    pub mode: &'a str,
    pub input: Type,
    pub output: Type,
    pub operands: Vec<&'a str>,
}

impl<'a> Operation<'a> {
    pub fn of(instruction: &Instruction<'a>) -> Option<Self> {
        let name = instruction.name();
        let types: Vec<Type> = instruction.modifiers().filter_map(Type::named).collect();
        let mut modes = instruction.modifiers().filter(|own| name != "cvta" && Type::named(own).is_none());
        let (mode, operands) = (modes.next().unwrap_or_default(), instruction.operands());
        let is_known_mode = match name {
            "mul" | "mad" => matches!(mode, "lo" | "wide"),
            "setp" => !mode.is_empty(),
            _ => mode.is_empty(),
        };
        let is_scalar =
            |operand: &&str| !operand.starts_with(['{', '[', '(', '!']) && !operand.contains(['|', '+']);
        if !is_known_mode || modes.next().is_some() || !operands.iter().all(is_scalar) {
            return None;
        }
        let (input, output) = match (name, &types[..]) {
            ("cvt", &[to, from]) => (from, to),
            ("setp", &[own]) => (own, Type::named("pred")?),
            (_, &[own]) if mode == "wide" && own.bits <= 32 => (own, Type { bits: 2 * own.bits, ..own }),
            (_, &[own]) => (own, own),
            _ => return None,
        };
        Some(Self { name, mode, input, output, operands: operands.get(1..)?.to_vec() })
    }

    /// Whether this operand is extended to more bits, which a ring cannot follow.
    pub fn widens(&self, operand: usize) -> bool {
        self.output.bits > self.input.bits && operand < 2
    }

    /// The result, if it is a sum of products of the operands.
    pub fn in_ring<R: Ring + Clone>(&self, operands: &[R]) -> Option<R> {
        Some(match (self.name, operands) {
            ("mov" | "cvt" | "cvta", [a]) => a.clone(),
            ("neg", [a]) => R::constant(0).minus(a),
            ("not", [a]) => R::constant(-1).minus(a),
            ("add", [a, b]) => a.plus(b),
            ("sub", [a, b]) => a.minus(b),
            ("mul", [a, b]) => a.times(b),
            ("mad", [a, b, c]) => a.times(b).plus(c),
            ("shl", [a, bits]) => {
                let bits = bits.as_constant().filter(|bits| (0..self.input.bits.into()).contains(bits))?;
                a.times(&R::constant(1 << bits))
            }
            _ => return None,
        })
    }

    pub fn evaluate(&self, operands: &[i64]) -> Option<i64> {
        let typed = |(index, &value): (usize, &i64)| if index < 2 { self.input.read(value) } else { value };
        let operands: Vec<i64> = operands.iter().enumerate().map(typed).collect();
        let wide =
            |value: i64| if self.input.is_signed { i128::from(value) } else { i128::from(value as u64) };
        let result = match (self.name, &operands[..]) {
            ("shr", &[a, bits]) => wide(a).checked_shr(bits.try_into().ok()?)? as i64,
            ("div", &[a, b]) => wide(a).checked_div(wide(b))? as i64,
            ("rem", &[a, b]) => wide(a).checked_rem(wide(b))? as i64,
            ("min", &[a, b]) => wide(a).min(wide(b)) as i64,
            ("max", &[a, b]) => wide(a).max(wide(b)) as i64,
            ("and", &[a, b]) => a & b,
            ("or", &[a, b]) => a | b,
            ("xor", &[a, b]) => a ^ b,
            ("selp", &[a, b, choice]) => [a, b][usize::from(choice == 0)],
            ("setp", &[a, b]) => self.accepts(wide(a).cmp(&wide(b)))?.into(),
            _ => self.in_ring(&operands)?,
        };
        Some(self.output.read(result))
    }

    /// For `setp`, its result when the operands compare like this.
    pub fn accepts(&self, order: Ordering) -> Option<bool> {
        Some(match self.mode {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "lt" | "lo" => order.is_lt(),
            "le" | "ls" => order.is_le(),
            "gt" | "hi" => order.is_gt(),
            "ge" | "hs" => order.is_ge(),
            _ => return None,
        })
    }
}
