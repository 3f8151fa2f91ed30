//! Kernels of a library that run the user's lambdas and functors.

use super::*;

const LAUNCHER: &str = r#"#include "counters.h"
namespace LIBRARY {
template <class T> struct Neutral { __device__ static float value() { return 0; } };
struct View {
    float *data;
    float spacing;
    __device__ float &operator()(int i) const { return data[int(i / spacing)]; }
};
namespace detail {
template <class Body> __global__ void launch(Body body, int *finished) {
    __shared__ float tile[32][32];
    tile[threadIdx.x % 32][0] = Neutral<Body>::value();
    __syncthreads();
    body(blockIdx.x * blockDim.x + threadIdx.x + int(tile[0][threadIdx.x % 32]));
    counters::add(finished);
}
}
template <class Body> void for_each(Body body) { detail::launch<<<64, 256>>>(body, nullptr); }
}
"#;

const COUNTERS: &str = "namespace counters {\n__device__ inline void add(int *to) { atomicAdd(to, 1); }\n}\n";

const BASE: &str = "struct Smoother {
    LIBRARY::View field;
    __device__ void operator()(int i) const {
        field(i) = field(i - 1) * field(i + 1) + field(i + 2) * field(i + 3) + field(i + 4) * field(i + 5);
    }
};
";

const PROGRAM: &str = "#include \"third_party/launcher.h\"
#include \"base.h\"
struct Smooth : Smoother {};
template <> struct LIBRARY::Neutral<Smooth> { __device__ static float value() { return clock() & 1; } };
void step(LIBRARY::View in, LIBRARY::View out) {
    LIBRARY::for_each([=] __device__(int i) {
        float x = in(i) + in(i + 9);
        out(i) = x + in(i + 20);
    });
    LIBRARY::for_each(Smooth{{out}});
}
";

fn project(program: &str) -> Workspace {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("third_party")).unwrap();
    workspace.write("third_party/launcher.h", LAUNCHER);
    workspace.write("third_party/counters.h", COUNTERS);
    workspace.write("base.h", BASE);
    workspace.write("app.cu", program);
    workspace
}

fn file_name(place: &Value) -> &str {
    place["file"].as_str().unwrap().rsplit('/').next().unwrap()
}

fn files_shown(kernel: &Value) -> Vec<&str> {
    let mut files = Vec::from_iter(list(&kernel["listing"]).iter().map(file_name));
    files.dedup();
    files
}

#[test]
fn a_launchers_kernel_is_explained_by_the_users_lines() {
    let workspace = project(PROGRAM);
    let flags = "-arch=sm_90 --extended-lambda -lineinfo -DLIBRARY=mesh";
    tool(&workspace, "nvcc", &format!("{flags} -c app.cu"));
    tool(&workspace, "nvcc", &format!("{flags} -cubin app.cu"));
    // The object has PTX beside its cubin, and the cubin has it inside.
    for input in ["app.o", "app.cubin"] {
        let report =
            explain(&workspace, &format!("{input} --json --kernel 'step lambda'")).succeeded().json();
        let lambda = &report["kernels"][0];
        assert_eq!((file_name(&lambda["callable"]), number(&lambda["callable"]["line"])), ("app.cu", 7));
        assert_eq!(files_shown(lambda), ["app.cu"]);
        assert_eq!((file_name(&lambda["peak"]), list(&lambda["peak"]["called_from"])), ("app.cu", &[][..]));
        // The division is in the library's view. The conflict in its tile is not the user's to mend.
        assert_eq!(findings(lambda), [("uniform-division", 7)], "{input}");
        assert!(list(&lambda["lines"]).iter().any(|line| file_name(line) == "counters.h"));
    }

    let text = explain(&workspace, "app.o --kernel Smooth").succeeded().stdout;
    assert!(text.contains("(base.h:4, sm_90): "), "{text}");
    assert!(text.contains("base.h: Smoother::operator()") && !text.contains("counters.h: "), "{text}");
}

#[test]
fn a_project_that_launches_its_own_lambdas_is_no_library() {
    let program = PROGRAM
        .replace("void step", "namespace mesh { void step")
        .replace("LIBRARY::for_each(Smooth{{out}});", "}");
    let report =
        explain(&project(&program), "app.cu --json -- --extended-lambda -DLIBRARY=mesh").succeeded().json();
    let kernel = &report["kernels"][0];
    assert!(kernel["callable"].is_null());
    assert_eq!(files_shown(kernel)[0], "launcher.h");
    assert!(findings(kernel).contains(&("bank-conflict", 12)), "{kernel}");
}

#[test]
fn the_way_to_an_occupancy_step_needs_no_edit_to_the_library() {
    let workspace = project(
        "#include \"third_party/launcher.h\"
        void step(float *data, int n) {
            LIBRARY::for_each([=] __device__(int i) {
                float kept[COUNT];
                for (int k = 0; k < COUNT; ++k) kept[k] = data[i + k * 4096];
                for (int t = 0; t < n; ++t)
                    for (int k = 0; k < COUNT; ++k) kept[k] = kept[k] * kept[(k + 1) % COUNT] + 1;
                for (int k = 0; k < COUNT; ++k) data[i + k * 4096] = kept[k];
            });
        }",
    );
    for (library, setting) in [
        ("mesh", "try -maxrregcount=32 for its whole file."),
        ("Kokkos", "try Kokkos::LaunchBounds<256, 8> in its policy."),
    ] {
        let arguments =
            format!("app.cu --json --arch sm_90 -- --extended-lambda -DLIBRARY={library} -DCOUNT=27");
        let report = explain(&workspace, &arguments).succeeded().json();
        let kernel = &report["kernels"][0];
        let step = list(&kernel["findings"]).iter().find(|own| own["rule"] == "occupancy-step");
        let step = step.unwrap_or_else(|| panic!("{} registers", kernel["registers"]));
        assert!(step["fix"].as_str().unwrap().starts_with(setting), "{step}");
        assert_eq!((file_name(step), number(&step["line"])), ("app.cu", 5));
    }
}
