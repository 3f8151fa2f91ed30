//! Looks for what the commands need, in the places where they look.

use crate::system::process;
use crate::tools::toolkit::{self, Toolkit};
use regtune_gpu::DeviceInfo;
use serde::Serialize;
use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Nvcc,
    Ptxas,
    Nvdisasm,
    Cupti,
    HostCompiler,
    Driver,
    Gpu,
}

impl Part {
    pub fn label(self) -> &'static str {
        match self {
            Self::Nvcc => "nvcc",
            Self::Ptxas => "ptxas",
            Self::Nvdisasm => "nvdisasm",
            Self::Cupti => "CUPTI",
            Self::HostCompiler => "C++ compiler",
            Self::Driver => "driver",
            Self::Gpu => "GPU",
        }
    }
}

#[derive(Serialize)]
pub struct Found {
    pub version: Option<String>,
    pub path: Option<String>,
}

impl Found {
    /// 13.0.88 is of release (13, 0).
    fn release(&self) -> Option<(u32, u32)> {
        let mut numbers = self.version.as_ref()?.split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }
}

#[derive(Default)]
pub struct Survey {
    /// Every part, and none where it is missing or does not work.
    pub found: BTreeMap<Part, Option<Found>>,
    pub devices: Vec<DeviceInfo>,
    /// Then it refuses the PTX that nvcc writes.
    pub is_ptxas_older_than_nvcc: bool,
    pub advice: Vec<String>,
}

pub fn survey(toolkit: &Toolkit) -> Survey {
    let mut survey = Survey::default();
    survey.look_at_toolkit(toolkit);
    survey.compare_releases();
    survey.look_at_host_compiler();
    survey.look_at_driver();
    survey
}

impl Survey {
    fn look_at_toolkit(&mut self, toolkit: &Toolkit) {
        for part in [Part::Nvcc, Part::Ptxas, Part::Nvdisasm] {
            let found = toolkit.tool(part.label()).ok().and_then(|path| {
                let banner = self.printed_by(&path, "--version")?;
                let version = banner.split_whitespace().find_map(|word| word.strip_prefix('V'));
                Some(Found { version: version.map(String::from), path: Some(path.display().to_string()) })
            });
            self.found.insert(part, found);
        }
        let cupti = toolkit.cupti().ok().map(|path| Found {
            version: path.to_string_lossy().rsplit_once(".so.").map(|(_, version)| version.into()),
            path: Some(path.display().to_string()),
        });
        self.found.insert(Part::Cupti, cupti);
        if self.found.values().any(Option::is_none) {
            self.advice.push(toolkit::INSTALL_HINT.into());
        }
    }

    fn release_of(&self, part: Part) -> Option<(u32, u32)> {
        self.found[&part].as_ref()?.release()
    }

    fn compare_releases(&mut self) {
        let (Some(nvcc), Some(ptxas)) = (self.release_of(Part::Nvcc), self.release_of(Part::Ptxas)) else {
            return;
        };
        if ptxas < nvcc {
            self.is_ptxas_older_than_nvcc = true;
            self.advice.push(format!(
                "ptxas {}.{} cannot assemble what nvcc {}.{} compiles. Point --toolkit or CUDA_HOME at a toolkit that has both.",
                ptxas.0, ptxas.1, nvcc.0, nvcc.1
            ));
        }
    }

    /// nvcc needs it to preprocess even device code.
    fn look_at_host_compiler(&mut self) {
        let name = env::var("NVCC_CCBIN").unwrap_or("g++".into());
        let folders = env::var_os("PATH").unwrap_or_default();
        let path = env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
        let found = path.and_then(|path| {
            let version = self.printed_by(&path, "-dumpversion")?;
            Some(Found { version: Some(version.trim().into()), path: Some(path.display().to_string()) })
        });
        if found.is_none() {
            self.advice.push("nvcc needs a C++ compiler. Install g++, or name another in NVCC_CCBIN.".into());
        }
        self.found.insert(Part::HostCompiler, found);
    }

    fn look_at_driver(&mut self) {
        let described = |version| Found { version: Some(version), path: None };
        let cuda = regtune_gpu::driver_cuda_version();
        self.found
            .insert(Part::Driver, cuda.map(|(major, minor)| described(format!("CUDA {major}.{minor}"))));
        match regtune_gpu::devices() {
            Ok(devices) => self.devices = devices,
            Err(error) => self.advice.push(format!(
                "Measuring needs a GPU that nvidia-smi shows, and driver 550 or later, but {error}. \
                 In a container, start it with --gpus all."
            )),
        }
        let mut models: Vec<String> =
            self.devices.iter().map(|gpu| format!("{} ({})", gpu.name, gpu.arch)).collect();
        models.dedup();
        self.found.insert(Part::Gpu, (!models.is_empty()).then(|| described(models.join(", "))));

        let needed = self.release_of(Part::Ptxas).map(|(major, _)| major);
        if let Some((needed, (major, _))) = needed.zip(cuda).filter(|(needed, (major, _))| needed > major) {
            self.advice.push(format!(
                "This driver cannot run code from CUDA {needed}, so `tune` will fail. \
                 Update it, or point --toolkit or CUDA_HOME at CUDA {major}."
            ));
        }
    }

    /// A tool that is there but does not run gets advice of its own.
    fn printed_by(&mut self, tool: &Path, flag: &str) -> Option<String> {
        let problem = match process::output(Command::new(tool).arg(flag)) {
            Ok(output) if output.status.success() => {
                return Some(String::from_utf8_lossy(&output.stdout).into());
            }
            Ok(output) => format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)),
            Err(error) => error.root_cause().to_string(),
        };
        self.advice.push(format!("{} does not run: {}", tool.display(), problem.trim()));
        None
    }
}
