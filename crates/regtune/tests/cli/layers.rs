//! Imports run one way. ARCHITECTURE.md describes these layers.

use regex::Regex;
use std::fs;
use std::path::Path;

/// A folder, its path as a module, and its modules from the lowest up.
const LAYERS: [(&str, &str, &str); 4] = [
    ("../regtune-core/src", "crate", "plural hardware code measure tuning review"),
    (
        "src",
        "crate",
        "system tools compile device occupancy inspect sweep explain tune edit gate html commands",
    ),
    ("src/tune", "crate::tune", "tuner report instance budget stored diagnosis lookahead measure proof run"),
    (
        "src/tune/measure",
        "crate::tune::measure",
        "isolation tallies target building variants testbed waste tally limit evidence advice self_check forced perturbed main_launch judge trials work",
    ),
];

#[test]
fn no_module_imports_a_higher_one() {
    let mut upward = Vec::new();
    for (folder, module, order) in LAYERS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let order: Vec<&str> = order.split(' ').collect();
        for entry in walkdir::WalkDir::new(&folder).into_iter().flatten() {
            let inside = entry.path().strip_prefix(&folder).unwrap().to_str().unwrap();
            let Some(file) = inside.strip_suffix(".rs").filter(|file| !file.contains("tests")) else {
                continue;
            };
            let steps: Vec<&str> =
                file.split('/').filter(|step| !["mod", "lib", "main"].contains(step)).collect();
            let Some(own) = steps.first() else { continue };
            let level = order
                .iter()
                .position(|name| name == own)
                .unwrap_or_else(|| panic!("{inside} is in no layer"));
            let (parent, higher) = ("super::".repeat(steps.len()), order[level + 1..].join("|"));
            if higher.is_empty() {
                continue;
            }
            let import =
                Regex::new(&format!(r"[^:](?:{module}::|{parent})(?:\{{(?:[^}}]*[ ,])?)?(?:{higher})\b"))
                    .unwrap();
            let text = fs::read_to_string(entry.path()).unwrap();
            upward.extend(import.find_iter(&text).map(|found| format!("{inside}:{}", found.as_str())));
        }
    }
    assert_eq!(upward, [""; 0]);
}
