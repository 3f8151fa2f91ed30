//! From a build to a patch with the real nvcc: everything about the levers but the GPU.

mod builds;
mod emulated;
mod fast_paths;
mod helpers;
mod hidden_code;
mod levers;
mod resize;
mod restructuring;
mod rules;
mod tracing;

use super::*;
use crate::system::sandbox::{self, Confinement, Guard, Places};
use regtune_core::code::ptx::Module;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use regtune_core::hardware::occupancy::Block;
use regtune_core::measure::capture::{self, Arguments, Recording};
use regtune_core::tuning::kernel::{self, Usage};
use regtune_core::tuning::levers::*;
use regtune_core::tuning::rules::Rules;
use regtune_core::tuning::{
    Choice, Edit, Fidelity, Kernel, KernelSource, Lever, Limit, Offer, Plan, Settings, write,
};
use std::env;
use std::fs;
use std::process::Command;

pub const GPU: Arch = Arch::new(9, 0);
const ONE_GPU: &str = "-arch=sm_90";
const TWO_GPUS: &str = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]";

pub struct Folder {
    pub root: PathBuf,
    _scratch: TempDir,
}

fn nvcc() -> PathBuf {
    PathBuf::from(env::var_os("CUDA_HOME").expect("run the tests through make")).join("bin/nvcc")
}

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("José's project (c++)");
        for (name, contents) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), contents).unwrap();
        }
        Self { root, _scratch: scratch }
    }

    /// Runs a shell command, in which `nvcc` is the toolkit's.
    pub fn run(&self, command: &str) -> String {
        let output =
            Command::new("sh").args(["-c", &with_nvcc(command)]).current_dir(&self.root).output().unwrap();
        assert!(
            output.status.success(),
            "{command}: {}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn ptx(&self, source_and_flags: &str, arch: u32) -> Module {
        Module::parse(&self.run(&format!("nvcc -ptx -arch=sm_{arch} {source_and_flags} -o -"))).unwrap()
    }

    fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let entries = walkdir::WalkDir::new(&self.root).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| (entry.path().into(), fs::read(entry.path()).ok())).collect()
    }

    /// Builds in a copy, from the folder `below` the root.
    fn build_in(&self, below: &str, command: &str) -> Result<Project> {
        let root = Root::find(&self.root.join(below), None)?;
        let places = Places::new(root.folder.clone(), root.working_folder.clone(), &[])?;
        let guard = Guard::take(&places, Some(Confinement::None))?;
        let sandbox = Sandbox::new(guard, places, &[command.into()], sandbox::Limit::PROJECT)?.unwrap();
        Project::from_build(root, sandbox.into(), &with_nvcc(command), GPU)
    }

    pub fn build(&self, command: &str) -> Result<Project> {
        self.build_in(".", command)
    }

    fn project_of(&self, source: &str) -> Project {
        self.project_for(source, TWO_GPUS)
    }

    fn project_for(&self, source: &str, architectures: &str) -> Project {
        let entry = serde_json::json!([{ "directory": self.root, "file": source, "command": format!("ccache {} -c {source} {architectures}", nvcc().display()) }]);
        fs::write(self.root.join("compile_commands.json"), entry.to_string()).unwrap();
        Project::from_database(
            Root::find(&self.root, None).unwrap(),
            &self.root.join("compile_commands.json"),
        )
        .unwrap()
    }
}

fn with_nvcc(command: &str) -> String {
    format!("PATH='{}':$PATH; {command}", nvcc().parent().unwrap().display())
}

/// A kernel whose source was found, with a made-up launch.
struct Found {
    unit: Arc<TranslationUnit>,
    lined: Module,
    name: String,
    source: KernelSource,
    recording: Recording,
    arguments: Arguments,
    /// Otherwise only this instance of its template counts as measured.
    measures_all: bool,
}

impl Found {
    /// `values` are the arguments, all constant.
    fn new(
        project: &Project,
        shipped: &Module,
        kernel: &str,
        grid: [u32; 3],
        block: [u32; 3],
        values: &[&[u8]],
    ) -> Self {
        let name = shipped.entries().find(|entry| entry.name.contains(kernel)).unwrap().name.clone();
        let Origin { unit, lined, source, .. } = project.origin_of(&name, shipped, GPU).unwrap().unwrap();
        let recording = recording(grid, block, values);
        let arguments = Arguments {
            constant: recording.arguments.iter().cloned().map(Some).collect(),
            ..Arguments::default()
        };
        Self { unit, lined, name, source, recording, arguments, measures_all: false }
    }

    fn kernel(&self) -> Kernel<'_> {
        let threads = self.recording.shape.block.volume() as u32;
        let instances =
            kernel::instances(&self.lined, self.lined.function(&self.name).unwrap(), Some(&self.source));
        let mut measured: Vec<&str> = instances.iter().map(|own| own.entry.name.as_str()).collect();
        measured.truncate(if self.measures_all { usize::MAX } else { 1 });
        Kernel {
            rules: Rules::of(&self.source, &instances, measured.len(), false),
            measured,
            most_threads: instances[0].entry.bounds.max_threads.unwrap_or(1024),
            may_add_kernel: true,
            may_build_in_values: true,
            may_reorder_sums: false,
            instances,
            language: Default::default(),
            limits: GPU.limits().unwrap(),
            gpu: GPU,
            usage: Usage {
                block: Block { threads, shared_bytes: 4, ..Block::default() },
                largest_threads: threads,
                is_limited: false,
            },
            recording: &self.recording,
            arguments: Some(self.arguments.clone()),
            source: Ok(&self.source),
        }
    }

    fn offer(&self, lever: &dyn Lever) -> Offer {
        lever.offer(&self.kernel(), &Settings::default())
    }

    fn plan(&self, settings: &Settings) -> Plan {
        Plan::of(&self.kernel(), settings, Fidelity::Exact).unwrap()
    }

    fn edited(&self, settings: &Settings) -> String {
        String::from_utf8(self.source.file.edited(&self.patch(settings).edits)).unwrap()
    }

    /// Writes the patched kernel's file as `name`, with any header beside it.
    fn save_edited(&self, settings: &Settings, name: &str) -> String {
        for (path, contents) in &self.patch(settings).edits.whole_files {
            fs::write(path, contents).unwrap();
        }
        let text = self.edited(settings);
        fs::write(self.source.file.path.with_file_name(name), &text).unwrap();
        text
    }

    fn patch(&self, settings: &Settings) -> Patch {
        let mut plan = self.plan(settings);
        let comment = write::comment(&self.kernel(), &plan, "a GPU").unwrap();
        plan.edits = EditSet::merged([comment, plan.edits]).unwrap();
        Patch { edits: write::together(&[&plan]).unwrap(), units: vec![self.unit.clone()] }
    }
}

fn block(threads: u32) -> Edit {
    Edit::new(&Shape, Choice::Block([threads, 1, 1].into()))
}

pub const POINTER: &[u8] = &0x7f00_0000_0000_u64.to_le_bytes();

/// A launch that touches no memory.
pub fn recording(grid: [u32; 3], block: [u32; 3], values: &[&[u8]]) -> Recording {
    Recording {
        textures: Vec::new(),
        omitted_bytes: 0,
        shape: capture::Shape { grid: grid.into(), block: block.into(), dynamic_shared_bytes: 0 },
        launches_before: 0,
        nanoseconds: 100_000,
        arguments: values.iter().map(|value| value.to_vec()).collect(),
        cooperative: false,
        cluster: None,
        multiprocessors: None,
        window: None,
        carveout_percent: None,
        stack_limit_bytes: 0,
        memory_file: 0,
        buffers: Vec::new(),
    }
}
