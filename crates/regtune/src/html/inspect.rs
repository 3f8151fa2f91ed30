//! The page of `inspect`.

use super::{Page, named};
use crate::inspect::Report;
use crate::system::labels::Labels;
use rayon::prelude::*;
use serde_json::{Value, json};

pub fn page(report: &Report, summary: String) -> Page {
    let labels = Labels::for_page(report.kernels.iter().map(|kernel| &*kernel.name));
    let kernels: Vec<Value> =
        report.kernels.par_iter().map(|kernel| named(&labels[&kernel.name], kernel)).collect();
    Page {
        command: "inspect",
        headline: summary.trim_end().into(),
        facts: vec!["Nothing was timed".into(), "More occupancy is not always faster".into()],
        notes: Vec::new(),
        data: Value::from_iter([("kernels", kernels.into()), ("findings", json!(report.findings))]),
    }
}
