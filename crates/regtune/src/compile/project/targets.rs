//! What nvcc's `-arch`, `-code` and `-gencode` put into a program.

use regtune_core::hardware::arch::Arch;
use std::collections::BTreeSet;

/// Each virtual architecture with the codes that are made from it. `options` are pairs of a name and its value.
fn pairs(options: &[String]) -> Vec<(&str, String)> {
    let values_of = |names: [&'static str; 2]| {
        options.chunks(2).filter(move |option| names.contains(&&*option[0])).map(|option| option[1].as_str())
    };
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for pair in values_of(["-gencode", "--generate-code"]) {
        let Some((arch, codes)) = pair.split_once("code=") else { continue };
        pairs.push((
            arch.trim_start_matches(['"', '\'']).trim_start_matches("arch=").trim_end_matches(','),
            codes.into(),
        ));
    }
    if let Some(arch) = values_of(["-arch", "--gpu-architecture"]).next_back() {
        let codes: Vec<&str> = values_of(["-code", "--gpu-code"]).collect();
        let shorthand = format!("{arch},{}", arch.replace("sm_", "compute_"));
        pairs.push((arch, if codes.is_empty() { shorthand } else { codes.join(",") }));
    }
    pairs
}

/// Whether all the commands together name no more than one architecture.
pub fn name_one_gpu<'a>(commands: impl Iterator<Item = &'a [String]>) -> bool {
    let mut named = BTreeSet::new();
    for (arch, codes) in commands.flat_map(pairs) {
        if arch.starts_with("all") {
            return false;
        }
        let words = codes.split(['[', ']', ',', '"']).chain([arch]);
        named.extend(words.filter_map(|word| Some(word.parse::<Arch>().ok()?.plain())));
    }
    named.len() <= 1
}

/// Whether the output holds the PTX from which the code for `gpu` is made.
pub fn keeps_ptx(options: &[String], gpu: Arch) -> bool {
    let pairs = pairs(options);
    // `all` and `all-major` keep PTX for the newest architecture only.
    if pairs.iter().any(|(arch, _)| ["native", "all", "all-major"].contains(arch)) {
        return false;
    }
    // Each machine code with the target of its PTX, and the targets whose PTX is kept.
    let (mut machine_codes, mut kept) = (Vec::new(), Vec::new());
    for (arch, codes) in &pairs {
        let Ok(target) = arch.parse::<Arch>() else { continue };
        for code in codes.split(['[', ']', ',', '"']) {
            match code.parse::<Arch>() {
                Ok(real) if code.starts_with("sm_") => machine_codes.push((real, target)),
                Ok(_) if code.starts_with("compute_") => kept.push(target),
                _ => {}
            }
        }
    }
    let running = machine_codes.into_iter().filter(|(real, _)| real.runs_on(gpu)).max();
    running.is_none_or(|(_, target)| kept.contains(&target))
}
