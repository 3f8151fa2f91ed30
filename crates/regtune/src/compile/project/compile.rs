//! One source file's nvcc command, taken apart so that it can be run for other outputs.

use super::targets;
use crate::system::process;
use anyhow::Result;
use regtune_core::hardware::arch::Arch;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Options with a value, which is attached by `=` or is the next word.
const ARCHITECTURE: [&str; 6] =
    ["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"];
const OUTPUT: [&str; 10] = [
    "-o",
    "--output-file",
    "-odir",
    "--output-directory",
    "-MF",
    "--dependency-output",
    "-MT",
    "--dependency-target-name",
    "-keep-dir",
    "--keep-dir",
];
const OPTIONS_FILE: [&str; 2] = ["-optf", "--options-file"];
const LANGUAGE: [&str; 2] = ["-x", "--x"];
const SYSTEM_INCLUDE: [&str; 2] = ["-isystem", "--system-include"];
/// Their values can look like input files or like options of nvcc's own.
const PASSED_ON: [&str; 10] = [
    "-include",
    "--pre-include",
    "-Xcompiler",
    "--compiler-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xlinker",
    "--linker-options",
    "-Xcudafe",
    "-Xfatbin",
];

/// Flags that choose what nvcc writes. sccache asks for a dry run, and then takes the steps itself.
const PHASE: [&str; 24] = [
    "-dryrun",
    "--dryrun",
    "-c",
    "--compile",
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-fatbin",
    "--fatbin",
    "-lib",
    "--lib",
    "-link",
    "--link",
    "-run",
    "--run",
    "-MD",
    "-MMD",
    "-MP",
    "--generate-dependencies-with-compile",
    "-keep",
    "--keep",
    "-save-temps",
    "--save-temps",
];
/// Flags with which nvcc compiles nothing.
const NO_CODE: [&str; 4] = ["-E", "--preprocess", "-M", "-MM"];

/// It leaves the machine code as it is, and puts a copy of the PTX into it.
pub const LINE_INFO: &str = "-lineinfo";

pub const COMPILED: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];
const BINARY: [&str; 3] = ["o", "a", "so"];

#[derive(Clone, Debug, PartialEq)]
pub struct Compile {
    nvcc: PathBuf,
    pub folder: PathBuf,
    source: String,
    flags: Vec<String>,
    pub(super) architectures: Vec<String>,
    /// The other inputs, which matter only for linking.
    linked: Vec<String>,
}

/// Nothing, or what nvcc printed when it failed.
pub type Outcome = std::result::Result<(), String>;

impl Compile {
    /// One for each CUDA source among the arguments.
    pub fn parse(nvcc: PathBuf, folder: PathBuf, arguments: &[String]) -> Vec<Self> {
        let mut template = Self {
            nvcc,
            folder,
            source: String::new(),
            flags: Vec::new(),
            architectures: Vec::new(),
            linked: Vec::new(),
        };
        let (mut inputs, mut is_all_cuda) = (Vec::new(), false);
        let mut words: Vec<String> = arguments.iter().rev().cloned().collect();
        let mut files_left = 64;
        while let Some(word) = words.pop() {
            let (name, attached) = word
                .split_once('=')
                .map_or((&word[..], None), |(name, value)| (name, Some(value.to_owned())));
            let mut value = || attached.clone().or_else(|| words.pop()).unwrap_or_default();
            match name {
                _ if NO_CODE.contains(&name) => return Vec::new(),
                _ if PHASE.contains(&name) => {}
                _ if OUTPUT.contains(&name) => drop(value()),
                _ if LANGUAGE.contains(&name) => is_all_cuda = value() == "cu",
                _ if ARCHITECTURE.contains(&name) => template.architectures.extend([name.into(), value()]),
                _ if PASSED_ON.contains(&name) => template.flags.extend([name.into(), value()]),
                // A file that names itself would never end.
                _ if OPTIONS_FILE.contains(&name) && files_left > 0 => {
                    files_left -= 1;
                    let files = value();
                    match options_in(&template.folder, &files) {
                        Some(options) => words.extend(options.into_iter().rev()),
                        // nvcc will then say which file it cannot read.
                        None => template.flags.extend([name.into(), files]),
                    }
                }
                _ if !word.starts_with('-')
                    && (has_extension(&word, &COMPILED) || has_extension(&word, &BINARY)) =>
                {
                    inputs.push(word)
                }
                _ => template.flags.push(word),
            }
        }
        let is_cuda =
            |input: &String| has_extension(input, &["cu"]) || is_all_cuda && has_extension(input, &COMPILED);
        let (sources, linked): (Vec<String>, _) = inputs.into_iter().partition(is_cuda);
        template.linked = linked;
        sources.into_iter().map(|source| Self { source, ..template.clone() }).collect()
    }

    /// Whether its output holds the PTX of the code that `gpu` runs, beside it or in its line information.
    pub fn keeps_ptx(&self, gpu: Arch) -> bool {
        let has_line_info = |flag: &String| {
            [LINE_INFO, "--generate-line-info", "-G", "--device-debug"].contains(&flag.as_str())
        };
        self.flags.iter().any(has_line_info) || targets::keeps_ptx(&self.architectures, gpu)
    }

    pub fn source_path(&self) -> PathBuf {
        self.folder.join(&self.source)
    }

    /// Those of `-isystem`, which is how builds include other people's headers.
    pub fn system_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for (index, flag) in self.flags.iter().enumerate() {
            let list = match SYSTEM_INCLUDE.iter().find_map(|name| flag.strip_prefix(name)) {
                Some("") => self.flags.get(index + 1).map_or("", String::as_str),
                Some(attached) => attached.trim_start_matches('='),
                None => continue,
            };
            folders.extend(list.split(',').filter_map(|own| self.folder.join(own).canonicalize().ok()));
        }
        folders
    }

    pub fn toolkit(&self) -> Option<PathBuf> {
        Some(self.nvcc.canonicalize().ok()?.parent()?.parent()?.into())
    }

    /// Writes PTX for one architecture. `map` redirects the paths in the command.
    pub fn ptx(
        &self,
        folder: &Path,
        map: impl Fn(&str) -> OsString,
        target: Arch,
        extra: &[OsString],
        output: &Path,
    ) -> Result<Outcome> {
        let arch = target.to_string().replace("sm_", "-arch=compute_");
        run(self.command(folder, &map, output).args(["-x", "cu", "-ptx", &arch]).args(extra))
    }

    /// Writes a Make rule that names every file the compilation reads.
    pub fn dependencies(&self, output: &Path) -> Result<Outcome> {
        run(self.command(&self.folder, &|argument: &str| argument.into(), output).args(["-x", "cu", "-M"]))
    }

    pub fn object(&self, folder: &Path, map: impl Fn(&str) -> OsString, output: &Path) -> Result<Outcome> {
        run(self.command(folder, &map, output).args(["-x", "cu", "-c"]).args(&self.architectures))
    }

    pub fn link(&self, folder: &Path, map: impl Fn(&str) -> OsString, output: &Path) -> Result<Outcome> {
        let mut command = self.command(folder, &map, output);
        command.args(&self.architectures).args(self.linked.iter().map(|input| self.folder.join(input)));
        // NVIDIA's Python packages keep the runtime in lib, where nvcc does not look.
        run(command.args(self.toolkit().iter().flat_map(|root| ["-L".into(), root.join("lib")])))
    }

    fn command(&self, folder: &Path, map: &impl Fn(&str) -> OsString, output: &Path) -> Command {
        let mut command = Command::new(&self.nvcc);
        command
            .current_dir(folder)
            .arg(map(&self.source))
            .args(self.flags.iter().map(|flag| map(flag)))
            .arg("-o")
            .arg(output);
        // Those of the build are in the flags already. nvcc leaves its temporary files when it is killed.
        command
            .env_remove("NVCC_PREPEND_FLAGS")
            .env_remove("NVCC_APPEND_FLAGS")
            .envs(output.parent().map(|scratch| ("TMPDIR", scratch)));
        command
    }
}

/// The words in these files, whose names are separated by commas.
fn options_in(folder: &Path, files: &str) -> Option<Vec<String>> {
    let mut options = Vec::new();
    for file in files.split(',').filter(|file| !file.is_empty()) {
        options.extend(shlex::split(&fs::read_to_string(folder.join(file.trim_matches('"'))).ok()?)?);
    }
    Some(options)
}

pub fn has_extension(path: impl AsRef<Path>, extensions: &[&str]) -> bool {
    path.as_ref().extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

fn run(command: &mut Command) -> Result<Outcome> {
    let output = process::output(command)?;
    Ok(if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim_end().into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(folder: &Path, command: &str) -> Vec<String> {
        let compiles = Compile::parse("nvcc".into(), folder.into(), &shlex::split(command).unwrap());
        compiles
            .iter()
            .map(|own| {
                format!(
                    "{} | {} | {} | {}",
                    own.source,
                    own.flags.join(" "),
                    own.architectures.join(" "),
                    own.linked.join(" ")
                )
            })
            .collect()
    }

    #[test]
    fn a_cmake_command_keeps_only_what_shapes_the_code() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("includes.rsp"), "-I\"/my project/include\" -isystem /opt/eigen")
            .unwrap();
        let command = "-forward-unknown-to-host-compiler -DN=4 --options-file includes.rsp --generate-code=arch=compute_90,code=[compute_90,sm_90] \
                       -MD -MT k.o -MF k.o.d -x cu -c /src/k.cpp -o k.o";
        let expected = "/src/k.cpp | -forward-unknown-to-host-compiler -DN=4 -I/my project/include -isystem /opt/eigen | --generate-code arch=compute_90,code=[compute_90,sm_90] | ";
        assert_eq!(parse(folder.path(), command), [expected]);
    }

    #[test]
    fn each_cuda_source_of_one_command_is_a_compilation() {
        let compiles = parse(
            Path::new("."),
            "-O3 -arch sm_80 a.cu util.cpp b.cu -Xptxas -c -include pre.cu lib.a -o app",
        );
        assert_eq!(
            compiles,
            ["a.cu", "b.cu"].map(|source| format!(
                "{source} | -O3 -Xptxas -c -include pre.cu | -arch sm_80 | util.cpp lib.a"
            ))
        );
        assert!(
            parse(Path::new("."), "a.o b.o -o app").is_empty() && parse(Path::new("."), "-M a.cu").is_empty()
        );
    }
}
