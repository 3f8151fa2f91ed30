//! Things a kernel can do that a replay in another process cannot repeat.

use super::{Function, Module};

impl Module {
    /// Why this kernel cannot be replayed faithfully, if its code shows a reason.
    pub fn replay_obstacle(&self, entry: &Function) -> Option<&'static str> {
        let relocated = self.variables.iter().filter(|variable| variable.holds_own_addresses);
        let relocated: Vec<&str> = relocated.map(|variable| variable.name.as_str()).collect();
        let mut instructions =
            self.reachable(entry).into_iter().flat_map(|function| self.instructions(function));
        instructions.find_map(|instruction| match (instruction.name(), instruction.callee()) {
            ("tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq", _) => {
                Some("it uses textures or surfaces, which a capture does not hold")
            }
            (_, Some(callee)) if callee.starts_with('%') => {
                Some("it calls through a function pointer, whose value is valid only in the program")
            }
            (_, Some("malloc" | "free")) => Some("it uses the device heap, which a capture does not hold"),
            (_, Some(callee)) if callee.contains("LaunchDevice") || callee == "cudaGraphLaunch" => {
                Some("it launches kernels from the device")
            }
            _ if !relocated.is_empty() && instruction.sources().iter().any(|source| relocated.contains(source)) => {
                Some("it uses a variable that starts with another's address, which is valid only in the program")
            }
            _ => None,
        })
    }
}
