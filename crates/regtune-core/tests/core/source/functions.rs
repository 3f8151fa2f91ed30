//! What counts as a function.

use super::file;
use crate::data;
use regtune_core::code::source::{Line, SourceFile};

fn names(file: &SourceFile) -> Vec<&str> {
    file.definitions().iter().map(|definition| file.function_name(definition)).collect()
}

#[test]
fn operators_constructors_and_members_are_functions() {
    let file = SourceFile::new("functions.cu".into(), &data("functions.cu"));
    assert_eq!(
        names(&file).join(", "),
        "BOX, BOX, BOX, operator(), operator[], operator<, operator bool, operator>>=, width, twice, same, same, blur"
    );
    let parts = |line| {
        let definition = file.definition_at_line(Line(line)).unwrap();
        [definition.head, definition.parameter_list, definition.body].map(|tokens| file.text(tokens))
    };
    assert_eq!(parts(11), ["__device__", "float a, float b", "low -= 1;"]);
    assert_eq!(parts(16), ["__device__ float", "float x", "return x / (high - low);"]);
    assert_eq!(parts(28), ["template <class T> __device__ auto", "T x", "return x + x;"]);
    assert_eq!(parts(31), ["template <class T> __device__ T", "T x", "return x;"]);
    for definition in file.definitions() {
        assert!(file.node_at(definition.body.end).is_ok(), "{}", file.function_name(definition));
    }
}

#[test]
fn other_braces_make_no_function() {
    for text in [
        "struct __align__(16) { int x; } a;",
        "class EXPORT(x) : public Base { int x; };",
        "int a = f(1), b[] = {2};",
        "int f(int) noexcept(true); namespace n {}",
        "auto g = [](int n) -> int { for (;;) { if (n) {} } };",
    ] {
        assert_eq!(names(&file(text)), [""; 0], "{text}");
    }
}
