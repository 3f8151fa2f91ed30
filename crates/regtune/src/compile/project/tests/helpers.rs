//! The helpers that go into users' programs, run against what the replay assumes of them.

use super::*;
use regtune_core::code::ptx::facts::Extent;
use regtune_core::tuning::launch::Regrouping;

const MAIN: &str = r#"
#include <cstdio>
int main() {
    dim3 grid, block, from, to;
    long long x, y, z;
    const auto read = [](dim3 &into) { return scanf("%u %u %u", &into.x, &into.y, &into.z) == 3; };
    while (read(grid) && read(block) && read(from) && read(to) && scanf("%lld %lld %lld", &x, &y, &z) == 3) {
        regroup_threads(grid, block, from, to, x, y, z);
        printf("%u %u %u %u %u %u\n", grid.x, grid.y, grid.z, block.x, block.y, block.z);
    }
}
"#;

#[test]
fn the_patch_regroups_a_launch_as_the_replay_does() {
    let words = |dims: &[[u32; 3]]| dims.concat().iter().map(u32::to_string).collect::<Vec<_>>().join(" ");
    let mut random = fastrand::Rng::with_seed(1);
    let (mut input, mut expected, mut regrouped) = (String::new(), String::new(), 0);
    for _ in 0..20_000 {
        let mut dim = |choices: &[u32]| [(); 3].map(|()| choices[random.usize(..choices.len())]);
        let grid = dim(&[1, 1, 2, 4, 7, 64, 65_535, 67_106_816, 67_106_817]);
        let [from, to, other] = [(); 3].map(|()| dim(&[1, 1, 2, 3, 32]));
        let block = if random.usize(..10) == 0 { other } else { from };
        let ends = [0, 1, 2].map(|axis| {
            let launched = i64::from(grid[axis]) * i64::from(block[axis]);
            [0, -1, 1, launched - 1, launched, launched + 1][random.usize(..6)]
        });
        let extents = [0, 1, 2].map(|axis| Some(Extent { parameter: Some(axis), offset: 0 }));
        let Recording { shape, arguments, .. } =
            recording(grid, block, &ends.map(i64::to_le_bytes).each_ref().map(|bytes| &bytes[..]));
        let new = Regrouping { from: from.into(), to: to.into(), extents }.apply(shape, &arguments);
        regrouped += usize::from(new.is_some());
        let new = new.unwrap_or(shape);
        input += &format!("{} {} {} {}\n", words(&[grid, block, from, to]), ends[0], ends[1], ends[2]);
        expected += &format!("{}\n", words(&[new.grid.into(), new.block.into()]));
    }
    assert!((2_000..18_000).contains(&regrouped), "{regrouped}");

    let source = [write::launch::HELPERS[1].1, MAIN].concat();
    let folder = Folder::with(&[("twin.cu", source.as_bytes()), ("input", input.as_bytes())]);
    let printed = folder.run("nvcc -L \"$CUDA_HOME/lib\" twin.cu -o twin && ./twin < input");
    let difference =
        input.lines().zip(printed.lines().zip(expected.lines())).find(|(_, (got, wanted))| got != wanted);
    assert_eq!((difference, printed.len()), (None, expected.len()));
}
