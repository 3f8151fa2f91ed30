//! The page of `sweep`.

use super::{Page, as_notes, named, rows_in_words};
use crate::sweep::report::{KernelReport, Report};
use crate::system::labels::Labels;
use serde_json::{Value, json};

pub fn page(report: &Report, dynamic_shared_bytes: u32) -> Page {
    let labels = Labels::for_page(report.kernels.iter().map(|kernel| &*kernel.name));
    let kernel = |kernel: &KernelReport| {
        let mut data = named(&labels[&kernel.name], kernel);
        for (index, variant) in kernel.variants.iter().enumerate() {
            data["variants"][index]["label"] = variant.settings.to_string().into();
        }
        for (index, refusal) in kernel.not_compiled.iter().enumerate() {
            data["not_compiled"][index]["label"] = refusal.settings.to_string().into();
        }
        data["ptxas_version"] = report.toolkits[kernel.toolkit].ptxas_version.clone().into();
        data["dynamic_shared_bytes"] = dynamic_shared_bytes.into();
        data
    };
    let versions: Vec<&str> = report.toolkits.iter().map(|toolkit| &*toolkit.ptxas_version).collect();
    let gaining = report.kernels.iter().filter(|kernel| gains_for_free(kernel)).count();
    Page {
        command: "sweep",
        headline: match (gaining, report.kernels.len()) {
            _ if report.kernels.iter().all(|kernel| kernel.variants.is_empty()) => {
                "No variant was compiled.".into()
            }
            (0, _) if !report.kernels.iter().any(can_gain) => "No setting gives more occupancy.".into(),
            (0, _) => {
                "Every setting that gives more occupancy spills more, to local or to shared memory.".into()
            }
            (_, 1) => "A setting gives more occupancy without more spills.".into(),
            _ => format!(
                "Of {}, {gaining} can have more occupancy without more spills.",
                rows_in_words(report.kernels.iter().map(|kernel| &kernel.name))
            ),
        },
        facts: vec!["Nothing was timed".into(), format!("ptxas {}", versions.join(" and "))],
        notes: as_notes(&report.notes),
        data: json!({ "kernels": report.kernels.iter().map(kernel).collect::<Value>() }),
    }
}

fn can_gain(kernel: &KernelReport) -> bool {
    kernel.variants.iter().any(|own| own.resources.occupancy > kernel.variants[0].resources.occupancy)
}

fn gains_for_free(kernel: &KernelReport) -> bool {
    let Some(now) = kernel.variants.first().map(|as_is| as_is.resources) else { return false };
    kernel.variants.iter().map(|variant| variant.resources).any(|then| {
        // Spills to shared memory show as more of that. Where spills are unknown, the stack holds them.
        let spills =
            then.spill_store_bytes.zip(now.spill_store_bytes).or(then.stack_bytes.zip(now.stack_bytes));
        then.occupancy > now.occupancy
            && then.shared_bytes <= now.shared_bytes
            && spills.is_some_and(|(then, now)| then <= now)
    })
}
