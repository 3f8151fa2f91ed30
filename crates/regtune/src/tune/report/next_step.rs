//! Whether more effort on a kernel is worthwhile, and where. A busy kernel may still do needless work,
//! so none is ever called optimal.

use super::limit::{Excess, Limit, State};
use super::{KernelReport, Verdict};
use regtune_core::code::ptx::counting::Space;
use regtune_core::hardware::limit::{Bound, Uncounted, Unit};
use regtune_core::hardware::occupancy::percent;
use regtune_core::tuning::language::generator;

/// With less of the GPU time, no gain in a kernel shows in the program.
const LEAST_SHARE: f64 = 0.02;

/// From here on, only less work helps much.
const NEAR_PEAK: f64 = 0.8;

/// A part of a unit's work that is large enough to start with.
const LARGE_PART: f64 = 0.3;

/// Between two atomics. They take less time than one of those.
const FEW_INSTRUCTIONS: f64 = 100.0;

/// With less, more warps are the first thing to try against latency.
const LOW_OCCUPANCY: f64 = 0.3;

/// A gain that was measured and is not in the patch comes before any guess, if it is this large.
const LARGE_GAIN: f64 = 1.2;

const WORTHWHILE: &str = "More effort should pay.";
const PROFILE: &str = "Profile it with Nsight Compute to see whether more effort would pay.";
const TUNE_AGAIN: &str = "Tune again with the edits applied, to see what limits it then.";

/// Whether it is worthwhile, where that is known, and what to do.
type Step = (Option<&'static str>, String);

/// For the kernel as the verdict leaves it. Every `keep` has one.
pub fn next_step(kernel: &KernelReport) -> Option<String> {
    let is_edited = kernel.verdict == Verdict::Faster;
    let limit = kernel.limit.as_ref();
    let state = limit.and_then(|own| if is_edited { own.after.as_ref() } else { Some(&own.before) });
    let (worth, action) = match (gain_left_out(kernel), limit.zip(state)) {
        _ if let Some(framework) = generator(kernel.language)
            && kernel.verdict == Verdict::Keep =>
        {
            for_generated(framework, state)
        }
        (Some(action), _) => (Some(WORTHWHILE), action),
        (None, Some((limit, state))) => from_limit(limit, state),
        _ if kernel.verdict == Verdict::Keep => (None, PROFILE.into()),
        _ if is_edited && limit.is_some() => (None, TUNE_AGAIN.into()),
        _ => return None,
    };
    Some(match worth {
        _ if kernel.share < LEAST_SHARE => {
            format!(
                "It takes under {}% of the GPU time, so other kernels come first. {action}",
                percent(LEAST_SHARE)
            )
        }
        Some(worth) => format!("{worth} {action}"),
        None => action,
    })
}

/// Nobody can edit such a kernel's code or its launch.
fn for_generated(framework: &str, state: Option<&State>) -> Step {
    let worth = match state.and_then(|own| Some((own.distance.bound?, own.distance.fraction))) {
        None => return (None, PROFILE.into()),
        Some((Bound::Launch | Bound::Grid, _)) => {
            return (None, format!("Give {framework} more work for each call, such as a larger batch."));
        }
        Some((_, fraction)) if fraction >= Some(NEAR_PEAK) => "Only less work can gain much.",
        Some(_) => "More effort may pay.",
    };
    let action = format!(
        "{framework} writes its code, so use fewer operations or narrower types, or a kernel of your own."
    );
    (Some(worth), action)
}

fn gain_left_out(kernel: &KernelReport) -> Option<String> {
    let advised = kernel.advice.iter().map(|own| (&own.settings, own.speedup.estimate));
    let tried = kernel
        .trials
        .iter()
        .filter(|_| kernel.verdict == Verdict::Keep)
        .map(|own| (&own.settings, own.speedup));
    let (settings, gain) = advised.chain(tried).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let levers = Vec::from_iter(settings.levers().into_iter().map(|lever| lever.info().name)).join(" and ");
    (gain >= LARGE_GAIN)
        .then(|| format!("Start with what keeps {levers} out of the patch: up to {gain:.2}x was measured."))
}

fn from_limit(limit: &Limit, state: &State) -> Step {
    let distance = &state.distance;
    let (worth, action) = match (distance.bound, distance.busiest()) {
        (None, _) if distance.counts.uncounted.contains(&Uncounted::NewLaunch) => {
            return (None, TUNE_AGAIN.into());
        }
        (None, _) => return (None, PROFILE.into()),
        (Some(Bound::Launch), _) => (
            "Work on its code will not pay.",
            "Launch it less often: fuse it with a neighbour, or put the launches in a CUDA graph.".into(),
        ),
        (Some(Bound::Grid | Bound::Latency), _) | (_, Some(Unit::L2Cache)) if is_mostly_atomics(state) => {
            (WORTHWHILE, "Combine values within a warp or a block before its atomics.".into())
        }
        (Some(Bound::Grid), _) => (
            WORTHWHILE,
            "Deal its work out to more threads and blocks, or run other kernels beside it.".into(),
        ),
        (Some(Bound::Latency), _) | (_, None) => (WORTHWHILE, against_latency(limit, state)),
        (_, Some(unit)) => match waste_of(unit, limit, state) {
            Some(remedy) => (WORTHWHILE, remedy),
            None if distance.fraction >= Some(NEAR_PEAK) => {
                ("Only less work can gain much.", less_work(unit).into())
            }
            None => ("Tuning may gain a little, and less work would gain more.", less_work(unit).into()),
        },
    };
    (Some(worth), action)
}

/// Atomics on one address wait for each other, which no unit's peak shows.
fn is_mostly_atomics(state: &State) -> bool {
    let counts = &state.distance.counts;
    counts.atomic_sectors > LARGE_PART * counts.sectors
        && counts.instructions < FEW_INSTRUCTIONS * counts.atomic_sectors
}

/// What to do if much of the unit's work is waste.
fn waste_of(unit: Unit, limit: &Limit, state: &State) -> Option<String> {
    let counts = &state.distance.counts;
    let start = |space| {
        let source =
            limit.lines.iter().find(|line| line.space == space).and_then(|line| line.source.as_ref());
        source.map_or(String::new(), |source| format!(", starting at {source}"))
    };
    match unit {
        Unit::DeviceMemory => Some(match state.excess()? {
            Excess::UnusedBytes => {
                format!("Store the values that it uses next to each other{}.", start(Space::Global))
            }
            Excess::Rereads => {
                "Work through its data in parts that fit the L2 cache, so that each is fetched once.".into()
            }
        }),
        Unit::L1Cache | Unit::L2Cache if counts.wasted_sectors > LARGE_PART * counts.sectors => {
            Some(format!("Let neighbouring threads reach neighbouring addresses{}.", start(Space::Global)))
        }
        Unit::SharedMemory if counts.conflict_passes > LARGE_PART * counts.shared_passes => {
            Some(format!("Pad or reorder its shared arrays to avoid bank conflicts{}.", start(Space::Shared)))
        }
        _ => None,
    }
}

fn against_latency(limit: &Limit, state: &State) -> String {
    if state.distance.block_starts >= Some(NEAR_PEAK) {
        return "The GPU cannot start blocks much faster, so use larger blocks or give each thread more work.".into();
    }
    if let Some(remedy) =
        [Unit::L2Cache, Unit::SharedMemory].into_iter().find_map(|unit| waste_of(unit, limit, state))
    {
        return remedy;
    }
    match (state.block, state.occupancy) {
        (Some(block), Some(occupancy)) if state.is_limited_by_block_size == Some(true) => {
            format!(
                "Try another block size than {block}, which holds its occupancy to {}%.",
                percent(occupancy)
            )
        }
        (_, Some(occupancy)) if occupancy < LOW_OCCUPANCY => format!(
            "At {}% occupancy few warps hide each other's waits: use less shared memory or fewer live values, or give each thread independent work.",
            percent(occupancy)
        ),
        // Barriers come with shared memory.
        _ if state.distance.counts.shared_passes > 0.0 => {
            "Give each thread several independent loads or sums at a time, and use fewer barriers.".into()
        }
        _ => "Give each thread several independent loads or sums at a time.".into(),
    }
}

fn less_work(unit: Unit) -> &'static str {
    match unit {
        Unit::DeviceMemory | Unit::L2Cache => {
            "Move fewer bytes: fuse it with a neighbour, or use narrower types."
        }
        Unit::L1Cache | Unit::SharedMemory => {
            "Load each value less often: let a thread compute several results from values in registers."
        }
        Unit::Single => {
            "Look for values that it computes more than once, or for a library that uses tensor cores."
        }
        Unit::Double => {
            "Look for divisions, roots and repeated values, and for parts that single precision would serve."
        }
        Unit::Special => {
            "Look for divisions, roots, conversions and transcendental functions that could be computed once."
        }
        Unit::Integer | Unit::Issue => {
            "Look for index arithmetic, divisions and branches that could leave its loops, and for idle lanes."
        }
    }
}
