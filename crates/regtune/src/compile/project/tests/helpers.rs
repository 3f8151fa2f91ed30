//! The helpers that go into users' programs, run against what the replay assumes of them.

use super::*;
use regtune_core::code::ptx::facts::Extent;
use regtune_core::tuning::launch::Regrouping;
use regtune_core::tuning::write::header::{self, Helper};

const MAIN: &str = r#"
#include <cstdio>
int main() {
    dim3 grid, block, from, to;
    long long x, y, z;
    const auto read = [](dim3 &into) { return scanf("%u %u %u", &into.x, &into.y, &into.z) == 3; };
    while (read(grid) && read(block) && read(from) && read(to) && scanf("%lld %lld %lld", &x, &y, &z) == 3) {
        const auto launch = regtune::regroup(&x, 90, grid, block, from, to, x, y, z);
        grid = launch.grid, block = launch.block;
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

    let any_gpu = "namespace regtune { bool runs_tuned_code(void *, int, dim3) { return true; } }\n";
    let source = [any_gpu, &header::text(&[Helper::Regroup].into()), MAIN].concat();
    let folder = Folder::with(&[("twin.cu", source.as_bytes()), ("input", input.as_bytes())]);
    let printed = folder.run("nvcc -L \"$CUDA_HOME/lib\" twin.cu -o twin && ./twin < input");
    let difference =
        input.lines().zip(printed.lines().zip(expected.lines())).find(|(_, (got, wanted))| got != wanted);
    assert_eq!((difference, printed.len()), (None, expected.len()));
}

/// The GPU's intrinsics on the host, and divisions of every mix of types by awkward values.
const DIVISIONS: [&str; 2] = [
    r#"
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#define __CUDACC__
#define __device__
using std::fma;
template <class To, class From> To bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
int __clz(int x) { return x ? __builtin_clz(x) : 32; }
int __float_as_int(float x) { return bits<int>(x); }
int __double2hiint(double x) { return bits<long long>(x) >> 32; }
float __fmul_rn(float x, float y) { return x * y; }
double __dmul_rn(double x, double y) { return x * y; }
float __frcp_rn(float x) { return 1 / x; }
double __drcp_rn(double x) { return 1 / x; }
"#,
    r#"
std::mt19937_64 next;
unsigned long long awkward() {
    const auto ones = ~0ull >> next() % 64;
    return next() % 3 ? next() & (next() % 2 ? ones : ~0ull) : (next() % 2 ? ones : ~ones) + next() % 3 - 1;
}
long wrong, tried;
template <class A, class B> void expect(A got, B wanted) {
    static_assert(std::is_same<A, B>::value, "the type of the result changed");
    ++tried, wrong += memcmp(&got, &wanted, sizeof got) != 0 && !(got != got && wanted != wanted);
}
template <class X, class T> void integers() {
    const X x = awkward();
    const T d = awkward();
    if (d == 0 || d == T(-1) && x == std::numeric_limits<X>::min()) return;
    expect(x / regtune::integer_divisor(d), x / d), expect(x % regtune::integer_divisor(d), x % d);
}
template <class T> T real() {
    const T any = bits<T>(awkward());
    int exponent;
    return next() % 4 ? std::ldexp(std::frexp(any, &exponent), int(next() % 128) - 64) : any;
}
template <class X, class T> void floats(X x, T d) { expect(x / regtune::float_divisor(d), x / d); }
int main() {
    for (int i = 0; i < 1000000; ++i) {
        integers<int, int>(), integers<unsigned, int>(), integers<int, unsigned>(), integers<unsigned, unsigned>();
        integers<long, int>(), integers<short, unsigned>(), integers<int, long>();
        floats(real<float>(), real<float>()), floats(real<double>(), real<double>());
        floats(real<double>(), real<float>()), floats(real<float>(), real<double>()), floats(int(awkward()), real<float>());
    }
    printf("%ld wrong of %s", wrong, tried > 10000000 ? "many" : "few");
}
"#,
];

#[test]
fn prepared_divisors_give_the_bits_and_types_of_plain_division() {
    let helpers = header::text(&[Helper::IntegerDivisor, Helper::FloatDivisor].into());
    let folder = Folder::with(&[("twin.cpp", DIVISIONS.join(&helpers).as_bytes())]);
    assert_eq!(
        folder.run("g++ -std=c++11 -O1 -ffp-contract=off twin.cpp -o twin && ./twin"),
        "0 wrong of many"
    );
}
