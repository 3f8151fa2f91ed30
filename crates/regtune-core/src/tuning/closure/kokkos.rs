//! What the name of a Kokkos kernel says about its policy and its reduction.

use crate::code::callables::template_parts;
use crate::code::names;
use crate::tuning::{Edit, Limit, Settings};

/// Their result is the same in any order.
const ORDERLESS: [&str; 7] = ["Min", "Max", "MinMax", "LAnd", "LOr", "BAnd", "BOr"];
const INTEGERS: [&str; 8] = ["int", "unsigned", "long", "short", "char", "signed", "bool", "__int128"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dispatch {
    pub policy: PolicyKind,
    /// None for a `parallel_for`.
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyKind {
    Range,
    /// An `MDRangePolicy`, with its rank.
    Tiles(u32),
    Teams,
}

/// What another order does to a result. The worst is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reduction {
    Orderless,
    /// A sum or a product of floating-point numbers.
    Rounds,
    /// Such as `MinLoc`, where the order decides a tie, and one of the user's own.
    Unknown,
}

impl Dispatch {
    /// None unless it is the kernel of a `parallel_for` or a `parallel_reduce`, with a policy that a helper can copy.
    pub fn of(symbol: &str) -> Option<Self> {
        let name = names::qualified(symbol);
        let (launcher, arguments) = template_parts(&name);
        let (pattern, arguments) =
            template_parts(arguments.first().filter(|_| launcher.starts_with("Kokkos::"))?);
        let [body, policy, ..] = arguments[..] else { return None };
        let (policy, traits) = template_parts(policy);
        if traits.iter().any(|own| own.ends_with("DesiredOccupancy") || own.ends_with("IsGraphKernelTag")) {
            return None;
        }
        let policy = match policy {
            "Kokkos::RangePolicy" => PolicyKind::Range,
            "Kokkos::TeamPolicy" => PolicyKind::Teams,
            "Kokkos::MDRangePolicy" => {
                let rank = traits.iter().find_map(|own| own.strip_prefix("Kokkos::Rank<"))?;
                PolicyKind::Tiles(rank.chars().find_map(|c| c.to_digit(10))?)
            }
            _ => return None,
        };
        let reduction = match pattern {
            "Kokkos::Impl::ParallelFor" => None,
            "Kokkos::Impl::ParallelReduce" => Some(reduction(body).unwrap_or(Reduction::Unknown)),
            _ => return None,
        };
        Some(Self { policy, reduction })
    }
}

/// With launch bounds as Kokkos writes them.
pub fn spelled(settings: &Settings) -> String {
    let spell = |Edit { lever, choice }: &Edit| match choice.limit() {
        Some(Limit::LaunchBounds { threads, min_blocks }) => launch_bounds(threads, min_blocks),
        _ => lever.describe(choice),
    };
    if settings.is_empty() {
        settings.to_string()
    } else {
        Vec::from_iter(settings.edits().map(spell)).join(", ")
    }
}

pub fn launch_bounds(threads: u32, min_blocks: u32) -> String {
    format!("Kokkos::LaunchBounds<{threads}, {min_blocks}>")
}

/// From `CombinedFunctorReducer<Body, FunctorAnalysis<REDUCE, Policy, Reducer, Value>::Reducer>`.
fn reduction(combined: &str) -> Option<Reduction> {
    let analysis = template_parts(combined).1.get(1)?.strip_suffix("::Reducer")?;
    let [_, _, reducer, value] = template_parts(analysis).1[..] else { return None };
    // Without a reducer, a lambda's values are added. A functor may have a `join` of its own.
    let is_lambda = reducer.ends_with('}') || reducer.starts_with("regtune::Tuned<");
    Some(if is_lambda { sum_of(value) } else { reduction_by(reducer) })
}

fn reduction_by(reducer: &str) -> Reduction {
    let (name, arguments) = template_parts(reducer);
    match (name.strip_prefix("Kokkos::"), &arguments[..]) {
        (Some("Impl::CombinedReducer"), [_space, parts @ ..]) => {
            parts.iter().map(|own| reduction_by(own)).max().unwrap_or(Reduction::Unknown)
        }
        (Some("Sum" | "Prod"), [value, ..]) => sum_of(value),
        (Some(name), [value, ..]) if ORDERLESS.contains(&name) && sum_of(value) != Reduction::Unknown => {
            Reduction::Orderless
        }
        _ => Reduction::Unknown,
    }
}

fn sum_of(value: &str) -> Reduction {
    if value.split(' ').all(|word| INTEGERS.contains(&word)) {
        Reduction::Orderless
    } else if matches!(value, "float" | "double") || value.starts_with("Kokkos::complex<") {
        Reduction::Rounds
    } else {
        Reduction::Unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_reduction_of_plain_numbers_may_be_reordered() {
        use Reduction::*;
        let policy = "Kokkos::MDRangePolicy<Kokkos::Rank<3u, (Kokkos::Iterate)0, (Kokkos::Iterate)0>>";
        let both = "Kokkos::Impl::CombinedReducer<Kokkos::HostSpace, Kokkos::Max<int, Kokkos::HostSpace>, Kokkos::Sum<float, Kokkos::HostSpace>>";
        for (reducer, value, expected) in [
            ("Kokkos::Min<double, Kokkos::HostSpace>", "double", Orderless),
            ("f()::{lambda(int, int, int, unsigned long&)#1}", "unsigned long", Orderless),
            ("f()::{lambda(int, int, int, double&)#1}", "double", Rounds),
            ("f()::{lambda(int, int, int, double*)#1}", "double []", Unknown),
            (both, "Pair", Rounds),
            ("Kokkos::MinLoc<double, int, Kokkos::HostSpace>", "Kokkos::ValLocScalar<double, int>", Unknown),
            ("Kokkos::Min<Cell, Kokkos::HostSpace>", "Cell", Unknown),
            ("Counter", "int", Unknown),
        ] {
            let analysis =
                format!("Kokkos::Impl::FunctorAnalysis<REDUCE, {policy}, {reducer}, {value}>::Reducer");
            let pattern = format!(
                "Kokkos::Impl::ParallelReduce<Kokkos::Impl::CombinedFunctorReducer<F, {analysis}, void>, {policy}, Kokkos::Cuda>"
            );
            let dispatch = Dispatch::of(&format!("Kokkos::Impl::launch<{pattern}>"));
            assert_eq!(
                dispatch,
                Some(Dispatch { policy: PolicyKind::Tiles(3), reduction: Some(expected) }),
                "{reducer}"
            );
        }
    }
}
