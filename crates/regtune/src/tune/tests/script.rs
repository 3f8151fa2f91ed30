//! A GPU and a program that do what a test says. The compiler, the source and the build are real.

use crate::compile::project::Project;
use crate::compile::project::tests::{Folder, GPU, POINTER, recording};
use crate::device::capture::{Capture, Observed, Rerun, unit_of};
use crate::device::replay::protocol::{Reply, Request};
use crate::device::replay::{Gpu, Version, Worker};
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use crate::tune::report::Report;
use crate::tune::{Options, Tuner};
use anyhow::Result;
use regtune_capture::digest::digest;
use regtune_capture::records::module_file;
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::names::without_settings;
use regtune_core::code::ptx::{Bounds, Module};
use regtune_core::measure::capture::{self, Arguments, Device, Digest, Kernel, Loaded, Manifest, ShapeUse};
use regtune_core::tuning::Lever;
use regtune_gpu::{Checks, Comparison, Counted, DeviceInfo, Error, LaunchChange, Mismatch, Oracle};
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const PEAKS: &str = include_str!("../../../tests/data/peaks-format-1.json");

/// What the GPU is given to run.
pub struct Seen {
    pub kernel: String,
    /// Of the recorded launch.
    pub blocks: u32,
    pub ptx: String,
    pub register_cap: Option<u32>,
    pub bounds: Bounds,
    pub launch: LaunchChange,
    pub is_perturbed: bool,
}

#[derive(Clone, Copy)]
pub enum Behaviour {
    Speedup(f64),
    WrongOutput,
    Fault,
    Hang,
    /// It verifies, and faults when it is timed.
    LateFault,
}

/// A run of the program, given its source. It starts with the launches of the original, and no output.
pub type Program = fn(&str, &mut Run) -> Result<()>;

pub struct Run {
    pub kernels: Vec<Kernel>,
    pub output: String,
    pub is_slowed: bool,
    pub is_patched: bool,
    /// What the file holds from which a policy on trial reads its block.
    pub trial: String,
}

#[derive(Clone)]
pub struct Script {
    pub source: &'static str,
    /// Beside it, by their paths.
    pub files: &'static [(&'static str, &'static str)],
    /// What follows nvcc's command in the build.
    pub after_build: &'static str,
    /// The grids that each kernel is launched with, in blocks of 256 threads.
    pub grids: &'static [u32],
    /// Kernels with this in their symbol are never launched.
    pub unmeasured: Option<&'static str>,
    pub checks: Checks,
    pub gpu: fn(&Seen) -> Behaviour,
    /// What a kernel with so many slots counts. None is a fault.
    pub count: fn(usize) -> Option<Counted>,
    /// Goes up each time that a recorded launch is put on the GPU.
    pub loads: Arc<AtomicUsize>,
    pub program: Program,
    pub runs_program: bool,
    pub tolerance: Option<f64>,
    pub builds_in_values: bool,
    pub check: Option<&'static str>,
}

impl Script {
    pub fn new(source: &'static str, gpu: fn(&Seen) -> Behaviour) -> Self {
        let program: Program = |source, run| speed_up(source, run);
        Self {
            source,
            files: &[],
            after_build: "",
            grids: &[64],
            unmeasured: None,
            checks: Checks::Passed(Oracle::default()),
            gpu,
            count: |slots| Some(Counted { slots: vec![[1, 0, 0, 0]; slots], touched: Default::default() }),
            loads: Arc::default(),
            program,
            runs_program: true,
            tolerance: None,
            builds_in_values: false,
            check: None,
        }
    }

    /// Each kernel takes two pointers and a size.
    pub fn tune(&self, levers: &[&'static dyn Lever]) -> Report {
        self.with_tuner(levers, |tuner, capture, program| tuner.tune_capture(capture, program).unwrap().0)
    }

    pub fn with_tuner<T>(
        &self,
        levers: &[&'static dyn Lever],
        work: impl FnOnce(Tuner, &Capture, Option<(&mut dyn Rerun, Vec<Observed>)>) -> T,
    ) -> T {
        let folder = Folder::with(&Vec::from_iter(
            [("app.cu", self.source)].iter().chain(self.files).map(|(name, text)| (*name, text.as_bytes())),
        ));
        let project =
            folder.build(&format!("nvcc -arch=sm_90 -lineinfo -c app.cu {}", self.after_build)).unwrap();
        // Its name keeps this test's turns and resumed results apart from the others'.
        let name = format!("GPU {}", fastrand::u64(..));
        let device =
            DeviceInfo { uuid: "scripted".into(), name, arch: GPU, multiprocessors: 132, l2_bytes: 1 << 20 };
        let capture = self.capture(&folder.root, &fs::read(project.tree().join("app.o")).unwrap(), &device);
        let (budget, levers) = (Duration::from_secs(3600), levers.to_vec());
        let options = Options {
            levers,
            budget,
            tolerance: self.tolerance,
            builds_in_values: self.builds_in_values,
            check: self.check.map(String::from),
            ..Options::default()
        };
        let toolkit = Toolkit::locate(None).unwrap();
        let tuner = Tuner {
            selection: &Default::default(),
            options: &options,
            toolkit: &toolkit,
            ptxas: &Ptxas::find(&toolkit).unwrap(),
            devices: &[device],
            gpu: &ScriptedGpu { script: self.clone(), manifest: capture.manifest.clone() },
            project: Some(&project),
        };
        let mut program = ScriptedProgram {
            run: self.program,
            original: self.source,
            project: &project,
            manifest: &capture.manifest,
        };
        let originals = vec![program.rerun(None).unwrap(), program.rerun(None).unwrap()];
        let program = Some((&mut program as &mut dyn Rerun, originals)).filter(|_| self.runs_program);
        work(tuner, &capture, program)
    }

    fn capture(&self, folder: &Path, object: &[u8], device: &DeviceInfo) -> Capture {
        let module = digest(object);
        fs::write(folder.join(module_file(module)), object).unwrap();
        let units = crate::compile::code::units(object, GPU).unwrap();
        let kernel = |name: &String| {
            let values = [POINTER, POINTER, &1000_u32.to_le_bytes()];
            let recordings =
                Vec::from_iter(self.grids.iter().map(|&grid| recording([grid, 1, 1], [256, 1, 1], &values)));
            let used = |own: &capture::Recording| ShapeUse {
                shape: own.shape,
                launches: 10,
                total_nanoseconds: 10 * own.nanoseconds,
                steady_nanoseconds: 10 * own.nanoseconds,
            };
            Kernel {
                name: name.clone(),
                loaded: Some(Loaded {
                    module: Some(Digest(module)),
                    device: Device { name: device.name.clone(), arch: GPU },
                    registers: 32,
                    static_shared_bytes: 0,
                    local_bytes: 0,
                    language: Default::default(),
                    provider: None,
                }),
                shapes: recordings.iter().map(used).collect(),
                arguments: Some(Arguments {
                    constant: values.map(|own| Some(own.to_vec())).into(),
                    ..Default::default()
                }),
                hot: true,
                unrecorded: unit_of(object, name, GPU).err(),
                recordings,
            }
        };
        let manifest = Manifest {
            format_version: capture::FORMAT_VERSION,
            command: vec!["app".into()],
            stopped_after_launches: None,
            chunk_bytes: 4096,
            kernels: units[0]
                .ptx
                .entries()
                .filter(|entry| self.unmeasured.is_none_or(|part| !entry.name.contains(part)))
                .map(|entry| kernel(&entry.name))
                .collect(),
        };
        Capture { folder: folder.into(), manifest }
    }
}

/// Any patch doubles the speed of every kernel.
pub fn speed_up(_: &str, run: &mut Run) -> Result<()> {
    let shapes = run.kernels.iter_mut().flat_map(|kernel| &mut kernel.shapes);
    for used in shapes.filter(|_| run.is_patched) {
        used.total_nanoseconds /= 2;
        used.steady_nanoseconds /= 2;
    }
    Ok(())
}

#[derive(Clone)]
struct ScriptedGpu {
    script: Script,
    manifest: Manifest,
}

/// Like a real process, it knows only what it was given since it started.
struct ScriptedWorker {
    gpu: ScriptedGpu,
    launch: Option<(String, u32)>,
    loaded: HashMap<Version, Behaviour>,
    is_perturbed: bool,
    is_ruined: bool,
}

impl Gpu for ScriptedGpu {
    fn start(&self, _: &Path, _: usize) -> Result<Box<dyn Worker>> {
        Ok(Box::new(ScriptedWorker {
            gpu: self.clone(),
            launch: None,
            loaded: HashMap::new(),
            is_perturbed: false,
            is_ruined: false,
        }))
    }
}

impl Worker for ScriptedWorker {
    fn ask(&mut self, request: &Request, code: &[u8]) -> Result<Reply> {
        assert!(!self.is_ruined, "a process that has failed was asked again");
        let fault = || Reply::Failed(Error::Fault("scripted".into()));
        let reply = match *request {
            Request::Open => Reply::Ready,
            Request::Prepare { launch, ref perturbed, .. } => {
                let kernel = &self.gpu.manifest.kernels[launch.kernel];
                self.launch = Some((kernel.name.clone(), kernel.recordings[launch.recording].shape.grid.x));
                self.loaded = [(Version::ORIGINAL, Behaviour::Speedup(1.0))].into();
                self.is_perturbed = perturbed.is_some();
                self.gpu.script.loads.fetch_add(1, Ordering::Relaxed);
                match self.is_perturbed {
                    true => {
                        Reply::Checked(Checks::Passed(Oracle { perturbed_bytes: 4, ..Oracle::default() }))
                    }
                    false => Reply::Checked(self.gpu.script.checks.clone()),
                }
            }
            Request::Verify { version, launch, .. } => {
                let behaviour = (self.gpu.script.gpu)(&self.seen(code, launch));
                self.loaded.insert(version, behaviour);
                match behaviour {
                    Behaviour::Fault => fault(),
                    Behaviour::Hang => Reply::Failed(Error::Hang(2.0)),
                    Behaviour::WrongOutput => {
                        Reply::Verified(Comparison::Differs(Mismatch { buffer: "out".into() }))
                    }
                    _ => Reply::Verified(Comparison::Matches { largest_error: 0.0 }),
                }
            }
            Request::VerifyOnNewData { .. } => unreachable!("only `try` asks for it"),
            Request::Sample { version, .. } => match self.loaded[&version] {
                Behaviour::Speedup(speedup) => Reply::Microseconds(100.0 / speedup),
                Behaviour::LateFault => fault(),
                _ => panic!("a rejected version was timed"),
            },
            Request::Count { slots, .. } => {
                assert!(!self.is_perturbed, "work was counted on other inputs than those that were timed");
                (self.gpu.script.count)(slots).map_or_else(fault, Reply::Counted)
            }
            Request::Peaks => Reply::Peaks(serde_json::from_str(PEAKS)?),
        };
        self.is_ruined = matches!(reply, Reply::Failed(_));
        Ok(reply)
    }
}

impl ScriptedWorker {
    fn seen(&self, code: &[u8], launch: LaunchChange) -> Seen {
        let (kernel, blocks) = self.launch.clone().unwrap();
        assert!(Cubin::parse(code).unwrap().kernels.iter().any(|own| own.name == kernel));
        let ptx = cubin::embedded_ptx(code).unwrap().remove(0).text;
        let bounds = Module::parse(&ptx).unwrap().function(&kernel).unwrap().bounds;
        Seen {
            kernel,
            blocks,
            ptx,
            register_cap: bounds.max_registers,
            bounds,
            launch,
            is_perturbed: self.is_perturbed,
        }
    }
}

struct ScriptedProgram<'a> {
    run: Program,
    original: &'a str,
    project: &'a Project,
    manifest: &'a Manifest,
}

impl ScriptedProgram<'_> {
    /// Under the names that they have in the present build, since a closure's settings are a part of those.
    fn kernels(&self) -> Result<Vec<Kernel>> {
        let units = crate::compile::code::units(&fs::read(self.project.tree().join("app.o"))?, GPU).unwrap();
        let mut kernels = self.manifest.kernels.clone();
        for kernel in
            kernels.iter_mut().filter(|own| units[0].ptx.function(&own.name).is_none()).collect::<Vec<_>>()
        {
            let successor = units[0]
                .ptx
                .entries()
                .find(|own| without_settings(&own.name) == without_settings(&kernel.name));
            if let Some(entry) =
                successor.filter(|own| own.name.contains("regtune") || own.name.contains("Kokkos"))
            {
                kernel.name = entry.name.clone();
            }
        }
        Ok(kernels)
    }
}

fn trial_in(source: &str) -> String {
    let Some((_, rest)) =
        source.split_once("regtune::on_trial(").and_then(|(_, rest)| rest.split_once(", \"\\"))
    else {
        return String::new();
    };
    let octal = rest.split('"').next().unwrap().split('\\');
    let path =
        String::from_utf8(octal.map(|digits| u8::from_str_radix(digits, 8).unwrap()).collect()).unwrap();
    fs::read_to_string(path).unwrap()
}

impl Rerun for ScriptedProgram<'_> {
    fn rerun(&mut self, slowed: Option<&[Kernel]>) -> Result<Observed> {
        let source = fs::read_to_string(self.project.tree().join("app.cu"))?;
        let mut run = Run {
            is_patched: source != self.original,
            kernels: self.kernels()?,
            trial: trial_in(&source),
            output: String::new(),
            is_slowed: slowed.is_some(),
        };
        (self.run)(&source, &mut run)?;
        let mut observed = Observed { kernels: Some(run.kernels), ..Observed::default() };
        observed.results.add_text("standard output", &run.output);
        Ok(observed)
    }
}
