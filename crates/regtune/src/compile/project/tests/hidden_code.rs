//! What types, aliases and callees hide from a rewrite of a kernel's body.

use super::restructuring::{Cases, INDEX, assert_refuses, assert_refuses_after, kernels};
use super::*;

const HIDING: &str = "struct Span { const float *data; }; struct Pair { float x[2]; }; typedef float Two[2], Three[3]; \
    typedef float (*Rows)[4]; struct Body { Two place; }; \
    __device__ float element(Span span, int k) { return span.data[k]; } \
    __device__ void fill(float *to, const float *from) { to[0] = from[0]; } \
    template <int N> __device__ int rank_in() { return threadIdx.y * N + threadIdx.x; }\n";

#[test]
fn a_pointer_is_followed_through_structs_and_shared_memory() {
    let twice = "its loop may reach `out[i]` at @ in another way too";
    assert_refuses_after(
        HIDING,
        &Sums,
        &[
            (
                "Span all[2] = {{in}, {out}}, one = all[n % 2]; for (int k = 0; k < n; ++k) out[i] += one.data[k];",
                twice,
            ),
            (
                "__shared__ float *p; if (i == 0) p = out; __syncthreads(); for (int k = 0; k < n; ++k) out[i] += p[k];",
                twice,
            ),
        ],
    );
}

#[test]
fn a_row_is_not_staged_if_it_may_be_local_or_unread_or_lend_an_address() {
    let sum = "float s = 0; for (int k = 0; k < n; ++k)";
    let text = kernels(&[
        &format!(
            "Pair own = {{}}; own.x[n % 2] = 1; const float *row = n < 3 ? own.x : in + i * n; {sum} s += row[k]; out[i] = s;"
        ),
        &format!(
            "const float *best = in; {sum} {{ const float &v = in[i * n + k]; if (v > s) s = v, best = &v; }} out[i] = best[1];"
        ),
        &format!("{sum} {{ const float &v = in[i * n + k]; s += v; }} out[i] = s;"),
        &format!("{sum} {{ const float &v = in[i * n + k]; if (k < i) s += v; }} out[i] = s;"),
        &format!("{sum} s += k < i and in[i * n + k] > 0; out[i] = s;"),
    ]);
    let cases = Cases::new(&format!("{HIDING}{text}"));
    let is_staged = |name| !cases.found(name).offer(&Staging).choices.is_empty();
    assert_eq!(["k0_", "k1_", "k2_", "k3_", "k4_"].map(is_staged), [false, false, true, false, false]);
}

#[test]
fn an_array_is_not_chunked_where_a_value_would_start_afresh() {
    let around = |work: &str, last: &str| {
        format!(
            "int t = -1; float s[200] = {{}}; for (int j = 0; j < n; ++j) {{ float v = 0; for (int b = 0; b < n; ++b) {{ {work} }} }} {last}"
        )
    };
    let (add, store) = ("s[b] += in[j];", "for (int b = 0; b < n; ++b) out[b * n + i] = s[b];");
    assert_refuses(
        &Chunks,
        &[
            (
                &around(add, "float run = 0; for (int b = 0; b < n; ++b) out[b * n + i] = run += s[b];"),
                "the `run` at @ changes between the chunks",
            ),
            (
                &around("if (b == 0) v = in[j]; else { s[b] += v; v = b; }", store),
                "the `v` at @ carries a value from one element to the next",
            ),
            (
                &around(add, "for (t = 0; t < n; ++t) out[t * n + i] = s[t]; out[i] = t;"),
                "the `t` at @ is read after its loop",
            ),
        ],
    );
}

#[test]
fn a_read_in_a_helper_counts_when_buffers_may_overlap() {
    let cases = Cases::new(&format!(
        "{HIDING}__global__ void view(Span in, float *out, int n) {{ {INDEX} float s[200] = {{}};
            for (int j = 0; j < n; ++j) for (int b = 0; b < n; ++b) s[b] += element(in, j * n + i);
            for (int b = 0; b < n; ++b) out[b * n + i] = s[b];
        }}
        void run(Span in, float *out, int n) {{ view<<<n, 128>>>(in, out, n); }}"
    ));
    let hindrance = cases.found("view").offer(&Chunks).hindrance.unwrap_or_default();
    assert!(hindrance.contains("pointers inside a struct"), "{hindrance}");
}

#[test]
fn cells_do_not_share_what_only_looks_the_same_for_all() {
    let text = kernels(&[
        "Two v = {0, 0}; if (n) fill(v, in + i); out[i] = v[0];",
        "Pair v = {}; if (n) fill(v.x, in + i); const float first = v.x[0]; out[i] = first;",
        "if (blockIdx.x * 128 + rank_in<128>() >= n) return; __syncthreads(); out[i] = in[i];",
        "Body v = {}; float *q = v.place; q[0] = uint8_t(in[i]); const float first = v.place[0]; out[i] = first;",
    ]);
    let cases = Cases::new(&format!("#include <cstdint>\n{HIDING}{text}"));
    let interleaved = |name| {
        let found = cases.found(name);
        let choice =
            found.offer(&Coarsen).choices.into_iter().find(|own| own.to_string().contains("interleaved"));
        choice.map(|own| found.edited(&own))
    };
    assert_eq!(["k0_", "k2_"].map(interleaved), [None, None]);
    assert!(interleaved("k1_").unwrap().contains("Pair v[CELLS];"));
    assert!(interleaved("k3_").unwrap().contains("Body v[CELLS];"));
}

#[test]
fn code_that_runs_without_being_named_is_read() {
    for (class, body, reason) in [
        (
            "struct Here { unsigned block = blockIdx.x; };",
            "Here here; out[i] = in[here.block];",
            "a class has a `blockIdx` of its own",
        ),
        (
            "#include <cooperative_groups.h>\nusing namespace cooperative_groups;",
            "out[i] = in[this_thread_block().group_index().x];",
            "may depend on which block runs it",
        ),
    ] {
        let cases = Cases::new(&format!("{class}\n{}", kernels(&[body])));
        let hindrance = cases.found("k0_").offer(&Coarsen).hindrance.unwrap_or_default();
        assert!(hindrance.contains(reason), "{hindrance}");
    }
    for (operator, is_interleaved) in [
        ("atomicAdd(total, 1);", false),
        ("*total += 1;", false),
        ("*this->total += 1;", false),
        ("const float surface = 1; own += surface;", true),
        ("own += *total;", true),
    ] {
        let class =
            format!("struct Count {{ float *total, own; __device__ void operator++() {{ {operator} }} }};");
        let body = "Count count{out, 0}; ++count; out[i + 1] = in[i] + count.own;";
        let cases = Cases::new(&format!("{class}\n{}", kernels(&[body])));
        let choices = cases.found("k0_").offer(&Coarsen).choices;
        assert_eq!(
            choices.iter().any(|own| own.to_string().contains("interleaved")),
            is_interleaved,
            "{operator}"
        );
    }
}

#[test]
fn an_operator_may_act_on_a_variable_of_the_device() {
    for (variable, operator, is_interleaved) in [
        ("__device__ float seen[4096];", "seen[at] = own;", false),
        ("__device__ float first[2] = {1, 2}, seen[4096];", "float &to = seen[at]; to = own;", false),
        ("#define ON_GPU __managed__\nON_GPU float seen[4096];", "own += seen[at];", false),
        ("typedef float *Address; __constant__ Address seen;", "seen[at] = own;", false),
        ("__device__ float (*seen)[4];", "seen[at][0] = own;", false),
        ("", "static float seen[4096]; seen[at] += own; own = seen[at];", false),
        ("__constant__ float weights[4];", "own += weights[at % 4];", true),
        ("__device__ inline float twice(float a, float b);", "const float a = 2; own += a;", true),
        ("__device__ const float step = 2; __device__ float scaled(float own);", "own += step;", true),
    ] {
        let class =
            format!("struct Count {{ int at; float own; __device__ void operator++() {{ {operator} }} }};");
        let body = "Count count{i, in[i]}; ++count; out[i] = count.own;";
        let cases = Cases::new(&format!("{variable}\n{class}\n{}", kernels(&[body])));
        let choices = cases.found("k0_").offer(&Coarsen).choices;
        let found = choices.iter().any(|own| own.to_string().contains("interleaved"));
        assert_eq!(found, is_interleaved, "{variable} {operator}");
    }
}

#[test]
fn an_index_that_is_added_to_a_float_keeps_its_two_terms() {
    let text = kernels(&[
        "out[i] = in[0] + blockIdx.y * blockDim.y + threadIdx.y;",
        "out[i] = 1 + blockIdx.y * blockDim.y + threadIdx.y;",
    ]);
    let cases = Cases::new(&text);
    let keeps_terms = |name| {
        let values = [POINTER, POINTER, &1000_u32.to_le_bytes()];
        let found = Found::new(&cases.project, &cases.shipped, name, [64, 64, 1], [128, 1, 1], &values);
        found.edited(&found.offer(&Coarsen).choices[1]).contains("cell * blockDim.y + threadIdx.y")
    };
    assert_eq!(["k0_", "k1_"].map(keeps_terms), [true, false]);
}

#[test]
fn a_template_is_restricted_where_it_is_declared_too() {
    let program = |buffers: &str| {
        format!(
            "template <int N> __global__ void twice(float *, const float *in, int n);
            void run(float *a, float *b, int n) {{ {buffers} twice<2><<<n, 128>>>(out, in, n); }}
            template <int N> __global__ void twice(float *out, const float *in, int n) {{ {INDEX} out[i] = N * in[i]; }}"
        )
    };
    for buffers in ["float *out = a, *in = b;", "float *out, *in; cudaMalloc(&out, 4); cudaMalloc(&in, 4);"] {
        let cases = Cases::new(&program(buffers));
        let found = cases.found("twice");
        let restricted = &found.offer(&Restrict).choices[0];
        for settings in [restricted.clone(), restricted.overlaid(&found.offer(&Coarsen).choices[0])] {
            let text = found.save_edited(&settings, "new.cu");
            // Where the two differ, the launch calls a second stub, which is empty.
            let symbols = cases.folder.run("nvcc -arch=sm_90 -c new.cu && nm new.o");
            let stubs = symbols.matches("__wrapper__device_stub_").count();
            assert_eq!(stubs, cases.folder.ptx("new.cu", 90).entries().count(), "{text}");
        }
    }
}
