//! Reads the nvcc commands of a `compile_commands.json`.

use super::compile::Compile;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::fs;
use std::path::{self, Path, PathBuf};

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// Never none.
pub fn compiles(database: &Path) -> Result<Vec<Compile>> {
    let name = database.display();
    let text = fs::read_to_string(database).with_context(|| format!("cannot read {name}"))?;
    let entries: Vec<Entry> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{name} is not a compilation database"))?;
    let mut compiles = Vec::new();
    for Entry { directory, command, arguments } in entries {
        let words = arguments
            .or_else(|| shlex::split(&command?))
            .with_context(|| format!("an entry of {name} has no readable command"))?;
        // A launcher such as ccache may come first.
        if let Some(nvcc) = words.iter().position(|word| Path::new(word).ends_with("nvcc")) {
            let folder = path::absolute(database)?.with_file_name("").join(directory);
            let program = if words[nvcc].contains('/') { folder.join(&words[nvcc]) } else { "nvcc".into() };
            compiles.extend(Compile::parse(program, folder, &words[nvcc + 1..]));
        }
    }
    ensure!(!compiles.is_empty(), "{name} has no nvcc command for a CUDA source");
    Ok(compiles)
}
