//! Why a kernel has no recording, with a remedy that suits whoever made the kernel.

use super::frameworks::XLA_LINE_INFO;
use crate::compile::code;
use regtune_core::code::cubin::is_cubin;
use regtune_core::hardware::arch::Arch;
use regtune_core::measure::capture::{Language, Provider};

pub fn in_library(library: &str) -> String {
    format!("it comes ready-made with {library}, an installed library")
}

pub fn missing_ptx(image: &[u8], gpu: Arch, provider: Option<&Provider>) -> String {
    let number = gpu.number();
    match provider {
        Some(Provider::Library(library)) => format!("{}, and has no PTX for {gpu}", in_library(library)),
        Some(Provider::Xla) => format!(
            "XLA loaded it as machine code alone. Keep {XLA_LINE_INFO} in XLA_FLAGS, also if the program sets that itself"
        ),
        Some(Provider::Inductor) => {
            "torch.compile loaded it as machine code alone. Leave TRITON_DISABLE_LINE_INFO unset".into()
        }
        None if is_cubin(image) => {
            "it was loaded as machine code alone. Line information brings its PTX along: pass -lineinfo to NVRTC or \
             nvcc, or lineinfo=True to Numba's cuda.jit, and leave TRITON_DISABLE_LINE_INFO unset"
                .into()
        }
        None => format!(
            "{}. A PyTorch extension needs TORCH_CUDA_ARCH_LIST={}.{}+PTX",
            code::missing_ptx(gpu),
            number / 10,
            number % 10
        ),
    }
}

/// The run that records never came to the launch that was chosen.
pub fn never_reached(language: Language, in_graph: bool) -> String {
    if in_graph {
        return "its launch in a CUDA graph was not found in the second run. It may be in a child graph, \
                or have been given its shape by an update"
            .into();
    }
    let cached = |cache| {
        format!(
            "It may be a candidate of autotuning, which needs {cache} left on, and must end before any --stop-after. \
             Otherwise the program's launches differ from run to run"
        )
    };
    let remedy = match language {
        Language::Inductor => cached("the caches of torch.compile"),
        Language::Xla => cached("JAX's compilation cache"),
        Language::Triton => cached("TRITON_CACHE_AUTOTUNING"),
        Language::Cuda | Language::Cupy | Language::Numba => {
            "Give the program a fixed seed and a fixed number of steps, and start its processes in a fixed order".into()
        }
    };
    format!("the second run did not repeat the launch that was chosen in the first. {remedy}")
}
