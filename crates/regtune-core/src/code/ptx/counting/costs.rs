//! What one PTX instruction asks of an SM's units, once ptxas has made machine code of it.
//!
//! A division's figures are those of its usual path. `benchmarks/limits.py` checks the totals.

use crate::code::ptx::instruction::integer;
use crate::code::ptx::{Instruction, Module};
use crate::hardware::limit::{Counts, Uncounted};

/// Of one warp, but for the floating-point operations, which are of one thread.
pub fn of(module: &Module, instruction: &Instruction) -> Counts {
    let uncounted = |kind| Counts { uncounted: [kind].into(), ..plain(1.0) };
    let is_float =
        instruction.modifiers().any(|own| own.starts_with('f') && own != "ftz" || own.starts_with("bf16"));
    match instruction.name() {
        "mov" if instruction.sources().iter().any(|own| own.contains("id.")) => plain(1.0),
        // Addresses are loaded into registers.
        "ld" if instruction.has("param") && instruction.has("u64") => plain(1.0),
        // These become operands of other instructions.
        "mov" | "cvta" => plain(0.0),
        "ld" | "st" if instruction.has("param") || instruction.has("const") => plain(0.0),
        "neg" | "abs" if is_float => plain(0.0),
        "ld" | "st" if instruction.has("local") => Counts {
            cache_lines: f64::from(instruction.access_bytes().unwrap_or(4).div_ceil(4)),
            ..plain(1.0)
        },
        "shfl" => Counts { shared_passes: 1.0, ..plain(1.0) },
        "ldmatrix" | "stmatrix" => {
            let matrices = instruction.modifiers().find_map(|own| own.strip_prefix('x')?.parse().ok());
            Counts { shared_passes: matrices.unwrap_or(1.0), ..plain(1.0) }
        }
        "mma" | "wmma" | "wgmma" | "tcgen05" => uncounted(Uncounted::TensorCores),
        "tex" | "tld4" | "suld" | "sust" | "sured" => uncounted(Uncounted::Textures),
        "cp" if instruction.has("tensor") => uncounted(Uncounted::TensorMaps),
        "call" if calls_unseen_code(module, instruction) => uncounted(Uncounted::SystemCalls),
        "cvt" => conversion(instruction),
        "ld" | "ldu" | "st" | "atom" | "red" => plain(1.0),
        _ if is_float && instruction.has("f64") => double(instruction),
        _ if is_float => single(instruction),
        _ => whole_numbers(instruction),
    }
}

/// Other callees without a body are in the modules that this one is linked with.
fn calls_unseen_code(module: &Module, call: &Instruction) -> bool {
    call.callee()
        .is_some_and(|name| matches!(name, "vprintf" | "malloc" | "free") && module.function(name).is_none())
}

fn plain(instructions: f64) -> Counts {
    Counts { instructions, ..Counts::default() }
}

fn flops(instruction: &Instruction) -> f64 {
    let lanes = if instruction.opcode.ends_with("x2") { 2.0 } else { 1.0 };
    match instruction.name() {
        "fma" | "mad" => 2.0 * lanes,
        "add" | "sub" | "mul" | "div" | "rcp" | "sqrt" | "rsqrt" => lanes,
        _ => 0.0,
    }
}

fn single(instruction: &Instruction) -> Counts {
    let is_exact = !instruction.has("approx") && !instruction.has("full");
    let counts = match instruction.name() {
        "add" | "sub" | "mul" | "fma" | "mad" => Counts { single: 1.0, ..plain(1.0) },
        "div" if is_exact => Counts { single: 5.0, special: 1.0, ..plain(10.0) },
        "rcp" | "sqrt" if is_exact => Counts { single: 4.0, special: 1.0, ..plain(10.0) },
        "div" | "sin" | "cos" => Counts { single: 1.0, special: 1.0, ..plain(2.0) },
        // Tiny numbers are scaled before and after.
        "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" if !instruction.has("ftz") => {
            Counts { single: 2.0, integer: 1.0, special: 1.0, ..plain(4.0) }
        }
        "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "tanh" => Counts { special: 1.0, ..plain(1.0) },
        _ => Counts { integer: 1.0, ..plain(1.0) },
    };
    Counts { single_flops: flops(instruction), ..counts }
}

fn double(instruction: &Instruction) -> Counts {
    let counts = match instruction.name() {
        "rcp" | "rsqrt" if instruction.has("ftz") => Counts { special: 1.0, ..plain(1.0) },
        "div" | "sqrt" => Counts { double: 8.0, special: 1.0, ..plain(16.0) },
        "rcp" | "rsqrt" => Counts { double: 5.0, special: 1.0, ..plain(12.0) },
        "selp" => Counts { integer: 2.0, ..plain(2.0) },
        "min" | "max" => Counts { double: 1.0, integer: 2.0, ..plain(4.0) },
        "copysign" => Counts { integer: 1.0, ..plain(1.0) },
        _ => Counts { double: 1.0, ..plain(1.0) },
    };
    Counts { double_flops: flops(instruction), ..counts }
}

fn conversion(instruction: &Instruction) -> Counts {
    let rounds_to_integer = instruction.modifiers().any(|own| matches!(own, "rni" | "rzi" | "rmi" | "rpi"));
    if rounds_to_integer || instruction.has("f64") {
        Counts { special: 1.0, ..plain(1.0) }
    } else if instruction.is_plain_integer() {
        plain(0.0)
    } else {
        plain(1.0)
    }
}

fn whole_numbers(instruction: &Instruction) -> Counts {
    let is_wide = instruction.opcode.ends_with("64");
    let words = if is_wide { 2.0 } else { 1.0 };
    match instruction.name() {
        "div" | "rem" if instruction.operands().last().and_then(|own| integer(own)).is_some() => {
            plain(4.0 * words)
        }
        "div" | "rem" if is_wide => Counts { integer: 30.0, special: 3.0, ..plain(70.0) },
        "div" | "rem" => Counts { integer: 7.0, special: 1.0, ..plain(14.0) },
        "mul" | "mad" if is_wide => plain(3.0),
        "popc" | "clz" | "bfind" | "brev" => Counts { special: words, ..plain(words) },
        // Comparisons take these in.
        "and" | "or" | "xor" | "not" if instruction.has("pred") => plain(0.0),
        "and" | "or" | "xor" | "setp" | "selp" | "min" | "max" | "shr" | "shf" | "lop3" | "prmt" | "bfe"
        | "bfi" => Counts { integer: words, ..plain(words) },
        // Sums and shifts to the left can also run as multiply-adds, and most wide ones are addresses.
        _ => plain(1.0),
    }
}
