use super::*;
use proptest::prelude::*;

const SAMPLE: &str = r#"// .entry commented_out() { é
.version 8.7
.target sm_90a, debug
.address_size 64
.file 1 "/src/{odd}.entry name.cu"
.extern .func (.param .b32 result) vprintf(.param .b64 a, .param .b64 b);
.extern .shared .align 16 .b8 dynamic[];
.global .align 4 .b8 table[8] = {1, 2, 0xff};
.const .align 4 .f32 scale = 0f3F800000;
.visible .global .attribute(.managed) .align 4 .u32 counter;
.global .align 8 .u64 cursor = generic(table);
.func (.param .b32 result) helper(.param .b64 helper_param_0)
{
    @!%p1 st.v2.f64 [%rd1+-16], {%fd1, %fd2};
    ret;
}
.func unused() { tex.1d.v4.f32.s32 {%f1, %f2, %f3, %f4}, [%rd1, {%r1}]; }
.visible .entry step(.param .u64 .ptr .align 1 step_param_0, .param .align 8 .b8 step_param_1[24])
.maxntid 16, 16, 1
.minnctapersm 2
.maxclusterrank 4
{
    .reg .b64 %rd<4>; /* } */
    .pragma "enable_smem_spilling";
    .loc 1 4 0
$L__BB0_1:
    ld.shared::cta.u32 %r1, [dynamic];
    ld.global.L1::no_allocate.v4.u32 {%r1, %r2, %r3, %r4}, [%rd1+32];
    { .param .b64 param0;
      call.uni (retval0),
      helper,
      (param0); }
    atom.global.add.f32 %f1, [counter], %f2;
}
.entry fixed() .reqntid 128 .pragma "nounroll"; { call (r), %rd3, (p), prototype_0; }
.section .debug_str { $L__info_string0: .b8 95, 0 }
"#;

fn sample() -> Module {
    Module::parse(SAMPLE).unwrap()
}

#[test]
fn finds_kernels_bounds_and_variables() {
    let module = sample();
    assert_eq!((module.version, module.target.to_string().as_str()), ((8, 7), "sm_90a"));
    assert_eq!(module.entries().map(|entry| &entry.name).collect::<Vec<_>>(), ["step", "fixed"]);
    let step = module.function("step").unwrap();
    assert_eq!(step.bounds, Bounds { max_threads: Some(256), min_blocks: Some(2), ..Bounds::default() });
    let parameters: Vec<_> =
        step.parameters.iter().map(|p| (p.name.as_str(), p.type_name.as_str())).collect();
    assert_eq!(parameters, [("step_param_0", "u64"), ("step_param_1", "b8")]);
    assert_eq!(module.function("fixed").unwrap().bounds.required_threads, Some(128));
    let variables: Vec<_> = module.variables.iter().map(|variable| variable.name.as_str()).collect();
    assert_eq!(variables, ["table", "scale", "counter", "cursor"]);
}

#[test]
fn obstacles_and_textures_are_found_in_the_function_that_has_them() {
    let module = sample();
    let function = |name| module.function(name).unwrap();
    assert_eq!(module.replay_obstacle(function("step")), None);
    assert!(module.replay_obstacle(function("fixed")).unwrap().contains("function pointer"));
    assert!(module.uses_textures(function("unused")) && !module.uses_textures(function("step")));
    let module = Module::parse(&SAMPLE.replace("[counter]", "[nvshmemi_device_state_d]")).unwrap();
    assert!(module.replay_obstacle(module.function("step").unwrap()).unwrap().contains("communication"));
    assert!(super::obstacle_by_name("_Z32ncclDevKernel_AllReduce_Sum_f32_Pv").is_some());
    assert_eq!(super::obstacle_by_name("_Z4stepPv"), None);
}

#[test]
fn a_call_into_another_file_defeats_every_proof() {
    let kernel = |callee: &str| {
        let text = format!(
            ".version 8.0 .target sm_90 .entry k(.param .u64 p) {{ mov.u32 %r1, %tid.x; mov.u32 %r2, %ntid.x; \
             mov.u32 %r3, %ctaid.x; mad.lo.s32 %r4, %r3, %r2, %r1; call.uni {callee}, (); ret; }}"
        );
        let module = Module::parse(&text).unwrap();
        let entry = module.function("k").unwrap();
        let facts = Facts::of(&module, entry);
        (facts.regrouping().is_ok(), facts.pointer_use().written.is_empty())
    };
    assert_eq!([kernel("vprintf").1, kernel("elsewhere").0, kernel("elsewhere").1], [true, false, false]);
}

#[test]
fn an_excerpt_keeps_what_the_kernel_or_a_variable_names() {
    let names = |text: &str, entry| {
        let module = Module::parse(text).unwrap();
        let excerpt = module.excerpt(module.function(entry).unwrap())?;
        assert!(excerpt.variables == module.variables && excerpt.files() == module.files());
        Some(excerpt.functions.iter().map(|function| function.name.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(names(SAMPLE, "step").unwrap(), "helper step");
    assert_eq!(names(&SAMPLE.replace("generic(table)", "unused"), "step").unwrap(), "helper unused step");
    assert_eq!(names(SAMPLE, "fixed"), None);
}

#[test]
fn new_bounds_replace_the_old_ones() {
    let module = sample();
    let (step, fixed) = (module.function("step").unwrap(), module.function("fixed").unwrap());
    assert!(module.spills_to_shared(step));
    let cap = Bounds { max_registers: Some(40), ..Bounds::default() };
    let mut edits = Edits::of(&module);
    edits.set_bounds(step, cap);
    edits.remove_shared_spilling(step);
    edits.set_bounds(fixed, Bounds { max_threads: Some(128), min_blocks: Some(3), ..Bounds::default() });
    let edited = Module::parse(&edits.apply()).unwrap();
    assert_eq!(edited.function("step").unwrap().bounds, cap);
    assert!(!edited.spills_to_shared(edited.function("step").unwrap()));
    assert!(edited.text().contains(".maxclusterrank 4"));
    let kept = Bounds { required_threads: Some(128), min_blocks: Some(3), ..Bounds::default() };
    assert_eq!(edited.function("fixed").unwrap().bounds, kept);
}

#[test]
fn tracing_marks_each_global_access_with_its_width() {
    let module = sample();
    let traced = Module::parse(&trace::traced(
        &module,
        &module.reachable(module.function("step").unwrap()),
        64,
        trace::Noting::ReadsAndWrites,
    ))
    .unwrap();
    let marks = |name| -> Vec<String> {
        let calls = traced.instructions(traced.function(name).unwrap());
        let marks = calls.filter(|call| call.callee() == Some("regtune_mark"));
        marks
            .map(|call| format!("{}{}", call.guard, call.operands()[1].replace("regtune_address, ", "")))
            .collect()
    };
    assert_eq!(marks("step"), ["(65535, 0)", "(15, 0)", "(15, 16)"]);
    assert_eq!(marks("helper"), ["@!%p1(65535, 16)"]);
    assert!(traced.text().contains("regtune_address, regtune_address, -16;"));
}

#[test]
fn a_file_cut_short_names_the_line() {
    let error = Module::parse(&SAMPLE[..SAMPLE.find("$L__BB0_1").unwrap()]).err().unwrap();
    assert_eq!(error.line, 22);
    assert!(error.problem.contains("cut short"));
    assert!(Module::parse("int main() {}").err().unwrap().problem.contains(".version"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn mutated_text_is_refused_or_keeps_its_kernels_through_edits(
        changes in prop::collection::vec((0..SAMPLE.len(), prop::sample::select(&b"{};:@[]()\"/*.= \n0\xc3"[..])), 1..6),
    ) {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        if let Ok(module) = Module::parse(&String::from_utf8_lossy(&bytes)) {
            for entry in module.entries() {
                module.replay_obstacle(entry);
                let facts = Facts::of(&module, entry);
                let _ = (facts.regrouping(), facts.pointer_use(), facts.innermost_loops(), module.excerpt(entry));
                prop_assert!(trace::traced(&module, &module.reachable(entry), 32, trace::Noting::Floats).contains(&entry.name));
            }
        }
    }
}
