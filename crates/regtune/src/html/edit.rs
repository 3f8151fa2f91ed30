//! The page of `try`. Its sentences and figures are those of the terminal.

use super::Page;
use crate::edit::report::Report;
use crate::edit::text;
use crate::system::labels::Labels;
use crate::system::output::count;
use serde_json::{Value, json};

pub fn page(report: &Report) -> Page {
    let labels = Labels::for_page(report.kernels.iter().map(|kernel| &*kernel.name));
    let rows = report.kernels.iter().map(|own| json!({ "name": &labels[&own.name], "cells": text::cells(own), "speedup": own.times.map(|own| own.speedup.estimate) }));
    Page {
        command: "try",
        headline: text::headline(report).replace("x (", "× ("),
        facts: vec![
            format!("Measured on {} ({})", report.device.name, report.device.arch),
            count(report.files.len(), "edited file"),
        ],
        notes: Vec::new(),
        data: json!({
            "reasons": text::reasons(report),
            "columns": text::COLUMNS,
            "kernels": rows.collect::<Value>(),
            "unchecked": report.unchecked,
            "basis": text::basis(report),
            "files": report.files,
        }),
    }
}
