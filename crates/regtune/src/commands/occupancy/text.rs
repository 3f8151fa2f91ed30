//! The calculator's answer for people: the result, its arithmetic, what to change, then charts.

use super::{Report, Waves, charts, steps};
use crate::system::output::count;
use regtune_core::hardware::arch::{Limits, SHARED_WITHOUT_OPT_IN, WARP_SIZE};
use regtune_core::hardware::occupancy::advice::{self, Headroom};
use regtune_core::hardware::occupancy::{Block, Limiter, occupancy, percent};

const NOT_THE_GOAL: &str = "Calculated, not measured. More occupancy is not always faster, because fewer registers can\n\
                            mean spills. `regtune tune` times the choices on a GPU.\n";

pub fn render(report: &Report, limits: &Limits, block: &Block) -> String {
    let (answer, steps) = (answer(report) + "\n", steps::table(limits, block));
    if report.result.blocks_per_sm == 0 {
        return format!("{answer}{}\n\n{steps}", advice::obstacles(limits, block).join("\n"));
    }
    let lines = advice(report, limits, block).into_iter().flat_map(|(topic, lines)| {
        let lines = lines.into_iter().enumerate();
        lines.map(move |(index, line)| format!("{:<11}{line}\n", if index == 0 { topic } else { "" }))
    });
    [answer, steps, lines.collect(), charts::draw(limits, block), NOT_THE_GOAL.into()].join("\n")
}

pub fn answer(report: &Report) -> String {
    let result = &report.result;
    let device = report.gpu.map_or(report.arch.to_string(), |gpu| format!("{gpu} ({})", report.arch));
    if result.blocks_per_sm == 0 {
        return format!("This block cannot launch on {device}.");
    }
    let limiters: Vec<String> = result.limiters.iter().map(Limiter::to_string).collect();
    format!(
        "{}% occupancy on {device}: {} and {} of {} warps per SM, limited by {}.",
        percent(result.occupancy),
        count(result.blocks_per_sm as usize, "block"),
        result.warps_per_sm,
        result.max_warps_per_sm,
        limiters.join(" and ")
    )
}

/// Sentences by topic.
fn advice(report: &Report, limits: &Limits, block: &Block) -> Vec<(&'static str, Vec<String>)> {
    let with = |registers| Block { registers, ..*block };
    let mut topics = vec![
        ("Registers", headroom(limits, report.result.register_headroom, block.registers, "", with)),
        ("Shared", shared_advice(report, limits, block)),
        ("Block", block_advice(report, limits, block)),
    ];
    topics.extend(advice_on_the_gpu(report));
    topics
}

/// The topics that need more than the block: a probe, or the grid.
pub fn advice_on_the_gpu(report: &Report) -> Vec<(&'static str, Vec<String>)> {
    if report.result.blocks_per_sm == 0 {
        return Vec::new();
    }
    vec![
        ("Latency", latency(report)),
        ("Grid", report.grid.as_ref().map(|grid| grid_advice(grid, report)).unwrap_or_default()),
    ]
}

fn headroom(
    limits: &Limits,
    room: Headroom,
    used: u32,
    unit: &str,
    with: impl Fn(u32) -> Block,
) -> Vec<String> {
    let outcome = |amount| {
        let result = occupancy(limits, &with(amount));
        match result.blocks_per_sm {
            0 => "cannot launch".to_owned(),
            blocks => format!("gives {} ({}%)", count(blocks as usize, "block"), percent(result.occupancy)),
        }
    };
    let shed = room
        .to_shed
        .map(|shed| format!("Shedding {shed}{unit}, to {}, {}.", used - shed, outcome(used - shed)));
    let free = room.free.map(|free| {
        let spare = if free == 0 { "None to spare".to_owned() } else { format!("{free}{unit} to spare") };
        format!("{spare}: {} {}.", used + free + 1, outcome(used + free + 1))
    });
    shed.into_iter().chain(free).collect()
}

fn latency(report: &Report) -> Vec<String> {
    match &report.latency_hiding {
        Some(hiding) => [&hiding.sentences[..], &[format!("Predicted from {}.", hiding.basis)]].concat(),
        None => vec![
            "Unknown for this architecture. `regtune probe --save FILE` measures it, for --probe FILE."
                .into(),
        ],
    }
}

fn shared_advice(report: &Report, limits: &Limits, block: &Block) -> Vec<String> {
    let with = |shared_bytes| Block { shared_bytes, ..*block };
    let mut lines = headroom(limits, report.result.shared_headroom, block.shared_bytes, " bytes", with);
    if block.shared_bytes > SHARED_WITHOUT_OPT_IN {
        lines.push(
            "Above 48 KiB it must be dynamic, with cudaFuncAttributeMaxDynamicSharedMemorySize set.".into(),
        );
    }
    lines
}

fn block_advice(report: &Report, limits: &Limits, block: &Block) -> Vec<String> {
    let mut lines = Vec::new();
    let whole = block.warps() * WARP_SIZE;
    if whole != block.threads {
        let idle = count((whole - block.threads) as usize, "lane");
        lines.push(format!(
            "{} is not a multiple of 32: it costs as much as {whole}, with {idle} idle.",
            block.threads
        ));
    }
    let sizes = &report.result.best_block_sizes;
    let best = occupancy(limits, &Block { threads: sizes[0], ..*block }).occupancy;
    let sizes: Vec<String> = sizes.iter().map(u32::to_string).collect();
    lines.push(format!("Best sizes, at {}%: {}.", percent(best), sizes.join(", ")));
    lines.push(format!("The largest that launches is {}.", report.result.max_threads_per_block));
    lines
}

fn grid_advice(grid: &Waves, report: &Report) -> Vec<String> {
    let Waves { blocks, sms, blocks_per_wave, waves } = *grid;
    let sm_count = count(sms as usize, "SM");
    let mut lines = vec![format!("{waves:.2} waves of {blocks_per_wave} blocks on {sm_count}.")];
    if waves < 1.0 {
        let reached = percent(report.result.occupancy * waves);
        let idle = u64::from(sms).checked_sub(blocks).filter(|&idle| idle > 0);
        let idle = idle.map(|idle| format!(", and leaves {} idle", count(idle as usize, "SM")));
        lines.push(format!(
            "Warning: the grid is too small to fill the GPU. It reaches {reached}% occupancy{}.",
            idle.unwrap_or_default()
        ));
    } else if blocks % blocks_per_wave != 0 {
        lines.push(format!("The last wave has {}.", count((blocks % blocks_per_wave) as usize, "block")));
    }
    lines
}
