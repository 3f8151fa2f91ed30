//! Finds the PTX that variants of a kernel are made from, and the code that was shipped beside it.

mod linking;

use anyhow::{Context, Result};
pub use linking::Relocatable;
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::fatbin::{self, Image, ImageKind};
use regtune_core::code::ptx;
use regtune_core::code::ptxas_options::{COMPILE_ONLY, DEBUG, shaping_code, without_paths};
use regtune_core::hardware::arch::Arch;
use std::collections::BTreeMap;
use std::sync::Arc;

/// One translation unit, as it would run on one GPU.
pub struct Unit {
    pub ptx: Arc<ptx::Module>,
    /// The options that nvcc gave to ptxas.
    pub options: Vec<String>,
    /// What to compile for: the shipped cubin's architecture, or else the GPU's.
    pub arch: Arch,
    /// None if the driver compiles the PTX when the program starts.
    pub shipped: Option<Arc<[u8]>>,
    /// For relocatable code whose linked form was shipped, the other inputs of that link.
    pub linked_with: Option<Vec<Arc<Relocatable>>>,
}

/// The units of a binary or of PTX text that have PTX for `gpu`.
pub fn units(file: &[u8], gpu: Arch) -> Result<Vec<Unit>> {
    if let Some(ptx) = bare_ptx(file)? {
        return Ok(Vec::from_iter(compiles_for(ptx.target, gpu).then(|| Unit {
            arch: own_arch(ptx.target, gpu),
            ptx: ptx.into(),
            options: Vec::new(),
            shipped: None,
            linked_with: None,
        })));
    }
    let mut containers: BTreeMap<usize, Vec<Image>> = BTreeMap::new();
    for image in fatbin::images(file)? {
        containers.entry(image.container).or_default().push(image);
    }
    let (mut units, mut bare_cubins) = (Vec::new(), Vec::new());
    for images in containers.values() {
        let cubin =
            newest(images, ImageKind::Cubin, |arch| arch.major() == gpu.major() && compiles_for(arch, gpu));
        let fits = |arch| compiles_for(arch, gpu);
        let Some(newest_ptx) = newest(images, ImageKind::Ptx, fits) else {
            bare_cubins.extend(cubin);
            continue;
        };
        let shipped: Option<Arc<[u8]>> = cubin.map(Image::bytes).transpose()?.map(Arc::from);
        // With `80-virtual;90-real`, the PTX beside the machine code is not what that was made from.
        let made_from = shipped.as_deref().and_then(ptx_target);
        let own_ptx = newest(images, ImageKind::Ptx, |arch| {
            fits(arch) && made_from.is_none_or(|own| own == arch.plain())
        });
        let embedded = match (own_ptx, &shipped) {
            (None, Some(shipped)) => embedded_units(shipped)?,
            _ => Vec::new(),
        };
        if embedded.is_empty() {
            units.push(unit(own_ptx.unwrap_or(newest_ptx), cubin.map(|cubin| cubin.arch), shipped, gpu)?);
        }
        units.extend(embedded);
    }
    let bare_cubins = bare_cubins.into_iter().map(|image| Ok(Arc::from(image.bytes()?)));
    if units.iter().any(Unit::is_relocatable) {
        linking::connect(&mut units, bare_cubins.collect::<Result<_>>()?)?;
    } else {
        for cubin in bare_cubins {
            units.extend(embedded_units(&cubin?)?);
        }
    }
    Ok(units)
}

/// The architectures that a file has code for.
pub fn architectures(file: &[u8]) -> Result<Vec<Arch>> {
    Ok(match bare_ptx(file)? {
        Some(ptx) => vec![ptx.target],
        None => fatbin::images(file)?.iter().map(|image| image.arch).collect(),
    })
}

/// Text has no NUL but at its end, and every binary format has one in its header.
fn bare_ptx(file: &[u8]) -> Result<Option<ptx::Module>> {
    let is_text = !file.strip_suffix(&[0]).unwrap_or(file).contains(&0) && !file.starts_with(b"!<arch>");
    Ok(is_text.then(|| ptx::Module::parse(&String::from_utf8_lossy(file))).transpose()?)
}

/// Of one container's images of a kind, that for the newest architecture that fits.
pub fn newest<'a, 'b>(
    images: &'a [Image<'b>],
    kind: ImageKind,
    fits: impl Fn(Arch) -> bool,
) -> Option<&'a Image<'b>> {
    images.iter().filter(|image| image.kind == kind && fits(image.arch)).max_by_key(|image| image.arch)
}

fn ptx_target(cubin: &[u8]) -> Option<Arch> {
    Cubin::parse(cubin).ok()?.ptx_target
}

fn unit(source: &Image, cubin_arch: Option<Arch>, shipped: Option<Arc<[u8]>>, gpu: Arch) -> Result<Unit> {
    let ptx = ptx::Module::parse(&String::from_utf8_lossy(&source.bytes()?))?;
    let arch = cubin_arch.filter(|&arch| ptx.target <= arch).unwrap_or(own_arch(ptx.target, gpu));
    let options = without_paths(
        shlex::split(&source.ptxas_options).context("the recorded ptxas options have an open quote")?,
    );
    Ok(Unit { ptx: ptx.into(), options, arch, shipped, linked_with: None })
}

/// A cubin with line information holds its own PTX. That is the only copy that Triton hands to the driver.
fn embedded_units(cubin: &Arc<[u8]>) -> Result<Vec<Unit>> {
    let Cubin { arch, ptxas_options, relocatable, .. } = Cubin::parse(cubin)?;
    let options = shaping_code(ptxas_options.as_deref().and_then(shlex::split).unwrap_or_default());
    let unit = |text: String| {
        // The sections that this target needs are left out of the copy.
        let ptx = ptx::Module::parse(&text.replacen(", debug\n", "\n", 1)).ok().filter(|_| !relocatable)?;
        let (arch, options) = (own_arch(ptx.target, arch), options.clone());
        Some(Unit { ptx: ptx.into(), options, arch, shipped: Some(cubin.clone()), linked_with: None })
    };
    Ok(cubin::embedded_ptx(cubin)?.into_iter().map(|ptx| ptx.text).filter_map(unit).collect())
}

/// Code for `sm_90a` serves 9.0 only, code for `sm_100f` later 10.x too, and other PTX anything newer.
pub fn compiles_for(code: Arch, gpu: Arch) -> bool {
    match code.to_string().chars().last() {
        Some('a') => code.plain() == gpu.plain(),
        Some('f') => code.major() == gpu.major() && code.plain() <= gpu.plain(),
        _ => code <= gpu.plain(),
    }
}

pub fn own_arch(target: Arch, gpu: Arch) -> Arch {
    if target.has_suffix() { target } else { gpu }
}

pub fn missing_ptx(gpu: Arch) -> String {
    let number = gpu.number();
    format!(
        "there is no PTX for it that suits {gpu}. Build with -arch=sm_{number} (-arch=native leaves PTX out), or add \
         -gencode arch=compute_{number},code=compute_{number} to the nvcc command"
    )
}

impl Unit {
    pub fn is_relocatable(&self) -> bool {
        COMPILE_ONLY.is_in(&self.options)
    }

    /// What the source is compiled for to get the code that the GPU runs. It is not always the target of `ptx`.
    pub fn source_target(&self) -> Arch {
        match self.shipped.as_deref().and_then(ptx_target) {
            Some(own) if own == self.ptx.target.plain() => self.ptx.target,
            Some(own) if own == self.arch.plain() => self.arch,
            Some(own) => own,
            None => self.ptx.target,
        }
    }

    /// Why this unit's kernels cannot be recompiled on their own.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.is_relocatable() && self.linked_with.is_none() {
            Some(
                "it is relocatable device code that is not linked for this GPU, and the linker settles its registers. Use the linked program, or build it without -rdc or -dc",
            )
        } else if DEBUG.is_in(&self.options) {
            Some("it is a debug build, whose speed says nothing about a release. Build it without -G")
        } else {
            None
        }
    }

    /// Whether `cubin` has the very instructions that were shipped for this kernel.
    pub fn is_reproduced_by(&self, cubin: &[u8], kernel: &str) -> bool {
        let shipped = self.shipped.as_deref().and_then(|shipped| cubin::machine_code(shipped, kernel).ok());
        shipped.is_some() && shipped == cubin::machine_code(cubin, kernel).ok()
    }

    /// What made the code that the program runs.
    pub fn built_by(&self) -> String {
        match self.shipped.as_deref().map(Cubin::parse) {
            None => "the driver's compiler".into(),
            Some(Ok(Cubin { toolkit_version: Some(version), .. })) => format!("ptxas {version}"),
            Some(_) => "an unknown ptxas".into(),
        }
    }
}
