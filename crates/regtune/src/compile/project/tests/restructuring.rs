//! What the rewrites of a kernel's body refuse, and how their patches read. `emulated` checks their results.

use super::*;

pub const INDEX: &str = "const int i = blockIdx.x * blockDim.x + threadIdx.x;";

/// A file with a kernel for each body, which starts on line 3 of its five.
pub fn kernels(bodies: &[&str]) -> String {
    let kernel = |(number, body): (usize, &&str)| {
        format!(
            "__global__ void k{number}_(float *out, const float *in, int n) {{\n    {INDEX}\n    {body}\n}}\n\
             void run{number}(float *out, int n) {{ float *in; cudaMalloc(&in, 4); k{number}_<<<n, 128>>>(out, in, n); }}\n"
        )
    };
    bodies.iter().enumerate().map(kernel).collect()
}

pub struct Cases {
    pub(super) folder: Folder,
    pub(super) project: Project,
    pub(super) shipped: Module,
}

impl Cases {
    pub(super) fn new(text: &str) -> Self {
        let folder = Folder::with(&[("k.cu", text.as_bytes())]);
        Self { project: folder.project_for("k.cu", ONE_GPU), shipped: folder.ptx("k.cu", 90), folder }
    }

    pub(super) fn found(&self, name: &str) -> Found {
        let values = [POINTER, POINTER, &1000_u32.to_le_bytes(), &4096_u32.to_le_bytes()];
        Found::new(&self.project, &self.shipped, name, [4096, 1, 1], [128, 1, 1], &values)
    }
}

/// Each case is a body and the start of what the lever says of it, with `@` for the body's place.
pub fn assert_refuses(lever: &dyn Lever, cases: &[(&str, &str)]) {
    assert_refuses_after("", lever, cases);
}

pub fn assert_refuses_after(prelude: &str, lever: &dyn Lever, cases: &[(&str, &str)]) {
    let bodies = Vec::from_iter(cases.iter().map(|(body, _)| *body));
    let all = Cases::new(&format!("{prelude}{}", kernels(&bodies)));
    let said = |number: usize| {
        let offer = all.found(&format!("k{number}_")).offer(lever);
        offer
            .hindrance
            .unwrap_or_default()
            .replace(&format!("k.cu:{}", prelude.lines().count() + 5 * number + 3), "@")
    };
    let expected = Vec::from_iter(cases.iter().map(|(_, reason)| *reason));
    assert_eq!(Vec::from_iter((0..cases.len()).map(said)), expected);
}

#[test]
fn a_sum_stays_in_memory_where_something_else_may_see_it() {
    assert_refuses(
        &Sums,
        &[
            (
                "for (int k = 0; k < n; ++k) out[i] += out[k];",
                "its loop may reach `out[i]` at @ in another way too",
            ),
            (
                "float *p = out + 1; for (int k = 0; k < n; ++k) out[i] += p[k];",
                "its loop may reach `out[i]` at @ in another way too",
            ),
            (
                "for (int k = 0; k < n; ++k) { out[i] += in[k]; __syncthreads(); }",
                "the `__syncthreads` at @ may need `out[i]` at @ in memory",
            ),
            (
                "for (int k = 0; k < n; ++k) { out[i] += in[k]; if (in[k] < 0) return; }",
                "the `return` at @ may need `out[i]` at @ in memory",
            ),
            (
                "for (int k = 0; k < n; ++k) if (i < n) out[i] += in[k];",
                "its loop may never touch `out[i]` at @",
            ),
        ],
    );
}

#[test]
fn a_row_is_not_staged_where_it_may_change_or_end_early() {
    assert_refuses(
        &Staging,
        &[
            (
                "for (int k = 0; k < n; ++k) out[k] = in[i * n + k];",
                "the `out` at @ may change the row that the loop at @ reads",
            ),
            (
                "float s = 0; for (int k = 0; k < n; ++k) { s += in[i * n + k]; if (s > 9) break; } out[i] = s;",
                "the `break` at @ may end its loop before the row ends",
            ),
            (
                "int m = n; for (int k = 0; k < m; ++k) m -= in[i * n + k] > 0; out[i] = m;",
                "the bound of the loop at @ may change",
            ),
        ],
    );
}

#[test]
fn an_array_is_not_chunked_where_its_elements_depend_on_each_other() {
    let around = |work: &str| {
        format!(
            "float s[200] = {{}}; for (int j = 0; j < n; ++j) {{ float v = in[j]; {work} }} \
             for (int t = 0; t < 200; ++t) out[t * n + i] = s[t];"
        )
    };
    assert_refuses(
        &Chunks,
        &[
            (
                &around("for (int t = 0; t < 200; ++t) s[(t + j) % 200] += v;"),
                "the `s` at @ is not indexed by a loop from 0 to one bound",
            ),
            (
                &around("for (int t = 0; t < 200; ++t) s[t] += (v *= 0.5f);"),
                "the `v` at @ carries a value from one element to the next",
            ),
            (
                &around("out[j] += v; for (int t = 0; t < 200; ++t) s[t] += v;"),
                "the `out` at @ would run once for each chunk",
            ),
        ],
    );
}

#[test]
fn blocks_are_not_merged_where_they_may_take_different_barriers() {
    assert_refuses(
        &Coarsen,
        &[
            (
                "if (i >= n) return; __syncthreads(); out[i] = in[i];",
                "the `return` at @ may end one cell and not the others",
            ),
            ("const uint3 block = blockIdx; out[i] = block.y;", "the `blockIdx` at @ is used as a whole"),
            ("static int calls; out[i] = ++calls;", "the `static` at @ would be declared twice"),
            (
                "out[i] = in[i]; while (atomicAdd(out, 0) == 0) {}",
                "its threads may signal each other through memory",
            ),
        ],
    );
}

#[test]
fn a_later_run_changes_only_the_factor() {
    let first = Cases::new(&kernels(&["if (i < n) out[i] = in[i] * 2;  // Twice."]));
    let found = first.found("k0_");
    let patched = found.save_edited(&found.offer(&Coarsen).choices[0], "k.cu");
    assert!(patched.contains("constexpr int K0__CELLS = 4;") && patched.contains("// Twice."), "{patched}");

    let folder = first.folder;
    let again =
        Cases { project: folder.project_for("k.cu", ONE_GPU), shipped: folder.ptx("k.cu", 90), folder };
    let found = again.found("k0_");
    assert_eq!(found.offer(&Coarsen).choices, []);
    let choices = found.offer(&Factors).choices;
    assert_eq!(Vec::from_iter(choices.iter().map(Settings::to_string)), ["K0__CELLS = 2", "K0__CELLS = 8"]);
    let edited = String::from_utf8(found.source.file.edited(&found.plan(&choices[1]).edits)).unwrap();
    assert_eq!(edited, patched.replace("CELLS = 4", "CELLS = 8"));
}

#[test]
fn a_file_with_other_line_endings_gets_the_same_patch() {
    let text = kernels(&[
        "float s = 0;\n    for (int k = 0; k < n; ++k)\n        s += in[i * n + k];  // Its row.\n    out[i] = s;",
    ]);
    let patched = |text: &str| {
        let cases = Cases::new(text);
        let found = cases.found("k0_");
        let serial = &found.offer(&Coarsen).choices[1];
        found.edited(&found.offer(&Staging).choices[0].overlaid(serial))
    };
    assert_eq!(patched(&text.replace('\n', "\r\n")), patched(&text).replace('\n', "\r\n"));
}

#[test]
fn a_nest_with_a_small_constant_count_is_unrolled_whole() {
    let nest = |count: &str| {
        format!(
            "for (int a = 1; a < {count}; ++a) for (int b = 0; b < a; ++b) out[a * n + i] -= in[b] * out[b * n + i];"
        )
    };
    let cases = Cases::new(&kernels(&[&nest("32"), &nest("n"), &nest("1000")]));
    let is_whole =
        |name: &str| cases.found(name).offer(&Unroll).choices[0].to_string().contains("unroll fully");
    assert_eq!(["k0_", "k1_", "k2_"].map(is_whole), [true, false, false]);
}

#[test]
fn staging_and_interleaving_share_the_row_that_the_cells_have_in_common() {
    let cases = Cases::new(
        "__global__ void dots(float *out, const float *in, int n) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    float sum = 0;
    for (int k = 0; k < n; ++k)
        sum += in[x * n + k] * in[y * n + k];  // In order.
    out[y * n + x] = sum;
}
void run(float *out, float *in, int n) { dots<<<dim3(n, n), dim3(16, 16)>>>(out, in, n); }
",
    );
    let values = [POINTER, POINTER, &1000_u32.to_le_bytes()];
    let found = Found::new(&cases.project, &cases.shipped, "dots", [64, 64, 1], [16, 16, 1], &values);
    let staged = &found.offer(&Staging).choices[0];
    let both = staged.overlaid(&Coarsen.offer(&found.kernel(), staged).choices[0]);
    let text = found.save_edited(&both, "new.cu");
    cases.folder.run("nvcc -Werror all-warnings -arch=sm_90 -c new.cu");
    assert_eq!(text, include_str!("../../../../tests/data/restructured.cu"), "{text}");

    // In registers, each cell gets a copy of its own row, by wide loads.
    for staged in &found.offer(&Staging).choices[1..3] {
        let both = staged.overlaid(&Coarsen.offer(&found.kernel(), staged).choices[0]);
        let text = found.save_edited(&both, "new.cu");
        assert!(text.contains("regtune::Row<DOTS_TILE, float> in_row_2[CELLS];"), "{text}");
        assert!(cases.folder.ptx("-Werror all-warnings new.cu", 90).text().contains("ld.global.v4"));
    }
}
