//! Reads the text that nvdisasm prints.

use super::{Code, Instruction, Routine};
use crate::code::flow::Flow;
use std::collections::HashMap;

/// The code of each function that has its own section, by symbol. One without life ranges, which
/// a new nvdisasm does not give for old cubins, is left out.
pub fn parse(listing: &str) -> HashMap<String, Code> {
    let sections = listing.split("\t.section\t.text.").skip(1);
    sections.filter_map(|text| Some((text.split_once(',')?.0.to_owned(), section(text)?))).collect()
}

fn section(text: &str) -> Option<Code> {
    let (mut instructions, mut routines) = (Vec::new(), Vec::<Routine>::new());
    let (mut labels, mut symbols) = (HashMap::new(), HashMap::new());
    let mut marks_start = None;
    for line in text.lines() {
        let (statement, columns) = line.split_once("//").unwrap_or((line, ""));
        // General registers are the first column. Its header is like " # 0123456789".
        let column = columns.split('|').nth(1).unwrap_or_default();
        marks_start = marks_start.or(column.find('#').map(|at| at + 2));
        let statement = statement.trim();
        if let Some(symbol) = statement.strip_prefix(".type").and_then(|rest| rest.strip_suffix(",@function"))
        {
            symbols.insert(symbol.trim(), routines.len());
            routines.push(Routine {
                name: own_name(symbol.trim()).into(),
                instructions: instructions.len()..instructions.len(),
                busiest_call: None,
                is_recursive: false,
                touches: Vec::new(),
            });
        } else if let Some(label) = statement.strip_suffix(':') {
            labels.insert(label, instructions.len());
        } else if let Some(mut instruction) = instruction(statement) {
            let (count, marks) = column.split_at_checked(marks_start?).unwrap_or_default();
            instruction.live_registers = count.trim().parse().unwrap_or(0);
            instruction.marks = marks.trim_end().into();
            instruction.routine = routines.len().checked_sub(1)?;
            routines[instruction.routine].instructions.end += 1;
            instructions.push(instruction);
        }
    }
    let successors = instructions.iter().enumerate().map(|(at, own)| successors(own, at, &labels));
    let flow = Flow::new(successors.collect());
    let mut code = Code { instructions, routines, flow };
    link_calls(&mut code, &symbols);
    add_loop_depths(&mut code);
    (!code.instructions.is_empty()).then_some(code)
}

/// `$kernel$callee` is a kernel's own copy of a function.
fn own_name(symbol: &str) -> &str {
    symbol.strip_prefix('$').and_then(|rest| rest.split_once('$')).map_or(symbol, |(_, name)| name)
}

/// `/*0140*/ @P0 STL [R1], R13 (*"SpillRefill"*);`
fn instruction(statement: &str) -> Option<Instruction> {
    let (offset, text) = statement.strip_prefix("/*")?.split_once("*/")?;
    // Before Volta, braces pair instructions that issue together.
    let mut words = text.trim_matches([' ', '{', '}', ';']).split_whitespace().peekable();
    let is_guarded = words.next_if(|word| word.starts_with('@')).is_some();
    Some(Instruction {
        offset: u64::from_str_radix(offset, 16).ok()?,
        opcode: words.next()?.into(),
        operands: words.filter(|word| !word.contains("SpillRefill")).collect::<Vec<_>>().join(" "),
        is_guarded,

        ..Instruction::default()
    })
}

fn successors(instruction: &Instruction, at: usize, labels: &HashMap<&str, usize>) -> Vec<usize> {
    let name = instruction.name();
    // ptxas also leaves a long loop by a call to a label.
    let jumps = matches!(name, "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "CALL" | "SYNC" | "BRK" | "CONT");
    let words = instruction.operands.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    let mut targets: Vec<usize> = words
        .filter(|word| jumps && word.starts_with(".L"))
        .filter_map(|word| labels.get(word))
        .copied()
        .collect();
    let has_condition = instruction.is_guarded || name == "BRA" && instruction.operands.contains(',');
    if has_condition || targets.is_empty() && !matches!(name, "EXIT" | "RET") {
        targets.push(at + 1);
    }
    targets
}

fn link_calls(code: &mut Code, symbols: &HashMap<&str, usize>) {
    for at in 0..code.instructions.len() {
        let instruction = &code.instructions[at];
        let touches = &mut code.routines[instruction.routine].touches;
        touches.resize(touches.len().max(instruction.marks.len()), false);
        if !matches!(instruction.name(), "CALL" | "CAL" | "JCAL") {
            instruction
                .occupied()
                .for_each(|register| touches[register] |= instruction.mark(register) != b':');
            continue;
        }
        // A call through a register names only the base of its address.
        let symbol = instruction.operands.strip_prefix("`(").and_then(|rest| rest.strip_suffix(')'));
        let Some(symbol) = symbol.filter(|symbol| !symbol.starts_with(".L")) else { continue };
        // The listing ends with the symbols that other files define.
        let callee =
            symbols.get(symbol).copied().filter(|&index| !code.routines[index].instructions.is_empty());
        match callee.map(|index| (index, &mut code.routines[index])) {
            Some((index, routine)) if index == instruction.routine => routine.is_recursive = true,
            Some((_, routine)) => {
                let is_busier =
                    |&other: &usize| code.instructions[other].live_registers >= instruction.live_registers;
                routine.busiest_call = routine.busiest_call.filter(is_busier).or(Some(at));
            }
            None => {}
        }
        code.instructions[at].callee = Some((own_name(symbol).into(), callee));
    }
}

fn add_loop_depths(code: &mut Code) {
    let loops = code.flow.loops(code.routines.iter().map(|routine| routine.instructions.start));
    let depths = code.flow.depths(&loops);
    let mut around = vec![0; code.routines.len()];
    for (at, instruction) in code.instructions.iter().enumerate() {
        if let Some((_, Some(callee))) =
            instruction.callee.as_ref().filter(|call| call.1 != Some(instruction.routine))
        {
            around[*callee] = code.call_path(at).map(|call| depths[call]).sum::<u32>().max(around[*callee]);
        }
    }
    for (instruction, depth) in code.instructions.iter_mut().zip(depths) {
        instruction.loop_depth = depth + around[instruction.routine];
    }
}
