//! Statements and expressions, and what is asked about them.

use super::{file, token};
use regtune_core::code::source::{Line, NodeKind, Role, SourceFile};

fn kernel(body: &str) -> SourceFile {
    file(&format!("KERNEL __maxnreg__(32) k(float dx) {{ {body} }}"))
}

#[test]
fn a_body_is_a_tree_of_its_tokens() {
    let file = kernel("for (int i = 0; i <= n; ++i) /* é */ if (größe[i]) a.b <<= f(1'000u, \"}\"); return;");
    let node = file.node_at(token(&file, "for")).unwrap();
    let text = |role| file.text(node.child(role).unwrap().tokens());
    assert_eq!([Role::Initializer, Role::Condition, Role::Update].map(text), ["int i = 0;", "i <= n", "++i"]);
    assert_eq!(node.child(Role::Body).unwrap().kind(), NodeKind::If);

    let body = node.parent().unwrap();
    assert!(body.parent().is_none());
    assert_eq!(Vec::from_iter(body.children().map(|child| child.kind())), [NodeKind::For, NodeKind::Return]);
    let assignment = body.subtree().find(|node| node.kind() == NodeKind::Assignment).unwrap();
    assert_eq!(file.text(assignment.child(Role::Right).unwrap().tokens()), "f(1'000u, \"}\")");
}

#[test]
fn an_error_hinders_only_its_own_statement() {
    let file = kernel("a = 1;\n b = 2 @ c / dx;\n for (;;) d = 3;");
    assert_eq!(
        file.node_at(token(&file, "b")).err().unwrap().to_string(),
        "the code at k.cu:2 cannot be parsed"
    );
    assert_eq!(file.rebinds(&file.definitions()[0], "dx").unwrap_err().line, Line(2));
    assert_eq!(file.rebinds(&file.definitions()[0], "a"), Ok(true));
    assert_eq!(file.loop_tested_at(Line(3)), Ok(Some(token(&file, "for"))));
}

#[test]
fn every_branch_is_read_unless_they_open_the_same_brace() {
    let whole = kernel("\n#if A\n for (;;) {}\n#else\n while (x) {}\n#endif\n");
    assert_eq!(whole.loop_tested_at(Line(5)), Ok(Some(token(&whole, "while"))));

    let rivals = kernel("\n#if A\n for (;;) {\n#else\n while (x) {\n#endif\n do {} while (y); }");
    assert_eq!(rivals.loop_tested_at(Line(3)), Ok(Some(token(&rivals, "for"))));
    assert_eq!(rivals.loop_tested_at(Line(5)).unwrap_err().line, Line(4));
    assert_eq!(rivals.loop_tested_at(Line(7)), Ok(Some(token(&rivals, "do"))));
}

#[test]
fn a_loop_is_found_by_the_line_of_its_condition() {
    for (body, keyword) in [
        ("for (int i = 0;\n i < n; ++i) {}", "for"),
        ("\nfor (auto &x : xs) x = 0;", "for"),
        ("do {\n} while (x);", "do"),
        ("do x++;\n while (x);", "do"),
        ("\ndo { x++; } while (x);", "do"),
        ("if (x) {}\n while (x) {}", "while"),
        ("UNROLL\n for (int i = 0; i < n; ++i) {}", "for"),
        ("if (x) _Pragma(\"unroll\")\n for (;;) {}", "for"),
        ("EACH(i, n) {\n for (;;) {} }", "for"),
        ("auto body = [&](int n) __attribute__((always_inline)) {\n for (;;) {} };", "for"),
        ("each([=] __host__ __device__(int n) {\n for (;;) {} });", "for"),
        ("each(n, KOKKOS_LAMBDA(const Team<>::member own) {\n for (;;) {} });", "for"),
        ("each(n, KOKKOS_CLASS_LAMBDA(int i, double &sum) { do {\n } while (x); }, total);", "do"),
        ("auto body = KOKKOS_LAMBDA(int i) { each(i, [&](int j) {\n for (;;) {} }); };", "for"),
        ("each(box, [=] AMREX_GPU_DEVICE (int i, int j) noexcept {\n for (;;) {} });", "for"),
        (
            "forall<exec<256>>(all, [=, *this] RAJA_HOST_DEVICE(int i) mutable -> void {\n for (;;) {} });",
            "for",
        ),
    ] {
        let file = kernel(body);
        let keyword = token(&file, keyword);
        assert_eq!(file.loop_tested_at(Line(2)), Ok(Some(keyword)), "{body}");
        assert_eq!(file.loop_starting_at(file.line(keyword)), Some(keyword), "{body}");
    }
}

#[test]
fn assignments_and_declarations_rebind_a_name() {
    let rebinds = |body| {
        let file = kernel(body);
        file.rebinds(&file.definitions()[0], "dx").unwrap()
    };
    for body in [
        "dx = 1;",
        "x = dx *= 2;",
        "--dx;",
        "{ int a, dx; }",
        "{ int &dx = n; }",
        "for (int dx : xs) {}",
        "[](int dx) {};",
    ] {
        assert!(rebinds(body), "{body}");
    }
    for body in
        ["x = dx;", "float y = dx, z(dx);", "p.dx = dx;", "a[int(dx)] = 1;", "if (dx <= 1 || dx == 2) {}"]
    {
        assert!(!rebinds(body), "{body}");
    }
}

#[test]
fn a_divisor_is_the_whole_right_operand() {
    for (body, divisor) in [
        ("y = x / dx * 2;", "dx"),
        ("y = x / (dx * dx) + 1;", "(dx * dx)"),
        ("y = x / (dx) - z;", "(dx)"),
        ("y = x / (dx) * z;", "(dx)"),
        ("y = x / dx++;", "dx++"),
        ("y = x / (float)n;", "(float)n"),
        ("EACH(i, n) { y[i] = x / dx; }", "dx"),
    ] {
        let file = kernel(body);
        assert_eq!(file.text(file.divisor(token(&file, "/")).unwrap().unwrap()), divisor, "{body}");
    }
}

#[test]
fn a_launch_argument_is_pure_without_calls_and_assignments() {
    let is_pure = |argument: &str| {
        let launches = [
            "void run() { k<<<g, b>>>(x, @); }",
            "void run() { if (n) a::k<T, 2><<<dim3(n / 2, 1), 256, sizeof(T) * n, s>>>(x, @); }",
            "void run() { k<A<B>> << <(n + 1) >> 2, b>> > (x, @); }",
            "auto run = [](int n) { ::k<<<g, b>>>(x, @); };",
        ];
        launches.map(|text| {
            let file = file(&text.replace('@', argument));
            file.is_pure(file.launch_sites("k")[0].arguments[1].clone())
        })
    };
    for argument in ["n", "2 * (n - 1)", "p->n[i].x", "(int)n", "a <= b ? a : b", "Size<T, 2>::value", "*n"] {
        assert_eq!(is_pure(argument), [true; 4], "{argument}");
    }
    for argument in
        ["n++", "n >>= 1", "v.size()", "next<N>(n)", "(next)(n)", "a[f(1)]", "Counted{n}", "*new int", "n n"]
    {
        assert_eq!(is_pure(argument), [false; 4], "{argument}");
    }
}

#[test]
fn a_comma_between_template_arguments_splits_no_launch() {
    let file = file("void run() { k<<<blocks<float, 4>(n), 256>>>(x, larger<int, long>(a, b), a < b); }");
    let site = &file.launch_sites("k")[0];
    assert_eq!([&site.grid, &site.block].map(|part| file.text(part.clone())), ["blocks<float, 4>(n)", "256"]);
    assert_eq!(site.arguments.len(), 3);
}
