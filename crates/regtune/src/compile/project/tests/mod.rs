//! From a build to a patch with the real nvcc: everything about the levers but the GPU.

mod builds;
mod levers;

use super::*;
use crate::system::sandbox::{self, Confinement, Guard, Places};
use regtune_core::code::ptx::Module;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use regtune_core::hardware::occupancy::Block;
use regtune_core::measure::capture::{Arguments, Recording, Shape};
use regtune_core::tuning::levers::registers::Usage;
use regtune_core::tuning::levers::shape::Regrouping;
use regtune_core::tuning::levers::{Context, KernelSource, Offer};
use regtune_core::tuning::settings::{Edit, Lever, Limit, Settings};
use std::env;
use std::process::Command;

const GPU: Arch = Arch::new(9, 0);
const TWO_GPUS: &str = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]";

struct Folder {
    root: PathBuf,
    _scratch: TempDir,
}

fn nvcc() -> PathBuf {
    PathBuf::from(env::var_os("CUDA_HOME").expect("run the tests through make")).join("bin/nvcc")
}

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("José's project (c++)");
        for (name, contents) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), contents).unwrap();
        }
        Self { root, _scratch: scratch }
    }

    /// Runs a shell command, in which `nvcc` is the toolkit's.
    fn run(&self, command: &str) -> String {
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

    fn build(&self, command: &str) -> Result<Project> {
        self.build_in(".", command)
    }

    fn project_of(&self, source: &str) -> Project {
        let entry = serde_json::json!([{ "directory": self.root, "file": source, "command": format!("ccache {} -c {source} {TWO_GPUS}", nvcc().display()) }]);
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
        let recording = Recording {
            textures: Vec::new(),
            omitted_bytes: 0,
            shape: Shape { grid: grid.into(), block: block.into(), dynamic_shared_bytes: 0 },
            launches_before: 0,
            nanoseconds: 1,
            arguments: values.iter().map(|value| value.to_vec()).collect(),
            cooperative: false,
            cluster: None,
            carveout_percent: None,
            stack_limit_bytes: 0,
            memory_file: 0,
            buffers: Vec::new(),
        };
        let arguments = Arguments {
            constant: recording.arguments.iter().cloned().map(Some).collect(),
            ..Arguments::default()
        };
        Self { unit, lined, name, source, recording, arguments }
    }

    fn context(&self) -> Context<'_> {
        let (gpu, threads) = (Arch::new(9, 0), self.recording.shape.block.volume() as u32);
        Context {
            ptx: &self.lined,
            entry: self.lined.function(&self.name).unwrap(),
            limits: gpu.limits().unwrap(),
            gpu,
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

    fn offer(&self, lever: Lever) -> Offer {
        self.context().offers().into_iter().find(|offer| offer.lever == lever).unwrap()
    }

    fn edited(&self, settings: &Settings) -> String {
        String::from_utf8(self.source.file.edited(&self.patch(settings).edits)).unwrap()
    }

    fn patch(&self, settings: &Settings) -> Patch {
        let comment = self.context().comment(settings, "a GPU", false).unwrap();
        Patch {
            edits: EditSet::merged([comment, self.context().source_edits(settings).unwrap()]).unwrap(),
            units: vec![self.unit.clone()],
        }
    }
}

const POINTER: &[u8] = &0x7f00_0000_0000_u64.to_le_bytes();
