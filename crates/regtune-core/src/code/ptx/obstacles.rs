//! Things a kernel can do that a replay in another process cannot repeat, or needs help with.

use super::{Function, Instruction, Module};

impl Module {
    /// Why a kernel that runs this function cannot be replayed faithfully, if the code shows a reason.
    pub fn replay_obstacle(&self, function: &Function) -> Option<&'static str> {
        self.instructions(function).find_map(|instruction| match instruction.callee() {
            Some(callee) if callee.starts_with('%') => {
                Some("it calls through a function pointer, whose value is valid only in the program")
            }
            Some("malloc" | "free") => Some("it uses the device heap, which a capture does not hold"),
            Some(callee) if callee.contains("LaunchDevice") || callee == "cudaGraphLaunch" => {
                Some("it launches kernels from the device")
            }
            _ if instruction.sources().iter().any(|source| source.starts_with("nvshmemi_")) => {
                Some(COMMUNICATES)
            }
            _ if instruction.name() == "multimem" => Some(COMMUNICATES),
            _ => None,
        })
    }

    pub fn uses_textures(&self, function: &Function) -> bool {
        let is_access = |instruction: Instruction| {
            matches!(instruction.name(), "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq")
        };
        self.instructions(function).any(is_access)
    }
}

const COMMUNICATES: &str = "it is a communication kernel, which needs other GPUs or processes to answer";

/// The same for kernels of the communication libraries, whose code need not be seen.
pub fn obstacle_by_name(symbol: &str) -> Option<&'static str> {
    let name = crate::code::names::unqualified(symbol);
    (name.starts_with("ncclDevKernel") || name.starts_with("ncclKernel") || name.starts_with("nvshmemi_"))
        .then_some(COMMUNICATES)
}
