//! A new block is written where the old one stands, if the grid is shown to follow.

use super::*;

const KERNELS: &str = "\
__global__ void add(float *x, int n) { const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] += 1; }
__global__ void sub(float *x, int n) { const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] -= 1; }
__global__ void map(float *x, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < n) x[j * n + i] = 1;
}
";

/// Each piece of host code gets its own copy of the kernels, so that one compilation serves all.
/// `choices` are the kernels that are tuned, each with its old and its new block.
fn patched<const N: usize>(hosts: [&str; N], choices: &[(&str, [u32; 3], [u32; 3])]) -> [String; N] {
    let numbered = |text: &str, index: usize| {
        let own = |text: String, name| text.replace(name, &format!("{name}{index}x"));
        ["add", "sub", "map", "run", "BLOCK"].into_iter().fold(text.into(), own)
    };
    let parts = hosts
        .iter()
        .enumerate()
        .map(|(index, host)| numbered(&format!("{KERNELS}//<\n{host}\n//>\n"), index));
    let folder = Folder::with(&[("k.cu", parts.collect::<String>().as_bytes())]);
    let (project, shipped) = (folder.project_for("k.cu", "-arch=sm_90"), folder.ptx("k.cu", 90));
    let mut plans = Vec::new();
    for (index, (kernel, from, to)) in (0..N).flat_map(|index| choices.iter().map(move |own| (index, own))) {
        let found = Found::new(&project, &shipped, &numbered(kernel, index), [64, 64, 1], *from, &[]);
        plans.push(found.plan(&Edit::new(&Shape, Choice::Block((*to).into())).into()));
    }
    let edits = write::together(&Vec::from_iter(&plans)).unwrap();
    let patch = Patch { edits, units: vec![project.unit(0, GPU).unwrap().unwrap()] };
    fs::write(folder.root.join("fast.patch"), patch.diff(&project).unwrap().bytes).unwrap();
    let text =
        folder.run("git apply fast.patch && nvcc -arch=sm_90 -Werror all-warnings -c k.cu && cat k.cu");
    let mut hosts = text.split("//<\n").skip(1).map(|rest| rest.split("\n//>").next().unwrap());
    std::array::from_fn(|index| {
        let plain = |text: String, name| text.replace(&format!("{name}{index}x"), name);
        ["add", "sub", "map", "run", "BLOCK"].into_iter().fold(hosts.next().unwrap().into(), plain)
    })
}

/// `[old|new]` marks what changes.
#[track_caller]
fn assert_becomes<const N: usize>(marked: [&str; N], choices: &[(&str, [u32; 3], [u32; 3])]) {
    let change = regex::Regex::new(r"\[([^\[|]*)\|([^\]]*)\]").unwrap();
    let [old, new] = ["$1", "$2"].map(|side| marked.map(|text| change.replace_all(text, side).into_owned()));
    for (got, wanted) in patched(old.each_ref().map(String::as_str), choices).iter().zip(&new) {
        assert_eq!(got, wanted);
    }
}

#[test]
fn a_block_changes_at_its_definition_unless_something_else_uses_that() {
    assert_becomes(
        [
            "void run(float *x, int n) { add<<<(n + [39|255]) / [40|256], [40|256]>>>(x, n); }",
            "#define BLOCK [40|256]  // threads\nvoid run(float *x, int n) { add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(x, n); }",
            "const int BLOCK = [40|256];\nvoid run(float *x, int n) { int g = (n - 1) / BLOCK + 1; add<<<g, BLOCK>>>(x, n); }",
            "void run(float *x, int n) { dim3 b([40|256]), g((n + b.x - 1) / b.x); add<<<g, b>>>(x, n); add<<<g, b>>>(x, n); }",
            "int up(int a, int b) { return (a + b - 1) / b; }\nvoid run(float *x, int n) { add<<<up(n, [40|256]), [40|256]>>>(x, n); }",
            "const int BLOCK = 40;\nfloat row[BLOCK];\nvoid run(float *x, int n) { dim3 g(n / [BLOCK|256] + 1); add<<<g, [BLOCK|256]>>>(x, n); }",
            "void run(float *x, int n) { dim3 b(40), g((n + 39) / 40); add<<<[g|(n + 255) / 256], [b|256]>>>(x, n); sub<<<g, b>>>(x, n); }",
            "const unsigned char BLOCK = 40;\nvoid run(float *x, long n) { add<<<([39|255] + n) / [BLOCK|256], [BLOCK|256]>>>(x, (int)n); *x = BLOCK; }",
            "void run(float *x) { const int n = 5120; add<<<n / [40|256], [40|256]>>>(x, n); add<<<1, 1024>>>(x, n); }",
        ],
        &[("add", [40, 1, 1], [256, 1, 1])],
    );
}

#[test]
fn a_smaller_block_keeps_the_threads_of_any_grid() {
    assert_becomes(
        [
            "void run(float *x, int n) { add<<<n / 256[| * 4], [256|64]>>>(x, n); }",
            "void run(float *x, int n) { add<<<[n * 1.5|unsigned(n * 1.5) * 4], [256|64]>>>(x, n); }",
            "#define BLOCK 256\n#ifdef SUM\n#include <sum.cuh>\n#endif\nvoid run(float *x, int n) { add<<<[8|32], [BLOCK|64]>>>(x, n); }",
            "void run(float *x, int n, int sms) { dim3 g([sms + 1|(sms + 1) * 4]), b([256|64]); add<<<g, b>>>(x, n); }",
            "void run(float *x, int n) { dim3 g((n + 255) / 256); add<<<[g|(n + 63) / 64], [256|64]>>>(x, n); sub<<<g, 256>>>(x, n); }",
            "void run(float *x, int n) { int g = (n + 255) / 256; n *= 2; add<<<g[| * 4], [256|64]>>>(x, n); }",
        ],
        &[("add", [256, 1, 1], [64, 1, 1])],
    );
}

#[test]
fn a_grid_that_may_not_cover_the_work_is_regrouped_at_run_time() {
    let hosts = [
        "void run(float *x, int n) { add<<<n / 40, 40>>>(x, n); }",
        "void run(float *x, int n, int m) { add<<<(m + 39) / 40, 40>>>(x, n); }",
        "void run(float *x, int n) { const int g = (n + 39) / 40; n *= 2; add<<<g, 40>>>(x, n); }",
        "void run(float *x, int n) { int g = (n + 39) / 40; if (g > 99) g = 99; add<<<g, 40>>>(x, n); }",
        "void run(float *x, int &n) { const int g = (n + 39) / 40; add<<<g, 40>>>(x, n); }",
        "void run(float *x, int n) { add<<<(n + 30) / 40, 40>>>(x, n); }",
        "void run(float *x, int n, int b) { add<<<(n + b - 1) / b, b>>>(x, n); }",
        "#ifndef BLOCK\n#define BLOCK 40\n#endif\nvoid run(float *x, int n) { add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(x, n); }",
        "int up(int a, int b) { return a / b; }\nvoid run(float *x, int n) { add<<<up(n, 40), 40>>>(x, n); }",
        "void run(float *x, int n, dim3 g) {\n  for (int i = 0; i < 2; ++i)\n    add<<<g, 40>>>(x, n);\n}",
        "void run(float *x, int n, dim3 g) {\n  if (n)\n#ifdef OLD\n    *x = 0;\n#else\n    add<<<g, 40>>>(x, n);\n#endif\n}",
        "#ifndef BLOCK\nconst int BLOCK = 40;\n#endif\nvoid run(float *x, int n) { add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(x, n); }",
        "const dim3 BLOCK(8, 5);\nvoid run(float *x, int n) { add<<<(n + 39) / 40, BLOCK>>>(x, n); }",
        "struct V { int x; int &operator[](int); };\nvoid run(float *x, V e) { int g = (e.x + 39) / 40; e[0] *= 2; add<<<g, 40>>>(x, e.x); }",
    ];
    let all = patched(hosts, &[("add", [40, 1, 1], [256, 1, 1])]);
    assert!(all.iter().all(|host| host.contains("regtune::regroup(add, 90, ")), "{all:#?}");
    assert_eq!(
        all[9],
        "void run(float *x, int n, dim3 g) {\n  for (int i = 0; i < 2; ++i) {\n    \
         const auto add_launch = regtune::regroup(add, 90, g, 40, /*from*/ 40, /*to*/ 256, n);\n    \
         add<<<add_launch.grid, add_launch.block>>>(x, n);\n  }\n}"
    );
}

#[test]
fn a_block_that_could_fail_elsewhere_is_not_written_in_place() {
    let flat = ["void run(float *x, int n) { add<<<(n + 255) / 256, 256>>>(x, n); }"];
    assert!(patched(flat, &[("add", [256, 1, 1], [512, 1, 1])])[0].contains("regroup"));
    let square = "void run(float *x, int n) { dim3 b([8|32], 8), g((n + b.x - 1) / b.x, (n + b.y - 1) / b.y); map<<<g, b>>>(x, n); }";
    assert_becomes([square], &[("map", [8, 8, 1], [32, 8, 1])]);
    // The grid would be twice as high, and may not pass 65,535.
    assert!(
        patched([&square.replace("[8|32]", "8")], &[("map", [8, 8, 1], [32, 4, 1])])[0].contains("regroup")
    );
}

#[test]
fn kernels_that_share_a_definition_change_it_together_or_leave_it_to_the_hottest() {
    let host = |block: &str, second: &str| {
        format!(
            "const int BLOCK = {block};\nvoid run(float *x, int n) {{ add<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(x, n); \
             sub<<<(n + {second} - 1) / {second}, {second}>>>(x, n); }}"
        )
    };
    let choices = |second| [("add", [40, 1, 1], [256, 1, 1]), ("sub", [40, 1, 1], [second, 1, 1])];
    assert_becomes([&host("[40|256]", "BLOCK")], &choices(256));
    assert_becomes([&host("[40|256]", "[BLOCK|128]")], &choices(128));
}

#[test]
fn a_definition_that_a_file_outside_the_build_can_read_stays() {
    let source =
        format!("#define BLOCK 256\n{KERNELS}void run(float *x, int n) {{ add<<<8, BLOCK>>>(x, n); }}");
    let folder =
        Folder::with(&[("k.cu", source.as_bytes()), ("test.cu", b"#include \"k.cu\"\nfloat row[BLOCK];")]);
    let project = folder.project_for("k.cu", "-arch=sm_90");
    let found = Found::new(&project, &folder.ptx("k.cu", 90), "add", [8, 1, 1], [256, 1, 1], &[]);
    assert_eq!(found.edited(&block(64).into()), source.replace("8, BLOCK", "32, 64"));
}

#[test]
fn a_build_for_one_gpu_needs_no_guard_where_an_edit_is_safe_on_all() {
    let source = "__global__ void sum(float *x, const float *y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int k = 0; k < n; ++k) x[i] += y[k];
}
void run(int b) { sum<<<8, BLOCK>>>(0, 0, 9); }\n";
    let edited = |block: &str, architectures: &str, limit: Option<Limit>| {
        let folder = Folder::with(&[("k.cu", source.replace("BLOCK", block).as_bytes())]);
        let project = folder.project_for("k.cu", architectures);
        let found = Found::new(&project, &folder.ptx("k.cu", 90), "sum", [8, 1, 1], [128, 1, 1], &[]);
        found
            .edited(&found.offer(&Unroll).choices[0].overlaid(&limit.map(Settings::from).unwrap_or_default()))
    };
    let bounds = |threads, min_blocks| Some(Limit::LaunchBounds { threads, min_blocks });
    let plain = edited("128", "-arch=sm_90", bounds(128, 4));
    assert!(
        plain.starts_with("// Tuned by regtune on a GPU.\n__global__ void __launch_bounds__(128, 4) sum(")
            && plain.contains(";\n    #pragma unroll 16\n    for"),
        "{plain}"
    );
    for (block, architectures, limit, guards) in [
        ("128", TWO_GPUS, None, 1),
        ("b", "-arch=sm_90", None, 1),
        ("b", "-arch=sm_90", bounds(1024, 1), 0),
        ("128", "-arch=sm_90", bounds(128, 16), 1),
    ] {
        assert_eq!(edited(block, architectures, limit).matches("#if").count(), guards, "{block} {limit:?}");
    }
}

#[test]
fn the_helpers_stand_once_and_git_applies_the_patch_from_a_folder_below_its_root() {
    let unit = |name: &str| {
        format!(
            "// a\r\n__global__ void {name}(int *x) {{ x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }}\r\n\
             void run_{name}(int b) {{ {name}<<<8, b>>>(0); }} /* a\rb */"
        )
    };
    let folder =
        Folder::with(&[("app/é b/one.cu", unit("one").as_bytes()), ("app/c/two.cu", unit("two").as_bytes())]);
    folder.run("git init -q");
    let build = "nvcc -arch=sm_90 -c */*.cu";
    let project = folder.build_in("app", build).unwrap();
    let found = ["'app/é b/one.cu'", "app/c/two.cu"]
        .map(|file| Found::new(&project, &folder.ptx(file, 90), "_Z3", [8, 1, 1], [128, 1, 1], &[]));
    let plans = found.each_ref().map(|own| own.plan(&block(256).into()));
    let patch =
        Patch { edits: write::together(&plans.each_ref()).unwrap(), units: found.map(|own| own.unit).into() };
    assert_eq!(project.with_patch(&patch, || Ok(())).unwrap(), Ok(()));
    fs::write(folder.root.join("fast.patch"), patch.diff(&project).unwrap().bytes).unwrap();
    let apply = "patch -p1 --dry-run -s < ../fast.patch && git apply ../fast.patch 2>/dev/null";
    let found = folder.run(&format!("cd app && {apply} && {build} && ls *.cuh && grep -h include */*.cu"));
    assert_eq!(
        found,
        format!("regtune_helpers.cuh\n{}", "#include \"../regtune_helpers.cuh\"\r\n".repeat(2))
    );
}
