//! Memory that a graph allocates and leaves behind, or frees for an earlier one.

use super::Result;
use super::driver::Handle;
use super::graphs::{NODE_ALLOCATE, NODE_FREE};
use super::memory::Allocations;
use super::system::{Library, function_table};
use std::collections::BTreeMap;
use std::ffi::c_void;

function_table!(Functions {
    fn cuGraphMemAllocNodeGetParams(Handle, *mut AllocationNode);
    fn cuGraphMemFreeNodeGetParams(Handle, *mut u64);
});

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Default)]
#[repr(C)]
pub struct AllocationNode {
    _pool_and_access: [u64; 13],
    bytes: u64,
    address: u64,
}

/// What one launch of a graph does to the program's allocations, by address.
#[derive(Default)]
pub struct GraphMemory(BTreeMap<u64, Balance>);

/// A graph may use one address for several allocations, one after another.
#[derive(Default)]
struct Balance {
    allocations_less_frees: i64,
    last_bytes: u64,
}

impl GraphMemory {
    /// Each node comes with its type.
    pub fn of(library: &Library, nodes: impl Iterator<Item = (Handle, u32)>) -> Result<Self> {
        let (api, mut memory) = (Functions::bind(library)?, Self::default());
        for (node, kind) in nodes {
            let mut own = AllocationNode::default();
            // SAFETY: the results point to a local, and the driver checks the node.
            unsafe {
                if kind == NODE_ALLOCATE && (api.cuGraphMemAllocNodeGetParams)(node, &mut own) == 0 {
                    memory.allocate(own.address, own.bytes);
                } else if kind == NODE_FREE && (api.cuGraphMemFreeNodeGetParams)(node, &mut own.address) == 0
                {
                    memory.free(own.address);
                }
            }
        }
        Ok(memory)
    }

    fn allocate(&mut self, address: u64, bytes: u64) {
        let balance = self.0.entry(address).or_default();
        balance.allocations_less_frees += 1;
        balance.last_bytes = bytes;
    }

    fn free(&mut self, address: u64) {
        self.0.entry(address).or_default().allocations_less_frees -= 1;
    }

    pub fn apply_to(&self, allocations: &mut Allocations) {
        for (&address, _) in self.0.iter().filter(|(_, own)| own.allocations_less_frees < 0) {
            allocations.remove(address, 1);
        }
        for (&address, own) in self.0.iter().filter(|(_, own)| own.allocations_less_frees > 0) {
            allocations.add(address, own.last_bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, offsets};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            Functions::signatures(),
            offsets!(AllocationNode = "CUDA_MEM_ALLOC_NODE_PARAMS": bytes = "bytesize", address = "dptr"),
        ]);
    }

    #[test]
    fn only_what_outlives_the_graph_is_an_allocation() {
        let (mut graph, mut allocations) = (GraphMemory::default(), Allocations::default());
        allocations.add(900, 10);
        for (address, bytes) in [(100, 10), (200, 10)] {
            graph.allocate(address, bytes);
            graph.free(address);
        }
        graph.allocate(200, 20);
        graph.free(900);
        graph.apply_to(&mut allocations);
        assert_eq!(Vec::from_iter(allocations.iter()), [(200, 20)]);
    }
}
