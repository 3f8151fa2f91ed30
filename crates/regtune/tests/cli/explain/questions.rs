//! The figures and claims of docs/questions.md.

use super::{explain, findings, list, number, read, tool};
use crate::support::Workspace;
use regtune_core::code::cubin::machine_code;
use serde_json::Value;
use std::fs;

#[test]
fn the_answers_hold_on_the_pinned_toolkit() {
    let workspace = Workspace::new();
    workspace.write("questions.cu", read("docs/questions.cu"));
    let [plain, zero, capped] = ["", "-maxrregcount=0", "-maxrregcount=32"].map(|flag| {
        tool(&workspace, "nvcc", &format!("-arch=sm_90 -cubin {flag} questions.cu -o k{flag}.cubin"));
        fs::read(workspace.path(&format!("k{flag}.cubin"))).unwrap()
    });
    let [without_flag, with_flag] = ["k.cubin", "k-maxrregcount=32.cubin"]
        .map(|file| explain(&workspace, &format!("{file} --json")).json());
    let kernel = |report: &Value, name: &str| {
        list(&report["kernels"]).iter().find(|own| own["name"] == name).unwrap().clone()
    };
    let code = |cubin, name| machine_code(cubin, name).unwrap();

    let page = read("docs/questions.md");
    let rows = page.lines().filter(|line| line.starts_with("| `"));
    let rows: Vec<Vec<&str>> =
        rows.map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect()).collect();
    assert_eq!(rows.len(), list(&without_flag["kernels"]).len());
    for row in rows {
        let (own, with_flag) = (kernel(&without_flag, row[1]), kernel(&with_flag, row[1]));
        let figure = |kernel: &Value, field: &str| number(&kernel[field]).to_string();
        let real = match row[..] {
            [_, name, _, _, _, _, _] => {
                let is_same = code(&plain, name) == code(&plain, "plain");
                vec![
                    figure(&own, "registers"),
                    figure(&own, "peak_live_registers"),
                    if is_same { "yes" } else { "no" }.into(),
                ]
            }
            _ => [&own, &with_flag]
                .iter()
                .flat_map(|own| [figure(own, "registers"), figure(own, "spill_store_bytes")])
                .collect(),
        };
        assert_eq!(row[3..row.len() - 1], real, "{}", row[1]);
        assert_eq!(code(&zero, row[1]), code(&plain, row[1]), "-maxrregcount=0 changes {}", row[1]);
    }
    assert_ne!(code(&capped, "uncapped"), code(&plain, "uncapped"));
    let calls =
        ["device_function", "noinline_function"].map(|name| findings(&kernel(&without_flag, name)).len());
    assert_eq!(calls, [0, 1]);
}
