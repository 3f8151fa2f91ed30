//! Edits that hold for many inputs come before values of one run.

use super::*;

fn found(source: &str, values: &[&[u8]]) -> (Folder, Found) {
    let folder = Folder::with(&[("k.cu", source.as_bytes())]);
    let project = folder.project_for("k.cu", "-arch=sm_90");
    let found = Found::new(&project, &folder.ptx("k.cu", 90), "1k", [8, 1, 1], [128, 1, 1], values);
    (folder, found)
}

fn count(folder: &Folder, opcodes: &[&str]) -> usize {
    let module = folder.ptx("-Werror all-warnings patched.cu", 90);
    module.instructions(&module.functions[0]).filter(|own| opcodes.contains(&own.name())).count()
}

#[test]
fn facts_and_integers_are_offered_and_floats_only_advised() {
    let source = "struct P { const float *x; bool wraps; double unused; int taps, rows; };
        __global__ void k(P p, float *out, unsigned m, int n, float gain) {
            __shared__ float s[1024];
            float sum = 0;
            for (int t = 0; t < p.taps; ++t) sum += p.x[p.wraps ? (threadIdx.x + t) % m : t + n];
            s[threadIdx.x] = sum * gain;
            for (int h = blockDim.x / 2; h; h /= 2) { __syncthreads(); if (threadIdx.x < h) s[threadIdx.x] += s[threadIdx.x + h]; }
            *out = s[0];
        }";
    let p = [POINTER, &[1, 9, 9, 9, 9, 9, 9, 9], &[9; 8], &3_u32.to_le_bytes(), &[9; 4]].concat();
    let (folder, found) =
        found(source, &[&p, POINTER, &64_u32.to_le_bytes(), &640_u32.to_le_bytes(), &0.3_f32.to_le_bytes()]);
    let kernel = Kernel { may_build_in_values: false, ..found.kernel() };
    let offered = Constants.offer(&kernel, &Settings::default()).choices;
    assert_eq!(
        Vec::from_iter(offered.iter().map(Settings::to_string)),
        [
            "p.taps == 3, p.wraps == 1, m == 64, n == 640, blockDim.x is equal to 128",
            "p.taps == 3, p.wraps == 1, blockDim.x is equal to 128, m is a power of two, n is a multiple of 128"
        ]
    );
    let least_gains =
        offered.iter().map(|own| Plan::of(&kernel, own, Fidelity::Exact).unwrap().least_guarded_gain);
    assert!(least_gains.eq([Some(1.10), Some(1.02)]));
    let advice = Constants.advice(&kernel);
    assert!(
        advice.choices[0].to_string().ends_with("gain == 0.3f")
            && advice.hindrance.unwrap().contains("--exact-values")
    );
    let read_back: Settings = serde_json::from_value(serde_json::json!(offered[1])).unwrap();
    assert_eq!(read_back.edits().filter(|own| offered[1].edits().any(|other| other == *own)).count(), 3);

    found.save_edited(&Settings::default(), "patched.cu");
    let before = [count(&folder, &["rem"]), count(&folder, &["bar"])];
    found.save_edited(&offered[1], "patched.cu");
    // The fast path has no remainder, and its loop over the block is unrolled.
    assert_eq!([count(&folder, &["rem"]), count(&folder, &["bar"])], [before[0], before[1] + 7]);
}

#[test]
fn only_divisors_that_keep_their_value_are_prepared() {
    let source = "#define T 100
const float PI = 3.14f;
struct P { int width; };
struct Q { int side; template <int N> __device__ void pad() { side += N; } };
__device__ void grow(int &by) { ++by; }
__global__ void k(float *x, P p, float dx, int m, int grown, int late, int *q, Q square, int w, int h) {
    const int row = m + 2, lanes = 32;
    __shared__ float parts[256 / lanes];
    int &side = m ? h : w;
    side += 2, square.pad<1>();
    parts[m] = T % w + T % h + T % square.side + PI / dx;
    x[0] = parts[late];
    grow(grown);
    for (int i = 0; i < 99; ++i) x[i % p.width + *q / row] += x[i] / (dx * dx) / dx + i / grown + i / late + i % (*q) + m / q[1];
    late += 1;
    x[late] = 1;
}
void run() { k<<<8, 128>>>(0, {}, 0, 0, 0, 0, 0, {}, 0, 0); }";
    let (folder, found) = found(source, &[]);
    let all = &found.offer(&Divisors).choices[0];
    assert_eq!(
        all.to_string(),
        "a reciprocal for dx, a reciprocal for dx * dx, a multiplier for p.width, a multiplier for row"
    );
    let patched = found.save_edited(all, "patched.cu");
    for text in [
        "{\n    const auto by_dx = regtune::float_divisor(dx);\n",
        "= 32;\n    const auto by_row = regtune::integer_divisor(row);\n",
        "x[i % by_p_width + *q / by_row] += x[i] / by_dx_dx / by_dx + i / grown",
    ] {
        assert!(patched.contains(text), "{text}\n{patched}");
    }
    assert_eq!(count(&folder, &["rcp"]), 2);
    folder.run("nvcc -std=c++11 -Wno-deprecated-declarations -arch=sm_75 -G -c patched.cu");
}
