//! Finds the top-level items of a PTX module.

use super::{Bounds, Function, Module, Parameter, PtxError, Variable};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {
        $(pub(super) static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));)*
    };
}

patterns! {
    COMMENT_OR_STRING = r#"//[^\n]*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*""#;
    PREAMBLE = r"(?-u)^\s*\.version\s+(\d+)\.(\d+)\s+\.target\s+(\w+)(?:\s*,\s*\w+)*(?:\s+\.address_size\s+\d+)?";
    FUNCTION = r"(?:\.(?:visible|weak|extern)\s+)*\.(entry|func)\b\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?(?:\([^()]*\)\s*)?([A-Za-z0-9_$%]+)\s*(?:\(([^()]*)\))?";
    VARIABLE = r"(\.extern\s+)?\.(?:global|const)\s[^=]*?\.[bsuf]\d+\s+([A-Za-z_$%][A-Za-z0-9_$]*)";
    PARAMETER = r"\.([bsuf]\d+)\s(?:.*\s)?([A-Za-z_$%][A-Za-z0-9_$]*)";
    FILE = r#"(?m)^\s*\.file\s+(\d+)\s+"((?:[^"\\\n]|\\.)*)""#;
    LOC = r"(?-u)\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:(?u:[^\n])*?inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?";
    NAME = r"[A-Za-z0-9_$%.]+";
    BOUND = r"(?-u)\.(maxntid|reqntid|minnctapersm|maxnreg)\s+(\d+(?:\s*,\s*\d+)*)";
}

pub fn module(text: &str) -> Result<Module, PtxError> {
    let code = COMMENT_OR_STRING
        .replace_all(text, |found: &regex::Captures| " ".repeat(found[0].len()))
        .into_owned();
    let error = |offset: usize, problem: &str| PtxError {
        line: text[..offset].matches('\n').count() + 1,
        problem: problem.into(),
    };
    let preamble = PREAMBLE.captures(&code).ok_or_else(|| error(0, "expected .version and .target"))?;
    let preamble_end = preamble.get_match().end();
    let number = |index: usize| {
        preamble[index].parse().map_err(|_| error(preamble_end, "the version is out of range"))
    };
    let version = (number(1)?, number(2)?);
    let target =
        preamble[3].parse().map_err(|_| error(preamble_end, &format!("unknown target {}", &preamble[3])))?;

    let (mut functions, mut variables, mut prototypes) = (Vec::new(), Vec::new(), Vec::new());
    let (mut item_start, mut position) = (preamble_end, preamble_end);
    while let Some(found) = code[position..].find([';', '{', '}', '=']) {
        let at = position + found;
        let head = &code[item_start..at];
        position = match code.as_bytes()[at] {
            b'{' => {
                let close = closing_brace(&code, at)
                    .ok_or_else(|| error(at, "this { is never closed; the file may be cut short"))?;
                functions.extend(function(&code, item_start..at, at + 1..close));
                close + 1
            }
            b'}' => return Err(error(at, "this } closes nothing")),
            // A pragma may stand between a kernel's parameters and its body.
            b';' if head.trim_end().ends_with(".pragma") => {
                position = at + 1;
                continue;
            }
            _ => {
                let end =
                    at + code[at..].find(';').ok_or_else(|| error(at, "this initial value never ends"))?;
                match FUNCTION.captures(&code[item_start..end]) {
                    Some(found) => {
                        prototypes.push((found[2].into(), item_start + found.get_match().start()..end + 1))
                    }
                    None => variables.extend(variable(&code[item_start..end])),
                }
                end + 1
            }
        };
        item_start = position;
    }
    if FUNCTION.is_match(&code[item_start..]) {
        return Err(error(code.len(), "the last function has no body; the file may be cut short"));
    }
    let by_name =
        functions.iter().enumerate().map(|(index, function)| (function.name.clone(), index)).collect();
    Ok(Module {
        text: text.into(),
        code,
        version,
        target,
        functions,
        variables,
        prototypes,
        preamble_end,
        by_name,
    })
}

fn closing_brace(code: &str, open: usize) -> Option<usize> {
    let mut depth = 0_usize;
    memchr::memchr2_iter(b'{', b'}', &code.as_bytes()[open..]).map(|offset| open + offset).find(|&at| {
        depth = if code.as_bytes()[at] == b'{' { depth + 1 } else { depth - 1 };
        depth == 0
    })
}

/// None for the other thing with braces, a `.section`.
fn function(code: &str, head: Range<usize>, body: Range<usize>) -> Option<Function> {
    let found = FUNCTION.captures(&code[head.clone()])?;
    let declarations = found.get(3).into_iter().flat_map(|list| list.as_str().split(','));
    let parameters = declarations
        .filter_map(|declaration| PARAMETER.captures(declaration))
        .map(|parts| Parameter { name: parts[2].into(), type_name: parts[1].into() });
    let directives = head.start + found.get_match().end()..head.end;
    let mut bounds = Bounds::default();
    for bound in BOUND.captures_iter(&code[directives.clone()]) {
        let product = bound[2]
            .split(',')
            .try_fold(1_u32, |product, factor| product.checked_mul(factor.trim().parse().ok()?));
        *match &bound[1] {
            "maxntid" => &mut bounds.max_threads,
            "reqntid" => &mut bounds.required_threads,
            "minnctapersm" => &mut bounds.min_blocks,
            _ => &mut bounds.max_registers,
        } = product;
    }
    Some(Function {
        name: found[2].into(),
        is_entry: &found[1] == "entry",
        parameters: parameters.collect(),
        bounds,
        span: head.start + found.get_match().start()..body.end + 1,
        directives,
        body,
        excerpt: Default::default(),
    })
}

fn variable(item: &str) -> Option<Variable> {
    let found = VARIABLE.captures(item).filter(|found| found.get(1).is_none())?;
    let character = |code: &str| code.trim().parse::<u8>().ok().filter(u8::is_ascii).map(char::from);
    let codes = item.split(['{', '}']).nth(1).filter(|_| item.contains(".b8"));
    Some(Variable {
        name: found[2].into(),
        initial_value: item.split_once('=').map_or("", |(_, value)| value.trim()).into(),
        text: codes.and_then(|codes| codes.split(',').map(character).collect()),
    })
}
