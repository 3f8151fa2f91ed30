//! Accesses whose lanes are a known distance apart: bank conflicts in shared memory, and global
//! accesses in which every lane has a cache line of its own.

use super::{Context, Finding, Rule, Severity, Site, WHOLE_LINE};
use crate::code::ptx::facts::lanes::Warp;
use crate::hardware::shape::Dim3;
use std::collections::{BTreeMap, BTreeSet};

const BANKS: i64 = 32;
const BANK_BYTES: i64 = 4;
const CACHE_LINE_BYTES: i64 = 128;
const WIDTHS: [u32; 6] = [1, 2, 4, 8, 16, 32];

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let Some(body) = context.body() else { return Vec::new() };
    // `--threads 256` gives a size, and no shape for a kernel that has rows.
    let has_rows = !body.readers("%tid.y").is_empty();
    let given = context.subject.kernel.required_threads.or(context.subject.launch.block);
    let block = given.filter(|block: &Dim3| !has_rows || block.y > 1);
    let assumption = match block {
        None => " This assumes that the block is at least 32 wide; give its shape with --threads.",
        Some(_) => "",
    };
    let warp = Warp::run(body, block);

    let (mut conflicts, mut strides) = (BTreeMap::new(), BTreeMap::new());
    for (at, access) in
        body.instructions.iter().enumerate().filter(|(_, own)| matches!(own.name(), "ld" | "st"))
    {
        let (Some(addresses), Some(bytes)) = (warp.addresses(at), access.access_bytes()) else { continue };
        // A line in a library serves many callers, and is not the user's to change.
        if context.is_in_library(context.place(access)) {
            continue;
        }
        let record = |by_line: &mut BTreeMap<_, i64>, figure: Option<i64>| {
            if let Some(figure) = figure {
                let worst = by_line.entry(context.place(access)).or_default();
                *worst = figure.max(*worst);
            }
        };
        // ptxas merges neighbours into wider accesses, which behave differently.
        let widths = |opcodes: [&str; 2]| {
            let opcode = opcodes[usize::from(access.name() == "st")];
            let is_on_line = |&width: &u32| {
                context.became(access, |own| own.name() == opcode && own.access_bytes() == width)
            };
            Vec::from_iter(WIDTHS.into_iter().filter(|&width| width >= bytes).filter(is_on_line))
        };
        if access.has("shared") {
            record(&mut conflicts, least_conflict(&addresses, &widths(["LDS", "STS"])));
        } else if access.has("global") && widths(["LDG", "STG"]) == [bytes] {
            record(&mut strides, wide_stride(&addresses));
        }
    }

    let worst_first = |by_line: BTreeMap<_, i64>, unit: &str| {
        let mut lines = Vec::from_iter(by_line);
        lines.sort_by_key(|&(_, figure)| -figure);
        let sites = lines
            .iter()
            .map(|&(place, figure)| context.site(place, WHOLE_LINE).label(format!("{figure}{unit}")));
        Some((lines.first()?.1, sites.collect::<Vec<Site>>()))
    };
    let conflict = worst_first(conflicts, "-way").map(|(ways, sites)| {
        let severity = if ways > 2 { Severity::Warning } else { Severity::Note };
        Finding::new(
            Rule::BankConflict,
            severity,
            format!("{ways}-way bank conflict in shared memory"),
            sites,
        )
        .cause(format!(
            "up to {ways} lanes of a warp address different words of one bank, and take turns.{assumption}"
        ))
        .fix("pad each row by one element, as in tile[32][33], or let threadIdx.x run along the last index.")
    });
    let stride = worst_first(strides, " bytes apart").map(|(bytes, sites)| {
        let message = format!("neighbouring threads access global memory {bytes} bytes apart");
        Finding::new(Rule::StridedAccess, Severity::Note, message, sites)
            .cause(format!("each lane of a warp touches a cache line of its own, so the access is not coalesced.{assumption}"))
            .fix("let threadIdx.x run along the last index, or go through a tile in shared memory.")
    });
    conflict.into_iter().chain(stride).collect()
}

/// It is not known which of the widths on its line an access got, so it must conflict with each that its lanes allow.
fn least_conflict(addresses: &[Option<i64>], widths: &[u32]) -> Option<i64> {
    let first = *addresses.iter().flatten().next()?;
    let is_aligned =
        |width: &i64| addresses.iter().flatten().all(|address| address.wrapping_sub(first) % width == 0);
    let possible = widths.iter().map(|&width| i64::from(width)).filter(is_aligned);
    possible.map(|width| conflict_ways(addresses, width)).min()?
}

/// How many turns the access takes, if at least half of its lanes collide. Wide accesses are
/// served for a half or a quarter of the warp at a time.
fn conflict_ways(addresses: &[Option<i64>], bytes: i64) -> Option<i64> {
    let (mut ways, mut colliding) = (1, 0);
    for group in addresses.chunks((BANKS * BANK_BYTES / bytes.max(BANK_BYTES)).max(1) as usize) {
        let words = || group.iter().flatten().map(|address| address.div_euclid(BANK_BYTES));
        let mut banks: BTreeMap<i64, BTreeSet<i64>> = BTreeMap::new();
        for word in words() {
            banks.entry(word.rem_euclid(BANKS)).or_default().insert(word);
        }
        ways = banks.values().map(BTreeSet::len).fold(ways, usize::max);
        colliding += words().filter(|word| banks[&word.rem_euclid(BANKS)].len() > 1).count();
    }
    (ways > 1 && 2 * colliding >= addresses.iter().flatten().count()).then_some(ways as i64)
}

/// The least distance between two lanes, if the whole warp takes part and no two share a cache line.
fn wide_stride(addresses: &[Option<i64>]) -> Option<i64> {
    let mut addresses: Vec<i64> = addresses.iter().copied().collect::<Option<_>>()?;
    addresses.sort_unstable();
    let distances = addresses.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
    distances.min().filter(|&least| least >= CACHE_LINE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ways(bytes: i64, address: impl Fn(i64) -> i64) -> Option<i64> {
        conflict_ways(&(0..32).map(|lane| Some(address(lane))).collect::<Vec<_>>(), bytes)
    }

    #[test]
    fn conflicts_follow_the_common_factor_of_stride_and_banks() {
        let by_stride = [1, 2, 3, 8, 32, 33].map(|words| ways(4, |lane| 4 * words * lane));
        assert_eq!(by_stride, [None, Some(2), None, Some(8), Some(32), None]);
    }

    #[test]
    fn a_merged_access_conflicts_only_if_it_does_at_every_width() {
        let least = |stride: i64, widths| {
            least_conflict(&Vec::from_iter((0..32).map(|lane| Some(stride * lane))), widths)
        };
        assert_eq!([least(128, &[16]), least(128, &[4, 16]), least(8, &[4, 16])], [8, 8, 2].map(Some));
        assert_eq!([least(16, &[4, 16]), least(128, &[])], [None; 2]);
    }

    #[test]
    fn broadcasts_and_dense_wide_or_narrow_accesses_do_not_conflict() {
        assert_eq!(
            [ways(4, |_| 64), ways(1, |lane| lane), ways(8, |lane| 8 * lane), ways(16, |lane| 16 * lane)],
            [None; 4]
        );
        assert_eq!(ways(8, |lane| 16 * lane), Some(2));
    }
}
