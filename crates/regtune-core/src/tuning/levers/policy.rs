//! The tile of a Kokkos `MDRangePolicy`, and the size of a `TeamPolicy`'s teams.
//!
//! Kokkos works out these launches on the host, so they are timed in the program and not in a replay.
//! Every choice has at most 256 threads, which launch with any number of registers on any GPU.

use crate::code::source::SourceFile;
use crate::hardware::shape::Dim3;
use crate::measure::capture::Language;
use crate::tuning::closure::kokkos::{Dispatch, PolicyKind, Reduction};
use crate::tuning::closure::sites::{BlockSource, PolicySite};
use crate::tuning::write::closure::{self, Setting};
use crate::tuning::write::conditions::ON_EVERY_GPU;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// The likeliest first. The last ones suit data whose last index is contiguous.
const FLAT_TILES: [[u32; 3]; 8] =
    [[32, 8, 1], [128, 1, 1], [64, 4, 1], [32, 4, 1], [256, 1, 1], [16, 16, 1], [4, 64, 1], [1, 128, 1]];
/// A block is at most 64 deep.
const DEEP_TILES: [[u32; 3]; 8] =
    [[32, 4, 2], [128, 1, 1], [64, 4, 1], [32, 4, 1], [16, 4, 4], [8, 8, 4], [2, 4, 32], [1, 4, 64]];
const TEAM_THREADS: [u32; 4] = [256, 64, 32, 128];

pub const NEEDS_TOLERANCE: &str = "it adds a floating-point sum in another order, which needs --tolerance";

const fn info(name: &'static str) -> Info {
    Info {
        is_observed: true,
        serves_closures: true,
        languages: &[Language::Cuda],
        ..Info::new(name, name, Stage::Launch)
    }
}

/// How many runs try all choices.
pub const TRIALS: usize = FLAT_TILES.len();

/// What the run with this number tries on a policy.
pub fn trial(number: usize, policy: PolicyKind) -> Option<Settings> {
    let edit = match policy {
        PolicyKind::Range => return None,
        PolicyKind::Teams => Edit::new(&Team, Choice::Number(*TEAM_THREADS.get(number)?)),
        PolicyKind::Tiles(2) => Edit::new(&Tile, Choice::Block((*FLAT_TILES.get(number)?).into())),
        PolicyKind::Tiles(_) => Edit::new(&Tile, Choice::Block((*DEEP_TILES.get(number)?).into())),
    };
    Some(edit.into())
}

/// The same for all policies, as `write/helpers/on_trial.hpp` reads it.
pub fn trial_file(number: usize) -> String {
    let (team, [x, y, _], [u, v, w]) =
        (TEAM_THREADS.get(number).unwrap_or(&0), FLAT_TILES[number], DEEP_TILES[number]);
    format!("{team} {x} {y} {u} {v} {w}\n")
}

pub struct Tile;

impl Lever for Tile {
    fn info(&self) -> &'static Info {
        &const { info("tile") }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let tiles = match Dispatch::of(&kernel.entry().name).map(|own| own.policy) {
            Some(PolicyKind::Tiles(2)) => FLAT_TILES,
            Some(PolicyKind::Tiles(_)) => DEEP_TILES,
            _ => return Offer::default(),
        };
        let fitting = tiles.map(Dim3::from).into_iter().filter(|tile| fits(kernel, tile.volume() as u32));
        offer(kernel, fitting.map(|tile| Edit::new(&Self, Choice::Block(tile))))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let (dispatch, sites) = policy_of(kernel)?;
        if sites.iter().any(|site| site.block_source(dispatch.policy) == BlockSource::Unseen) {
            plan.note("Its policy is made elsewhere. The new tile replaces any that it has there.");
        }
        write(kernel, Setting::Tile(choices[0].block().ok_or("it is no tile")?), plan)
    }

    fn describe(&self, choice: &Choice) -> String {
        match choice.block() {
            Some(Dim3 { x, y, z: 1 }) => format!("tile {x}x{y}"),
            Some(tile) => format!("tile {tile}"),
            None => String::new(),
        }
    }
}

pub struct Team;

impl Lever for Team {
    fn info(&self) -> &'static Info {
        &const { info("team") }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        if Dispatch::of(&kernel.entry().name).is_none_or(|own| own.policy != PolicyKind::Teams) {
            return Offer::default();
        }
        let fitting = TEAM_THREADS.into_iter().filter(|&threads| fits(kernel, threads));
        offer(kernel, fitting.map(|threads| Edit::new(&Self, Choice::Number(threads))))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        write(kernel, Setting::Team(choices[0].number().ok_or("it is no size")?), plan)
    }

    fn describe(&self, choice: &Choice) -> String {
        format!("teams of {} threads", choice.number().unwrap_or_default())
    }
}

fn fits(kernel: &Kernel, threads: u32) -> bool {
    kernel.launched_alike().all(|own| own.entry.bounds.max_threads.is_none_or(|bound| threads <= bound))
}

fn offer(kernel: &Kernel, edits: impl Iterator<Item = Edit>) -> Offer {
    match reorders_sum(kernel) {
        Ok(reorders) => {
            Offer::new(edits).hindered((reorders && !kernel.may_reorder_sums).then_some(NEEDS_TOLERANCE))
        }
        Err(Hindrance(reason)) => Offer::default().hindered(Some(reason)),
    }
}

fn write(kernel: &Kernel, setting: Setting, plan: &mut Plan) -> Result<(), Hindrance> {
    plan.reorders_sum = reorders_sum(kernel)?;
    if plan.reorders_sum && !kernel.may_reorder_sums {
        return Err(NEEDS_TOLERANCE.into());
    }
    if plan.reorders_sum {
        plan.note(
            "Its sum is added in another order. The tolerance was checked only on what the program puts out.",
        );
    }
    if kernel.launched_alike().count() > kernel.measured.len() {
        plan.note("Instances of its template that were not timed get the new block too.");
    }
    plan.note(ON_EVERY_GPU);
    plan.launch.is_library_choice = true;
    closure::write(kernel, setting, plan)
}

fn policy_of<'a>(kernel: &Kernel<'a>) -> Result<(Dispatch, Vec<&'a PolicySite>), Hindrance> {
    let dispatch = Dispatch::of(&kernel.entry().name).ok_or("it has no policy")?;
    Ok((dispatch, kernel.policy_sites()?))
}

/// Whether another block changes how its results are rounded. The error says why it may do worse.
fn reorders_sum(kernel: &Kernel) -> Result<bool, Hindrance> {
    let (dispatch, sites) = policy_of(kernel)?;
    let (source, switches) = (kernel.source?, &kernel.rules.switches);
    let reduces_in_team = dispatch.policy == PolicyKind::Teams && switches.reduces_in_team();
    for site in sites {
        // What another instance reduces is not known, and a new block leaves no trace in its code.
        let is_shared = |file: &SourceFile| source.shared_files.contains(&file.path);
        let has_other_instances = is_shared(&site.file)
            && site.file.has_word("template")
            && (site.carrier.is_none() || is_shared(&source.file));
        if has_other_instances && (dispatch.reduction.is_some() || reduces_in_team) {
            return Err("it would also reorder the reductions of instances in other files".into());
        }
        match (site.block_source(dispatch.policy), dispatch.policy) {
            (BlockSource::Variable, PolicyKind::Tiles(_)) => {
                return Err(format!("the program chooses the tile of the policy at {}", site.place()).into());
            }
            (BlockSource::Constant(_), PolicyKind::Teams) => {
                return Err(
                    format!("its code may rely on the team size of the policy at {}", site.place()).into()
                );
            }
            _ => {}
        }
    }
    if let Some(reason) = switches.use_of_threads() {
        return Err(Hindrance(reason));
    }
    if dispatch.policy == PolicyKind::Teams
        && ["team_shmem_size", "shmem_size"].iter().any(|own| source.file.has_word(own))
    {
        return Err("its scratch memory may grow with the team".into());
    }
    let finds_place =
        ["MinLoc", "MaxLoc", "FirstLoc", "LastLoc"].iter().any(|own| switches.has_word_ending(own));
    let has_own_reducer =
        || source.files.iter().any(|file| file.definitions().iter().any(|own| file.word(own.name) == "join"));
    let mut worst = if reduces_in_team && (finds_place || has_own_reducer()) {
        Reduction::Unknown
    } else {
        Reduction::Orderless
    };
    for instance in kernel.launched_alike() {
        let own = Dispatch::of(&instance.entry.name).filter(|own| own.policy == dispatch.policy);
        let own = own.ok_or("it also runs under another kind of policy")?;
        worst = worst.max(own.reduction.unwrap_or(Reduction::Orderless));
        if reduces_in_team && instance.computes_with_floats() {
            worst = worst.max(Reduction::Rounds);
        }
    }
    if worst == Reduction::Unknown {
        return Err("the result of its reduction may depend on the order by more than rounding".into());
    }
    Ok(worst == Reduction::Rounds)
}
