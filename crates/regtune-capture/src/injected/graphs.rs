//! Follows CUDA graphs: names their kernels in the first run, and records targets inside them in the second.

use super::driver::{Driver, Handle};
use super::graph_memory::GraphMemory;
use super::launch::{LaunchCall, NODE_ATTRIBUTES, NodeParameters, note_attribute};
use super::pause::{self, Pause};
use super::recorder::{self, Draft, Subject};
use super::system::{Library, function_table};
use super::watcher::State;
use super::{Capture, Result};
use crate::records::{Buffer, Event, Launch};
use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{c_int, c_void};
use std::ptr;

function_table!(Functions {
    fn cuGraphGetNodes(Handle, *mut Handle, *mut usize);
    fn cuGraphNodeGetType(Handle, *mut u32);
    fn cuGraphKernelNodeGetParams_v2(Handle, *mut NodeParameters);
    fn cuGraphKernelNodeGetAttribute(Handle, u32, *mut [u64; 8]);
    fn cuGraphChildGraphNodeGetGraph(Handle, *mut Handle);
});

const NODE_KERNEL: u32 = 0;
const NODE_CHILD_GRAPH: u32 = 4;
/// A wait for an event or a semaphore, and a batch of memory operations.
const NODES_THAT_WAIT: [u32; 3] = [6, 9, 12];
/// The driver removes no node from a graph that has one of these two.
pub const NODE_ALLOCATE: u32 = 10;
pub const NODE_FREE: u32 = 11;

#[derive(Default)]
pub struct Graphs {
    executables: HashMap<Handle, Vec<(Pause, Watched)>>,
    /// By executable.
    memory: HashMap<Handle, GraphMemory>,
    /// By target and GPU.
    pauses: HashMap<(usize, c_int), Pause>,
}

/// A node of an executable graph that has a pause around it.
#[derive(Clone)]
struct Watched {
    node: Handle,
    /// Its place among the graph's nodes.
    position: usize,
    /// The nodes with the target's kernel and shape, itself included. 0 once an update has changed it.
    alike: u64,
    subject: Subject,
}

/// What was found in a graph that is about to be instantiated.
#[derive(Default)]
struct Building {
    watched: Vec<(Pause, Watched)>,
    added_nodes: Vec<Handle>,
    memory: GraphMemory,
}

thread_local! {
    /// During a call that instantiates or updates.
    static BUILDING: RefCell<Building> = RefCell::default();
}

impl Graphs {
    fn pause_for(&mut self, driver: &'static Driver, target: usize) -> Result<Pause> {
        Ok(match self.pauses.entry((target, driver.current_device()?)) {
            Entry::Occupied(pause) => *pause.get(),
            Entry::Vacant(slot) => *slot.insert(Pause::new(driver)?),
        })
    }

    pub fn forget(&mut self, executable: Handle) {
        self.executables.remove(&executable);
        self.memory.remove(&executable);
    }
}

/// Runs before `graph` is instantiated, or is used to update an executable.
pub fn before_build(capture: &'static Capture, graph: Handle, updated: Option<Handle>) -> Result<()> {
    let Some(mut state) = capture.watcher.lock()? else { return Ok(()) };
    let api = Functions::bind(&capture.driver.library)?;
    // The driver is about to refuse what is no graph.
    let Ok(mut nodes) = nodes_of(&capture.driver, &api, graph) else { return Ok(()) };
    if capture.is_timing() {
        return name_kernels(capture, &mut state, &api, &nodes);
    }
    let (mut subjects, mut waiting, mut allocates) = (Vec::new(), Vec::new(), false);
    for &node in &nodes {
        let (launch, kind) = (launch_of(&api, node), type_of(&api, node).unwrap_or_default());
        let function =
            launch.as_ref().map(|launch| state.function(capture, launch.handle)).transpose()?.flatten();
        waiting.extend(
            (NODES_THAT_WAIT.contains(&kind) || function.is_some_and(|own| own.communicates)).then_some(node),
        );
        allocates |= [NODE_ALLOCATE, NODE_FREE].contains(&kind);
        subjects.push(launch.map(|launch| subject(capture, &mut state, &launch)).transpose()?.flatten());
    }
    let positions_of = |target| -> Vec<usize> {
        (0..nodes.len()).filter(|&at| subjects[at].as_ref().is_some_and(|own| own.target == target)).collect()
    };
    let at = |position: usize, alike: &[usize]| {
        let subject = subjects[position].clone()?;
        Some(Watched { node: nodes[position], position, alike: alike.len() as u64, subject })
    };
    let watched: Vec<Watched> = match updated {
        // An update must have the same form as the executable, so its pauses go where they are there.
        Some(executable) => {
            let old = state.graphs.executables.get(&executable).into_iter().flatten().map(|(_, old)| old);
            let renewed = old.filter(|old| old.position < nodes.len()).map(|old| {
                let alike = positions_of(old.subject.target);
                let new = alike.contains(&old.position).then(|| at(old.position, &alike)).flatten();
                Watched { node: old.node, ..new.unwrap_or(Watched { alike: 0, ..old.clone() }) }
            });
            renewed.collect()
        }
        None => {
            let pending =
                capture.plan.targets.iter().enumerate().filter(|&(index, _)| !state.has_reached(index));
            let chosen = pending.filter_map(|(index, target)| {
                let alike = positions_of(index);
                at(alike[(target.skip as usize).checked_rem(alike.len())?], &alike)
            });
            chosen.collect()
        }
    };
    let (own_nodes, mut surrounded) = (nodes.len(), Vec::new());
    for watched in watched {
        let (target, node) = (watched.subject.target, nodes[watched.position]);
        let pause = if allocates {
            Err("its graph allocates memory".into())
        } else {
            state.graphs.pause_for(&capture.driver, target)
        };
        match pause.and_then(|pause| {
            pause.surround(&capture.driver, graph, &mut nodes, node, &waiting).map(|()| pause)
        }) {
            Ok(pause) => surrounded.push((pause, watched)),
            Err(reason) => recorder::miss(capture, target, reason)?,
        }
    }
    let added_nodes = nodes.split_off(own_nodes);
    let typed = nodes.iter().filter(|_| allocates).filter_map(|&node| Some((node, type_of(&api, node)?)));
    let memory = GraphMemory::of(&capture.driver.library, typed)?;
    BUILDING.set(Building { watched: surrounded, added_nodes, memory });
    Ok(())
}

/// Gives the program its graph back as it was. The executable keeps the pauses.
pub fn after_build(capture: &Capture, executable: Option<Handle>) -> Result<()> {
    let Building { watched, added_nodes, memory } = BUILDING.take();
    if !added_nodes.is_empty() {
        pause::remove_nodes(&capture.driver, &added_nodes)?;
    }
    let Some(executable) = executable else { return Ok(()) };
    capture.watcher.with(|state| {
        state.graphs.executables.insert(executable, watched);
        state.graphs.memory.insert(executable, memory);
    })
}

pub fn note_memory(state: &mut State, launched: Handle) {
    if let Some(memory) = state.graphs.memory.get(&launched) {
        memory.apply_to(&mut state.allocations);
    }
}

/// `launch` is read only if the node is watched, and so is known to be a kernel.
pub fn update_node(
    capture: &Capture,
    executable: Handle,
    node: Handle,
    launch: impl Fn() -> LaunchCall,
) -> Result<()> {
    let Some(mut state) = capture.watcher.lock()? else { return Ok(()) };
    let mut watched = state.graphs.executables.remove(&executable).unwrap_or_default();
    for (_, own) in watched.iter_mut().filter(|(_, own)| own.node == node) {
        match subject(capture, &mut state, &launch())?.filter(|new| new.target == own.subject.target) {
            Some(new) => (own.subject.arguments, own.alike) = (new.arguments, own.alike.max(1)),
            None => own.alike = 0,
        }
    }
    state.graphs.executables.insert(executable, watched);
    Ok(())
}

/// Prepares the targets whose turn comes with this launch of the graph.
pub fn arm(capture: &'static Capture, state: &mut State, executable: Handle) -> Result<Vec<(Pause, Draft)>> {
    let mut drafts = Vec::new();
    for (pause, Watched { alike, subject, .. }) in
        state.graphs.executables.get(&executable).cloned().unwrap_or_default()
    {
        if alike > 0
            && state.is_due(capture, subject.target, alike)
            && let Some(mut draft) = recorder::draft(capture, subject, state)?
        {
            // A kernel cannot read arrays by address, so the pause cannot.
            state.recorder.take_arrays(capture, &mut draft)?;
            drafts.push((pause, draft));
        }
    }
    drafts.iter().for_each(|(pause, _)| pause.arm(true));
    Ok(drafts)
}

/// Serves the pauses of a graph that was just launched, in the order in which it reaches them.
pub fn record(
    capture: &Capture,
    state: &mut State,
    mut drafts: Vec<(Pause, Draft)>,
    launched: bool,
) -> Result<()> {
    let pauses_of = |drafts: &[(Pause, Draft)]| drafts.iter().map(|&(pause, _)| pause).collect::<Vec<_>>();
    let all = pauses_of(&drafts);
    // Freeing a draft's memory waits for the GPU, so none is dropped while a pause is armed.
    let mut finished = Vec::new();
    let mut serve = || {
        while !drafts.is_empty() {
            let pauses = pauses_of(&drafts);
            let stop = if launched { pause::first_to_stop(&pauses) } else { Err(recorder::REFUSED.into()) };
            let index = *stop.as_ref().unwrap_or(&0);
            let (pause, draft) = (pauses[index], finished.push_mut(drafts.remove(index).1));
            let read = |buffer: &Buffer, offset, into: &mut [u8]| pause.read(buffer.address + offset, into);
            draft.check(stop.clone().map(drop));
            state.recorder.take_before(capture, draft, &read)?;
            if stop.is_ok() {
                pause.resume();
                draft.check(pause::first_to_stop(&[pause]).map(drop));
            }
            state.recorder.finish(capture, draft, &read)?;
            pause.arm(false);
        }
        Ok(())
    };
    let outcome = serve();
    all.iter().for_each(|pause| pause.arm(false));
    outcome
}

/// None unless the launch is like a target's.
fn subject(capture: &Capture, state: &mut State, launch: &LaunchCall) -> Result<Option<Subject>> {
    let Some(function) = state.function(capture, launch.handle)? else { return Ok(None) };
    let plan = &capture.plan.targets;
    let target = function.targets.iter().find(|&&own| plan[own].in_graph && plan[own].shape == launch.shape);
    Ok(target.map(|&target| Subject {
        target,
        handle: launch.handle,
        arguments: launch.arguments(&function.parameters),
        attributes: launch.attributes.clone(),
    }))
}

fn name_kernels(capture: &Capture, state: &mut State, api: &Functions, nodes: &[Handle]) -> Result<()> {
    for &node in nodes {
        if let Some(launch) = launch_of(api, node)
            && let Some(function) = state.function(capture, launch.handle)?
        {
            let node = Launch { kernel: function.kernel, correlation: 0, shape: launch.shape };
            capture.journal.write(&Event::GraphNode(node))?;
        } else if type_of(api, node) == Some(NODE_CHILD_GRAPH) {
            let mut child = 0;
            // SAFETY: the result points to a local.
            unsafe { (api.cuGraphChildGraphNodeGetGraph)(node, &mut child) };
            name_kernels(capture, state, api, &nodes_of(&capture.driver, api, child).unwrap_or_default())?;
        }
    }
    Ok(())
}

fn nodes_of(driver: &Driver, api: &Functions, graph: Handle) -> Result<Vec<Handle>> {
    let mut count = 0;
    // SAFETY: with a null list the driver only counts.
    driver.check("cuGraphGetNodes", unsafe { (api.cuGraphGetNodes)(graph, ptr::null_mut(), &mut count) })?;
    let mut nodes = vec![0; count];
    // SAFETY: the list has room for `count` nodes.
    let status = unsafe { (api.cuGraphGetNodes)(graph, nodes.as_mut_ptr(), &mut count) };
    driver.check("cuGraphGetNodes", status).map(|()| nodes)
}

fn type_of(api: &Functions, node: Handle) -> Option<u32> {
    let mut kind = 0;
    // SAFETY: the result points to a local.
    (unsafe { (api.cuGraphNodeGetType)(node, &mut kind) } == 0).then_some(kind)
}

/// None for a node that is no kernel. The result is valid while the node is left alone.
fn launch_of(api: &Functions, node: Handle) -> Option<LaunchCall> {
    type_of(api, node).filter(|&kind| kind == NODE_KERNEL)?;
    let mut parameters = NodeParameters::default();
    // SAFETY: the results point to locals, and the parameters are the driver's own.
    unsafe {
        let mut launch = ((api.cuGraphKernelNodeGetParams_v2)(node, &mut parameters) == 0)
            .then(|| LaunchCall::of_node(&parameters))?;
        for id in NODE_ATTRIBUTES {
            let mut value = [0; 8];
            if (api.cuGraphKernelNodeGetAttribute)(node, id, &mut value) == 0 {
                note_attribute(
                    &mut launch.attributes,
                    id,
                    &std::mem::transmute::<[u64; 8], [u32; 16]>(value),
                );
            }
        }
        Some(launch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, values};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            Functions::signatures(),
            values!(
                "CU_GRAPH_NODE_TYPE_KERNEL" = NODE_KERNEL,
                "CU_GRAPH_NODE_TYPE_GRAPH" = NODE_CHILD_GRAPH,
                "CU_GRAPH_NODE_TYPE_WAIT_EVENT" = NODES_THAT_WAIT[0],
                "CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT" = NODES_THAT_WAIT[1],
                "CU_GRAPH_NODE_TYPE_BATCH_MEM_OP" = NODES_THAT_WAIT[2],
                "CU_GRAPH_NODE_TYPE_MEM_ALLOC" = NODE_ALLOCATE,
                "CU_GRAPH_NODE_TYPE_MEM_FREE" = NODE_FREE,
            ),
        ]);
    }
}
