//! The page of `explain`.

use super::{Page, as_notes, named, rows_in_words};
use crate::explain::Report;
use crate::system::labels::Labels;
use crate::system::output::count;
use regtune_core::code::names;
use serde_json::Value;

pub fn page(report: &Report) -> Page {
    let findings = match report.kernels.iter().map(|kernel| kernel.findings.len()).sum() {
        0 => "no findings".into(),
        number => count(number, "finding"),
    };
    let headline = match report.kernels.as_slice() {
        [only] => {
            format!(
                "{} takes {} registers, with {findings}.",
                names::short(&only.name),
                only.figures.registers
            )
        }
        kernels => format!("{}, with {findings}.", rows_in_words(kernels.iter().map(|kernel| &kernel.name))),
    };
    let labels = Labels::for_page(report.kernels.iter().map(|kernel| &*kernel.name));
    let kernels: Value = report.kernels.iter().map(|kernel| named(&labels[&kernel.name], kernel)).collect();
    Page {
        command: "explain",
        headline,
        facts: vec!["Nothing was timed".into(), "Every figure is from the compiled code".into()],
        notes: as_notes(&report.notes),
        data: Value::from_iter([("kernels", kernels)]),
    }
}
