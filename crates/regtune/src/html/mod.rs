//! `--html`: a report as one page that needs nothing else.
//!
//! Each command's module gives the heading and the data. `page.html` frames them, and the script of
//! the same name in `scripts/pages` draws the data when it is looked at.

mod assets;
pub mod edit;
pub mod explain;
pub mod inspect;
pub mod occupancy;
pub mod probe;
pub mod sweep;
pub mod tune;

use crate::explain::short_path;
use crate::system::output::count;
use crate::system::output_file::{OutputFile, starts_with_any};
use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::PathBuf;

/// How `page.html` starts. It tells our pages from other files.
const SIGNATURE: &str = "<!doctype html>\n<!-- A report by regtune. -->";

#[derive(clap::Args)]
pub struct Flag {
    /// Also write the report as one page that opens offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// Where the page goes, if one is wanted.
pub struct PageFile(Option<OutputFile>);

pub struct Page {
    command: &'static str,
    /// The verdict on the whole report.
    headline: String,
    /// What it was made from and with.
    facts: Vec<String>,
    notes: Vec<String>,
    data: Value,
}

impl Flag {
    pub fn open(&self) -> Result<PageFile> {
        let open = |path| OutputFile::new(path, "a page by regtune", "--html", starts_with_any(&[SIGNATURE]));
        self.html.as_deref().map(open).transpose().map(PageFile)
    }
}

impl PageFile {
    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |file| file.write(page().render()?.as_bytes()))
    }
}

impl Page {
    fn render(self) -> Result<String> {
        let Self { command, headline, facts, notes, data } = self;
        let data = Value::from_iter([("architectures", occupancy::architectures()), ("report", data)]);
        let values = context! {
            command,
            headline,
            facts,
            notes,
            // Without a "<", nothing in a name can end the script element or open a comment in it.
            data => data.to_string().replace('<', "\\u003c"),
            version => env!("CARGO_PKG_VERSION"),
            styles => assets::STYLES.to_vec(),
            chart_library => assets::CHART_LIBRARY,
            modules => assets::MODULES.iter().map(|&(name, source)| context! { name, source }).collect::<Vec<_>>(),
            licences => assets::LICENCES.iter().map(|&(name, text)| context! { name, text }).collect::<Vec<_>>(),
        };
        // The name's ending turns HTML escaping on.
        Ok(Environment::new().render_named_str("page.html", include_str!("page.html"), values)?)
    }
}

/// A kernel's JSON, with its name and paths as the terminal shows them.
fn named(label: &str, kernel: &impl Serialize) -> Value {
    let mut kernel = json!(kernel);
    kernel["short_name"] = label.into();
    shorten_paths(&mut kernel);
    kernel
}

/// The compiler records whole paths, which mean nothing to those that the page is sent to.
fn shorten_paths(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(shorten_paths),
        Value::Object(fields) => {
            if let Some(Value::String(file)) = fields.get_mut("file") {
                *file = short_path(file);
            }
            fields.values_mut().for_each(shorten_paths);
        }
        _ => {}
    }
}

/// What a table with these symbols holds. A kernel has a row for each architecture, file or toolkit.
pub fn rows_in_words<'a>(symbols: impl ExactSizeIterator<Item = &'a String>) -> String {
    let (rows, kernels) = (symbols.len(), symbols.collect::<HashSet<_>>().len());
    match rows == kernels {
        true => count(rows, "kernel"),
        false => format!("{} of {}", count(rows, "build"), count(kernels, "kernel")),
    }
}

/// Notes that are written to follow "note: " in a terminal.
fn as_notes(notes: &[String]) -> Vec<String> {
    notes.iter().map(|note| format!("Note: {note}.")).collect()
}
