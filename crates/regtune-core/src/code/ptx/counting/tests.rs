use super::*;
use crate::hardware::limit::Uncounted;

/// The rewritten text of a kernel with this body, and its slots.
fn counting(body: &str) -> (String, Counting) {
    let text = format!(
        ".version 8.0\n.target sm_52\n.address_size 64\n.entry k()\n{{\n{body}\n}}\n.file 1 \"a.cu\"\n.file 2 \"b.h\""
    );
    let (module, mut counting) = (Module::parse(&text).unwrap(), Counting::default());
    (counting.rewrite(&module, &[&module.functions[0]], 32), counting)
}

/// The arguments of the calls of a function in the kernel.
fn calls(body: &str, function: &str) -> Vec<String> {
    let text = counting(body).0;
    let in_kernel = text.split_once(".entry k").unwrap().1;
    let head = format!("call regtune_count_{function}, (");
    in_kernel.split(&head).skip(1).map(|rest| rest.split_once(')').unwrap().0.into()).collect()
}

#[test]
fn each_stretch_counts_as_often_as_it_ran() {
    let (text, counting) = counting(
        "fma.rn.f32 %f1, %f1, %f1, %f1;
        $L__tmp1: @%p1 bra DONE;
        div.rn.f64 %fd1, %fd1, %fd2;
        DONE: ret;",
    );
    assert!(text.contains(".target sm_70"));
    assert_eq!(counting.slots(), 3);
    // Of ten warps, four divide, with half of their lanes idle.
    let total = counting.total(&[[10, 0, 0, 0], [4, 64, 0, 0], [10, 0, 0, 0]], Touched::default());
    assert_eq!((total.single, total.single_flops), (10.0, 640.0));
    assert_eq!((total.double, total.double_flops), (32.0, 64.0));
}

#[test]
fn a_short_branch_costs_the_warps_that_skip_it_too() {
    let (_, counting) =
        counting("@%p1 bra DONE; st.shared.f32 [%r1], %f1; add.f32 %f1, %f1, %f1; DONE: ret;");
    // One warp of eight stores, with a conflict.
    let total = counting.total(&[[8, 0, 0, 0], [1, 0, 0, 0], [1, 2, 1, 0], [8, 0, 0, 0]], Touched::default());
    assert_eq!((total.instructions, total.shared_passes, total.single_flops), (24.0, 9.0, 32.0));
}

#[test]
fn only_long_launches_are_sampled() {
    assert_eq!([0, 1_000_000, 1_000_001, 7_000_000, 9_000_000_000].map(thinning), [0, 0, 1, 3, 6]);
}

#[test]
fn only_work_that_ran_makes_the_counts_incomplete() {
    let (_, counting) = counting("@%p1 ret; tex.1d.v4.f32.s32 {%f1, %f2, %f3, %f4}, [%rd1, {%r1}]; ret;");
    let uncounted = |warps| counting.total(&[[1, 0, 0, 0], [warps, 0, 0, 0]], Touched::default()).uncounted;
    assert_eq!([uncounted(0), uncounted(1)], [[].into(), [Uncounted::Textures].into()]);
}

#[test]
fn an_access_has_its_counts_and_the_lines_that_it_was_inlined_through() {
    let (_, counting) = counting(
        ".loc 1 7 3
        .loc 2 40 1, function_name f, inlined_at 1 7 3
        ld.global.nc.f32 %f1, [%rd1+4];
        .loc 1 8 3
        red.global.add.f32 [%rd2], %f1;",
    );
    let slots = [[2, 0, 0, 0], [2, 64, 56, 62], [2, 9, 5, 3], [2, 8, 0, 0]];
    let describe = |own: &CountedAccess| {
        (
            Vec::from_iter(own.frames.iter().map(|place| format!("{}:{}", place.file, place.line))).join(" "),
            own.wasted,
        )
    };
    let accesses = Vec::from_iter(counting.accesses(&slots).iter().map(describe));
    assert_eq!(accesses, [("a.cu:7 b.h:40".into(), 56), ("a.cu:8".into(), 0)]);
    let total = counting.total(&slots, Touched::default());
    assert_eq!((total.sectors, total.cache_lines, total.missed_sectors), (72.0, 66.0, 9.0));
    assert_eq!((total.stored_sectors, total.atomic_sectors), (8.0, 8.0));
}

#[test]
fn neighbouring_shared_loads_count_as_the_vector_that_they_become() {
    let loads = |offsets: &[u32]| {
        String::from_iter(offsets.iter().map(|own| format!("ld.shared.f32 %f1, [%r1+{own}];")))
    };
    assert_eq!(calls(&loads(&[4, 0, 8, 12]), "shared"), ["regtune_offset, 4, 2, 1"]);
    assert_eq!(calls(&loads(&[4, 8, 12]), "shared"), ["regtune_offset, 2, 2, 1", "regtune_offset, 3, 2, 2"]);
    for between in ["bar.sync 0;", "add.s32 %r1, %r1, 8;", "atom.shared.add.u32 %r3, [%r2], 1;"] {
        let body = [loads(&[0]), between.into(), loads(&[4])].concat();
        assert!(
            calls(&body, "shared").iter().all(|own| own.starts_with("regtune_offset, 2, 2")),
            "{between}"
        );
    }
}

#[test]
fn an_access_without_a_space_is_counted_where_its_address_leads() {
    let (text, counting) = counting("@!%p1 st.u64 [%rd1], %rd2;");
    assert_eq!(counting.slots(), 3);
    for space in ["global", "shared"] {
        assert!(text.contains(&format!("@!%p1 isspacep.{space} regtune_runs")), "{text}");
        assert!(text.contains(&format!("@regtune_runs call regtune_count_{space}")), "{text}");
    }
}

#[test]
fn no_call_is_put_into_the_middle_of_another() {
    let body = "{ .param .b64 p; st.param.b64 [p], %rd1; own : .callprototype ()_ (.param .b64 _); call %rd2, (p), own; } ret;";
    assert_eq!(calls(body, "stretch"), ["0"]);
}
