use regtune_core::code::names::{
    abbreviated, demangle, family, lineage, short, stable_across_folders, stable_across_toolkits,
};

#[test]
fn names_are_demangled_shortened_and_grouped() {
    let declaration = "void moss::grow<64, false>(float*, float const*, int)";
    assert_eq!(demangle("_ZN4moss4growILi64ELb0EEEvPfPKfi"), declaration);
    for name in ["_ZN4moss4growILi64ELb0EEEvPfPKfi", declaration] {
        assert_eq!(short(name), "moss::grow<64, false>");
        assert_eq!(family(name), "moss::grow");
    }
    assert_eq!(short("(anonymous namespace)::prune(void (*)(int), int)"), "prune");
    assert_eq!(short("__nv_static_5_abcde__Z4stepPf"), "step");
    assert_eq!(family("_ZN3cub17CUB_200802_SM_9004SortIiEEvv"), "cub::Sort");
}

#[test]
fn what_is_not_mangled_stays_as_it_is() {
    for name in ["f", "i", "clear_bins", "_Znonsense", ""] {
        assert_eq!([demangle(name), short(name), family(name)], [name; 3]);
    }
}

#[test]
fn long_template_arguments_are_abbreviated() {
    let policy = "detail::radix::Policy<unsigned long long, detail::Tuning<900, 128>>";
    assert_eq!(
        short(&format!("void sort<{policy}, true>(int*)")),
        "sort<Policy<unsigned long long, Tuning<900, 128>>, true>"
    );
    assert_eq!(short(&format!("void sort<{policy}, {policy}, 4>(int*)")), "sort<Policy<…>, Policy<…>, 4>");
    let callback = "&convert(unsigned long long, unsigned long long, unsigned long long)";
    assert_eq!(short(&format!("void fill<512, {callback}>()")), "fill<512, …>");
}

#[test]
fn a_generic_kernel_is_named_after_what_its_author_wrote() {
    let policy = "lib::RangePolicy<lib::Cuda, lib::IndexType<unsigned long>>";
    let launch = |body: &str| format!("void lib::Impl::launch<lib::Impl::For<{body}, {policy}>>(int)");
    for (name, expected) in [
        ("_Z5applyIZN34_INTERNAL_5fde53de_4_k_cu__Z2goPii2stEPiEUliE_EvT_S1_".into(), "st lambda(int) 1 via apply"),
        ("apply<void relax<float>(float*)::{lambda(int)#2}>(int)".into(), "relax<float> lambda(int) 2 via apply"),
        ("apply<step()::$_3>(int)".into(), "step lambda 3 via apply"),
        (launch("sim::Grid::step(int, int) const::{lambda(int, int)#12}"), "sim::Grid::step lambda(int, int) 12 via lib::launch"),
        (launch("main::{lambda()#1}::operator()() const::{lambda(int)#2} const"), "main lambda(int) 1.2 via lib::launch"),
        (launch("Step::operator()(int)::{lambda(int)#1}"), "Step::operator() lambda(int) 1 via lib::launch"),
        (launch("Axpy<Cell, double2>, float4, (Mode)1, 256ul, Sum"), "Axpy<Cell, double2>, Sum via lib::launch"),
        ("Kokkos::Impl::launch_local<Kokkos::Impl::For<step()::{lambda(int)#1}>>(int)".into(), "step lambda(int) 1 via Kokkos"),
        (launch("Timed<step()::{lambda(int)#1}>"), "step lambda(int) 1 via lib::launch"),
        (
            "mesh::run<256, std::enable_if<true, void>::type mesh::For<step()::{lambda(int)#4}>(int)::{lambda()#1}>()".into(),
            "step lambda(int) 4 via mesh::run",
        ),
        ("app::each<app::step()::{lambda(int)#1}>(int)".into(), "app::step lambda(int) 1 via app::each"),
        (
            "mesh::run<void mesh::For<mesh::fill()::{lambda(int)#4}>(int)::{lambda()#1}>()".into(),
            "mesh::fill lambda(int) 4 via mesh::run",
        ),
        (launch(&format!("Merge<{policy}>")), "Merge<…> via lib::launch"),
        // These are their authors' own, or short as they are.
        ("each<Axpy>(int)".into(), "each<Axpy>"),
        (format!("app::gemm<Tile<128, 64>, {policy}>()"), "app::gemm<Tile<…>, RangePolicy<…>>"),
    ] {
        assert_eq!(short(&name), expected);
    }
    assert_eq!(abbreviated(&launch("Axpy")), "lib::Impl::launch<For<…>>");
}

#[test]
fn a_name_that_is_cut_anywhere_is_still_shortened() {
    let name = "void a::detail::k<void b::f<é>(c::d<int>&) const::{lambda(int)#1}, operator<, (x)>, y*>(int)";
    for (end, _) in name.char_indices().skip(6) {
        assert!(!short(&name[..end]).is_empty() && !short(&format!("k<{}", &name[end..])).is_empty());
    }
}

#[test]
fn a_name_that_would_explode_stays_mangled() {
    // Each parameter is a template of the previous one, twice.
    let doubling = |level: u32| {
        let previous = format!("S{}_", char::from_digit(level, 36).unwrap().to_ascii_uppercase());
        format!("S_I{previous}{previous}E")
    };
    let name = |levels| format!("_Z1f1AIiiE{}", (0..levels).map(doubling).collect::<String>());
    assert_eq!(demangle(&name(1)), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    assert_eq!(demangle(&name(35)), name(35));
    let deep = format!("_Z1f{}i", "P".repeat(100_000));
    assert_eq!(demangle(&deep), deep);
}

#[test]
fn stable_names_do_not_depend_on_the_folder_or_the_toolkit() {
    let lambda = "apply<st(int*)::{lambda(int)#1}>(st(int*)::{lambda(int)#1}, int*)";
    for (symbol, expected) in [
        ("_ZN36_GLOBAL__N__5fde53de_4_k_cu__Z2goPii6hiddenEPi", "hidden(int*)"),
        ("__nv_static_5_abcde__ZN42_GLOBAL__N__385e5da9_4_k_cu_9989a1ed_252766hiddenEPi", "hidden(int*)"),
        ("(anonymous namespace)::hidden(int*)", "hidden(int*)"),
        ("_Z5applyIZN34_INTERNAL_5fde53de_4_k_cu__Z2goPii2stEPiEUliE_EvT_S1_", lambda),
        ("_Z5applyIZN40_INTERNAL_385e5da9_4_k_cu_9989a1ed_252762stEPiEUliE_EvT_S1_", lambda),
        ("_ZN3cub17CUB_200802_SM_9004SortIiEEvv", "cub::Sort<int>()"),
        ("void f<cuda::std::__4::plus<void> >()", "f<cuda::std::plus<void>>()"),
        ("__nv_static_5_abcde_plain", "plain"),
    ] {
        assert_eq!(stable_across_toolkits(symbol), expected);
    }
    let unreadable = |module| stable_across_toolkits(&format!("_ZN42_GLOBAL__N__{module}6hiddenE?"));
    assert_eq!(unreadable("5fde53de_4_k_cu_9989a1ed_25173"), unreadable("385e5da9_4_k_cu_9989a1ed_25276"));
}

#[test]
fn names_for_one_toolkit_lose_only_the_scope_of_the_folder() {
    let lambda = "void apply<st(int*)::{lambda(int)#1}>(st(int*)::{lambda(int)#1}, int*)";
    for (symbol, expected) in [
        ("_Z5applyIZN34_INTERNAL_5fde53de_4_k_cu__Z2goPii2stEPiEUliE_EvT_S1_", lambda),
        ("_ZN36_GLOBAL__N__5fde53de_4_k_cu__Z2goPii6hiddenEPi", "(anonymous namespace)::hidden(int*)"),
        ("_ZN3cub17CUB_200802_SM_9004SortIiEEvv", "void cub::CUB_200802_SM_900::Sort<int>()"),
    ] {
        assert_eq!(stable_across_folders(symbol), expected);
    }
}

#[test]
fn a_lineage_survives_new_parameters_and_lambdas_but_not_other_template_arguments() {
    assert_eq!(
        lineage("apply<go(int)::{lambda(int)#1}>(int*)"),
        lineage("apply<go()::{lambda()#12}>(int*, int)")
    );
    assert_ne!(lineage("fill<1>(int*)"), lineage("fill<2>(int*)"));
}
