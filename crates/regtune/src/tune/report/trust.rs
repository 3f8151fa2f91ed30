//! What a patch was compared on, and what it still assumes.

use super::KernelReport;
use crate::system::output::count;
use regtune_core::measure::comparison::Coverage;
use regtune_core::tuning::write::conditions::ON_EVERY_GPU;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Of the whole patched program with the original.
#[derive(Clone, Serialize, Deserialize)]
pub struct Comparison {
    /// The tuned one first.
    pub commands: Vec<String>,
    /// The project's own tests, which passed.
    pub check: Option<String>,
    /// False if some edits were allowed to change rounding. The others were held to the same bits first.
    pub is_exact: bool,
    #[serde(flatten)]
    pub coverage: Coverage,
}

impl Comparison {
    /// Words alone, such as "done", say nothing of the results. Nor do a few numbers beside others that vary.
    pub fn has_no_data(&self) -> bool {
        let Coverage { copies, files, lines_with_numbers, varying, .. } = self.coverage;
        copies + files == 0 && (lines_with_numbers == 0 || varying > 0)
    }

    pub fn sentences(&self) -> String {
        self.sentences_for("patched", true)
    }

    /// `other` is the word for the program that is not the original.
    pub fn sentences_for(&self, other: &str, has_launches: bool) -> String {
        let Coverage { copies, lines, files, varying, .. } = self.coverage;
        let commands: Vec<String> = self.commands.iter().map(|command| format!("`{command}`")).collect();
        let mut compared = vec!["its exit status".to_owned()];
        if self.is_exact && has_launches {
            compared.push("its launches".into());
        }
        let copies_text = if copies == 1 { "1 copy".into() } else { format!("{copies} copies") };
        let parts = [
            (copies, copies_text + " to the host"),
            (lines, count(lines, "line") + " of output"),
            (files, count(files, "file")),
        ];
        compared.extend(parts.into_iter().filter(|(number, _)| *number > 0).map(|(_, text)| text));
        let but = if self.is_exact { "times" } else { "times and rounding" };
        let mut text = format!(
            "As {}, the {other} program matches the original but for {but}: {}.",
            commands.join(" and "),
            compared.join(", ")
        );
        if varying > 0 {
            text += &format!(
                " {varying} more of its copies, lines or files vary by themselves, and were not compared."
            );
        }
        text + &self.check.as_ref().map_or(String::new(), |check| format!(" It passes `{check}`."))
    }
}

/// Those of the whole patch, and then each kernel's.
pub fn assumptions(kernels: &[KernelReport], comparison: Option<&Comparison>) -> Vec<String> {
    let mut all = Vec::new();
    match comparison {
        _ if !kernels.iter().any(|kernel| kernel.patched) => {}
        None => all.push("The patch was NOT run in the program, only compiled and replayed. To prove it, give --build and the program.".into()),
        Some(own) if own.has_no_data() => {
            all.push("No data of the program is steady enough to compare, so its results rest on the replay. A fixed seed would help.".into())
        }
        Some(own) if !own.is_exact => {
            all.push("Some edits may change rounding, so the whole program's numbers were not compared bit for bit.".into())
        }
        Some(_) => {}
    }
    let is_general = |own: &String| own == ON_EVERY_GPU;
    all.extend(kernels.iter().flat_map(|kernel| &kernel.assumptions).find(|own| is_general(own)).cloned());
    let names = super::names_of(kernels);
    for kernel in kernels {
        let own = kernel.assumptions.iter().filter(|own| !is_general(own));
        all.extend(own.map(|own| format!("{}: {own}", &names[&kernel.name])));
    }
    all
}

/// Without the program's folder, which is often a temporary one.
pub fn command_line(command: &[String]) -> String {
    let Some((program, arguments)) = command.split_first() else { return String::new() };
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    [&[name.into_owned()], arguments].concat().join(" ")
}
