//! Finds the integers in an argument that is a struct, by laying out its definition.
//!
//! A wrong layout does no harm: the kernel checks each value when it runs, and the path then gains nothing.

use crate::code::source::{Kind, SourceFile};
use crate::tuning::{Choice, Kernel, KernelSource};
use std::ops::Range;

struct Field<'a> {
    name: &'a str,
    bytes: Range<usize>,
    is_integer: bool,
}

/// Those that the body names, with their values in the recorded launch.
pub(super) fn integers(kernel: &Kernel) -> Vec<Choice> {
    let Ok(source @ KernelSource { file, definition, .. }) = kernel.source else { return Vec::new() };
    let parameters = file.parameters(definition);
    let mut choices = Vec::new();
    // A graph may change its arguments unseen.
    if kernel.arguments.is_none() || parameters.len() != kernel.recording.arguments.len() {
        return choices;
    }
    for (index, parameter) in parameters.iter().enumerate() {
        let Some(parameter) = parameter else { continue };
        let (argument, own_name) = (&kernel.recording.arguments[index], file.word(parameter.name));
        let type_name =
            file.words(parameter.declaration.start..parameter.name).filter(|word| *word != "const").last();
        for field in fields_of(source, type_name.unwrap_or_default()).into_iter().filter(|own| own.is_integer)
        {
            // Another build may lack a field that is named only under an `#if`.
            let is_named =
                source.certain_tokens().any(|at| file.words(at..at + 3).eq([own_name, ".", field.name]));
            let Some(bytes) = argument.get(field.bytes).filter(|_| is_named) else { continue };
            let value = bytes.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
            if value < 1 << (8 * bytes.len() - 1).min(31) {
                let name = format!("{own_name}.{}", field.name);
                choices.push(Choice::Argument { parameter: index, name, value, literal: value.to_string() });
            }
        }
    }
    choices
}

/// As far as the sizes of their types are known.
fn fields_of<'a>(source: &'a KernelSource, type_name: &str) -> Vec<Field<'a>> {
    let Some((file, body)) =
        source.files.iter().find_map(|file| Some((&**file, struct_body(file, type_name)?)))
    else {
        return Vec::new();
    };
    let (mut fields, mut start, mut offset) = (Vec::new(), body.start, 0_usize);
    for end in file.outside_brackets(body).filter(|&at| matches!(file.word(at), ";" | "{" | ":")) {
        let member = std::mem::replace(&mut start, file.partner(end).unwrap_or(end) + 1)..end;
        let is_no_field = |word| matches!(word, "(" | "static" | "using" | "typedef" | "public" | "private");
        if member.is_empty() || file.words(member.clone()).any(is_no_field) {
            continue;
        }
        let declarators = file.split_at_commas(member, true);
        for own in &declarators {
            let name = file
                .outside_brackets(own.clone())
                .take_while(|&at| file.word(at) != "=")
                .last()
                .unwrap_or(own.start);
            let is_pointer = file.words(own.start..name).any(|word| word == "*");
            let kind = if is_pointer { Some((8, false)) } else { number_type(file, declarators[0].clone()) };
            let Some((size, is_integer)) = kind.filter(|_| file.tokens[name].kind == Kind::Word) else {
                return fields;
            };
            offset = offset.next_multiple_of(size) + size;
            fields.push(Field { name: file.word(name), bytes: offset - size..offset, is_integer });
        }
    }
    fields
}

/// Of `struct Name { ... }` or `typedef struct { ... } Name;`.
fn struct_body(file: &SourceFile, name: &str) -> Option<Range<usize>> {
    (1..file.tokens.len()).filter(|&at| file.word(at) == name).find_map(|at| {
        let opening = match (file.word_before(at), file.word(at + 1)) {
            ("struct" | "class", "{") => at + 1,
            ("}", ";") => file.partner(at - 1)?,
            _ => return None,
        };
        Some(opening + 1..file.partner(opening)?)
    })
}

/// Its size, and whether it is an integer.
fn number_type(file: &SourceFile, declaration: Range<usize>) -> Option<(usize, bool)> {
    const TYPES: [(&[&str], usize, bool); 6] = [
        (&["double"], 8, false),
        (&["float"], 4, false),
        (&["long", "size_t", "int64_t", "uint64_t"], 8, true),
        (&["short", "int16_t", "uint16_t"], 2, true),
        (&["char", "bool", "int8_t", "uint8_t"], 1, true),
        (&["int", "unsigned", "int32_t", "uint32_t"], 4, true),
    ];
    if file.words(declaration.clone()).any(|word| word == "<" || word.starts_with('#')) {
        return None;
    }
    let is_named = |names: &[&str]| file.words(declaration.clone()).any(|word| names.contains(&word));
    TYPES.into_iter().find(|(names, ..)| is_named(names)).map(|(_, size, is_integer)| (size, is_integer))
}
