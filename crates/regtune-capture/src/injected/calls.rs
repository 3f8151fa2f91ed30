//! The driver calls that are watched, and the reading of their parameters.
//!
//! The parameter layouts are those of `generated_cuda_meta.h`.

use super::cupti::{CallbackData, Cupti, DOMAIN_DRIVER_API, SITE_ENTER};
use super::driver::Handle;
use super::launch::{LaunchCall, NodeParameters};
use super::modules::Image;
use super::system::text;
use super::watcher::State;
use super::{Capture, Result, activity, graphs, outside_our_own_calls, textures, transfers, watcher};
use crate::records::Plan;
use std::ffi::{c_int, c_void};
use std::ptr;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Launch,
    LaunchCooperative,
    LaunchEx,
    LoadModule {
        from_file: bool,
    },
    LoadLibrary {
        from_file: bool,
    },
    Unload,
    DestroyContext,
    /// It destroys the context if nothing else holds it.
    ReleasePrimaryContext,
    Allocate,
    AllocateHost,
    /// The stream is the parameter with this index.
    AllocateInStream {
        stream: usize,
    },
    AllocatePitched,
    RegisterHost,
    Map,
    Free,
    FreeHost,
    FreeInStream,
    Unmap,
    CreateTexture {
        is_surface: bool,
    },
    DestroyTexture,
    DestroyArray,
    BeginGraph,
    EndGraph,
    InstantiateGraph,
    UpdateGraph,
    /// The node's kernel parameters lie this many bytes into the call's structure.
    UpdateNode {
        offset: u64,
    },
    DestroyGraph,
    LaunchGraph,
    /// For one stream or event, and so not for all work.
    Wait,
    /// Changes memory, so it must wait while another thread records a launch.
    Write,
    /// The same, and it may bring data to the host.
    Copy(transfers::Form),
}

/// Several calls exist twice, with a suffix for programs that use per-thread default streams.
fn call_named(name: &str, plan: &Plan) -> Option<Call> {
    if let Some(form) = transfers::Form::of_call(name).filter(|_| plan.notes_transfers) {
        return Some(Call::Copy(form));
    }
    Some(match name.trim_end_matches("_ptsz") {
        "cuLaunchKernel" => Call::Launch,
        "cuLaunchCooperativeKernel" => Call::LaunchCooperative,
        "cuLaunchKernelEx" => Call::LaunchEx,
        "cuModuleLoad" => Call::LoadModule { from_file: true },
        "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary" => {
            Call::LoadModule { from_file: false }
        }
        "cuLibraryLoadFromFile" => Call::LoadLibrary { from_file: true },
        "cuLibraryLoadData" => Call::LoadLibrary { from_file: false },
        "cuModuleUnload" | "cuLibraryUnload" => Call::Unload,
        name if name.starts_with("cuCtxDestroy") || name.starts_with("cuDevicePrimaryCtxReset") => {
            Call::DestroyContext
        }
        name if name.starts_with("cuDevicePrimaryCtxRelease") => Call::ReleasePrimaryContext,
        name if name.starts_with("cuStreamEndCapture") => Call::EndGraph,
        name if name.starts_with("cuStreamBeginCapture") || name.starts_with("cuStreamBeginRecapture") => {
            Call::BeginGraph
        }
        name if name.starts_with("cuGraphInstantiate") => Call::InstantiateGraph,
        "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => Call::UpdateGraph,
        "cuGraphLaunch" => Call::LaunchGraph,
        "cuStreamSynchronize" | "cuEventSynchronize" if plan.notes_transfers && !plan.is_recording => {
            Call::Wait
        }
        _ if !plan.is_recording => return None,
        "cuGraphExecKernelNodeSetParams_v2" => Call::UpdateNode { offset: 0 },
        "cuGraphExecNodeSetParams" => Call::UpdateNode { offset: 16 },
        "cuGraphExecDestroy" => Call::DestroyGraph,
        "cuTexObjectCreate" => Call::CreateTexture { is_surface: false },
        "cuSurfObjectCreate" => Call::CreateTexture { is_surface: true },
        "cuTexObjectDestroy" | "cuSurfObjectDestroy" => Call::DestroyTexture,
        "cuMemAlloc_v2" | "cuMemAllocManaged" => Call::Allocate,
        "cuMemAllocHost_v2" | "cuMemHostAlloc" => Call::AllocateHost,
        "cuArrayDestroy" => Call::DestroyArray,
        "cuMemAllocAsync" => Call::AllocateInStream { stream: 2 },
        "cuMemAllocFromPoolAsync" => Call::AllocateInStream { stream: 3 },
        "cuMemHostRegister_v2" => Call::RegisterHost,
        "cuMemAllocPitch_v2" => Call::AllocatePitched,
        "cuMemMap" => Call::Map,
        "cuMemFree_v2" => Call::Free,
        "cuMemFreeAsync" => Call::FreeInStream,
        "cuMemFreeHost" | "cuMemHostUnregister" => Call::FreeHost,
        "cuMemUnmap" => Call::Unmap,
        name if name.starts_with("cuMemcpy") || name.starts_with("cuMemset") => Call::Write,
        _ => return None,
    })
}

/// The watched call for each callback id.
pub struct Subscriptions(Vec<Option<Call>>);

/// CUDA 13 has about 850 driver calls.
const CALLBACK_IDS: u32 = 2048;

impl Subscriptions {
    pub fn choose(cupti: &Cupti, plan: &Plan) -> Self {
        let call = |id| {
            let mut name = ptr::null();
            // SAFETY: on success CUPTI leaves a static string in `name`.
            let name = unsafe {
                ((cupti.cuptiGetCallbackName)(DOMAIN_DRIVER_API, id, &mut name) == 0).then(|| text(name))
            };
            call_named(&name?, plan)
        };
        Self((0..CALLBACK_IDS).map(call).collect())
    }

    pub fn subscribe(&self, cupti: &Cupti) -> Result<()> {
        let mut subscriber = 0;
        // SAFETY: the callback has the declared signature and lives for ever.
        cupti.check("cuptiSubscribe", unsafe {
            (cupti.cuptiSubscribe)(&mut subscriber, on_call, ptr::null_mut())
        })?;
        for id in (0..CALLBACK_IDS).filter(|&id| self.0[id as usize].is_some()) {
            // SAFETY: the subscriber is the one that was just made.
            let status = unsafe { (cupti.cuptiEnableCallback)(1, subscriber, DOMAIN_DRIVER_API, id) };
            cupti.check("cuptiEnableCallback", status)?;
        }
        Ok(())
    }
}

unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, id: u32, data: *const CallbackData) {
    outside_our_own_calls(|capture| {
        let Some(&Some(call)) = capture.calls.0.get(id as usize).filter(|_| domain == DOMAIN_DRIVER_API)
        else {
            return Ok(());
        };
        // SAFETY: in this domain `data` is a CUpti_CallbackData with the parameters of `call`, and
        // on exit it also has the call's status.
        unsafe {
            let data = &*data;
            let launch = launch_in(call, data);
            let _context = launch.as_ref().and_then(|own| capture.driver.enter_context_of(own.stream));
            match launch {
                _ if data.site != SITE_ENTER => after(capture, call, data, *data.status == 0),
                Some(launch) => watcher::before_launch(capture, &launch, data.correlation),
                None => before(capture, call, data),
            }
        }
    });
}

/// # Safety
/// `data` belongs to `call`.
unsafe fn launch_in(call: Call, data: &CallbackData) -> Option<LaunchCall> {
    // SAFETY: each call is read with its own layout.
    unsafe {
        match call {
            Call::Launch => LaunchCall::plain(data.parameters),
            Call::LaunchCooperative => LaunchCall::cooperative(data.parameters),
            Call::LaunchEx => LaunchCall::extended(data.parameters),
            _ => None,
        }
    }
}

/// # Safety
/// `data` belongs to `call`.
unsafe fn before(capture: &'static Capture, call: Call, data: &CallbackData) -> Result<()> {
    let (watcher, driver) = (&capture.watcher, &capture.driver);
    let free = |address| watcher.with(|state| state.allocations.remove(address, 1));
    // SAFETY: the word positions are those of each call's parameters.
    unsafe {
        match call {
            Call::Unload => watcher.with(|state| state.unload(word(data, 0) as Handle)),
            Call::Free => free(word(data, 0)),
            Call::FreeHost => free(driver.device_address_of(word(data, 0)).unwrap_or(word(data, 0))),
            // In a graph, it happens when the graph is launched.
            Call::FreeInStream if !driver.is_capturing(word(data, 1) as Handle) => free(word(data, 0)),
            Call::Unmap => watcher.with(|state| state.allocations.unmap(word(data, 0), word(data, 1))),
            Call::BeginGraph => watcher.with(|state| state.open_graphs += 1),
            Call::InstantiateGraph => graphs::before_build(capture, word(data, 1) as Handle, None),
            Call::UpdateGraph => {
                graphs::before_build(capture, word(data, 1) as Handle, Some(word(data, 0) as Handle))
            }
            Call::DestroyGraph => watcher.with(|state| state.graphs.forget(word(data, 0) as Handle)),
            Call::LaunchGraph => watcher::before_graph_launch(capture, word(data, 0) as Handle),
            Call::Write | Call::Copy(_) => watcher.with(|_| ()),
            Call::DestroyContext => {
                watcher.with(State::forget_context)?;
                if capture.is_timing() { activity::flush(&capture.cupti) } else { Ok(()) }
            }
            Call::ReleasePrimaryContext if capture.is_timing() => activity::flush_finished(&capture.cupti),
            _ => Ok(()),
        }
    }
}

/// # Safety
/// `data` belongs to `call`.
unsafe fn after(capture: &'static Capture, call: Call, data: &CallbackData, succeeded: bool) -> Result<()> {
    let watcher = &capture.watcher;
    // SAFETY: the word positions are those of each call's parameters, and a call that succeeded
    // has written its results.
    unsafe {
        let result = |index| *(word(data, index) as *const u64);
        let image = |from_file| Image::handed_to_driver(word(data, 1) as *const u8, from_file);
        match call {
            Call::Launch | Call::LaunchCooperative | Call::LaunchEx => {
                watcher::after_launch(capture, succeeded, true)
            }
            Call::LaunchGraph => {
                watcher::after_launch(capture, succeeded, false)?;
                if !succeeded {
                    return Ok(());
                }
                watcher.with(|state| graphs::note_memory(state, word(data, 0) as Handle))
            }
            Call::InstantiateGraph => graphs::after_build(capture, succeeded.then(|| result(0) as Handle)),
            Call::UpdateGraph => graphs::after_build(capture, succeeded.then(|| word(data, 0) as Handle)),
            Call::BeginGraph if succeeded => Ok(()),
            // Ending a capture that was invalidated fails, and still ends it.
            Call::BeginGraph | Call::EndGraph => {
                watcher.with(|state| state.open_graphs = state.open_graphs.saturating_sub(1))
            }
            _ if !succeeded => Ok(()),
            Call::LoadModule { from_file } => {
                watcher.with(|state| state.modules.add_module(result(0) as Handle, image(from_file)))
            }
            Call::LoadLibrary { from_file } => {
                watcher.with(|state| state.modules.add_library(result(0) as Handle, image(from_file)))
            }
            Call::Allocate => watcher.with(|state| state.allocations.add(result(0), word(data, 1))),
            // Write-combined memory has another address on the device.
            Call::AllocateHost => {
                let address = capture.driver.device_address_of(result(0)).unwrap_or(result(0));
                watcher.with(|state| state.allocations.add(address, word(data, 1)))
            }
            // In a graph, it happens when the graph is launched.
            Call::AllocateInStream { stream }
                if !capture.driver.is_capturing(word(data, stream) as Handle) =>
            {
                watcher.with(|state| state.allocations.add(result(0), word(data, 1)))
            }
            Call::ReleasePrimaryContext
                if !capture.driver.has_primary_context(*data.parameters.cast::<c_int>()) =>
            {
                watcher.with(State::forget_context)
            }
            Call::RegisterHost => match capture.driver.device_address_of(word(data, 0)) {
                Ok(address) => watcher.with(|state| state.allocations.add(address, word(data, 1))),
                Err(_) => Ok(()),
            },
            Call::CreateTexture { is_surface } => {
                let descriptor = |index| if is_surface && index > 1 { 0 } else { word(data, index) };
                let texture = textures::made_from(result(0), [1, 2, 3].map(descriptor));
                watcher.with(|state| state.textures.add(texture))
            }
            Call::DestroyArray => watcher.with(|state| state.textures.remove_all_on(word(data, 0))),
            Call::DestroyTexture => watcher.with(|state| state.textures.remove(word(data, 0))),
            Call::UpdateNode { offset } => {
                let launch = || LaunchCall::of_node(&*((word(data, 2) + offset) as *const NodeParameters));
                graphs::update_node(capture, word(data, 0) as Handle, word(data, 1) as Handle, launch)
            }
            Call::AllocatePitched => {
                watcher.with(|state| state.allocations.add(result(0), result(1) * word(data, 3)))
            }
            Call::Wait => activity::note_wait(capture, data.correlation),
            Call::Copy(form) => transfers::after_copy(capture, form, data.parameters.cast()),
            Call::Map => watcher.with(|state| state.allocations.map(word(data, 0), word(data, 1))),
            _ => Ok(()),
        }
    }
}

/// A parameter of a call whose parameters up to `index` are all pointers and sizes.
///
/// # Safety
/// The call has such parameters.
unsafe fn word(data: &CallbackData, index: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { *data.parameters.cast::<u64>().add(index) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, values};

    #[test]
    fn agrees_with_the_headers() {
        /// The parameters that `before` and `after` read, which must be each call's first words.
        const READ: [(&str, &str); 33] = [
            ("cuModuleLoad", "module fname"),
            ("cuModuleLoadData", "module image"),
            ("cuModuleLoadDataEx", "module image"),
            ("cuModuleLoadFatBinary", "module fatCubin"),
            ("cuLibraryLoadFromFile", "library fileName"),
            ("cuLibraryLoadData", "library code"),
            ("cuModuleUnload", "hmod"),
            ("cuLibraryUnload", "library"),
            ("cuGraphInstantiateWithFlags", "phGraphExec hGraph"),
            ("cuGraphInstantiateWithParams", "phGraphExec hGraph"),
            ("cuGraphExecUpdate_v2", "hGraphExec hGraph"),
            ("cuGraphLaunch", "hGraph"),
            ("cuGraphExecKernelNodeSetParams_v2", "hGraphExec hNode nodeParams"),
            ("cuGraphExecNodeSetParams", "hGraphExec hNode nodeParams"),
            ("cuGraphExecDestroy", "hGraphExec"),
            ("cuTexObjectCreate", "pTexObject pResDesc pTexDesc pResViewDesc"),
            ("cuSurfObjectCreate", "pSurfObject pResDesc"),
            ("cuTexObjectDestroy", "texObject"),
            ("cuArrayDestroy", "hArray"),
            ("cuMemAlloc_v2", "dptr bytesize"),
            ("cuMemAllocManaged", "dptr bytesize"),
            ("cuMemAllocHost_v2", "pp bytesize"),
            ("cuMemHostAlloc", "pp bytesize"),
            ("cuMemAllocAsync", "dptr bytesize hStream"),
            ("cuMemAllocFromPoolAsync", "dptr bytesize pool hStream"),
            ("cuMemHostRegister_v2", "p bytesize"),
            ("cuMemAllocPitch_v2", "dptr pPitch WidthInBytes Height"),
            ("cuMemMap", "ptr size"),
            ("cuMemUnmap", "ptr size"),
            ("cuMemFree_v2", "dptr"),
            ("cuMemFreeAsync", "dptr hStream"),
            ("cuMemFreeHost", "p"),
            ("cuMemHostUnregister", "p"),
        ];
        let plan = Plan { is_recording: true, ..Plan::default() };
        let mut claims = vec![format!("CUPTI_DRIVER_TRACE_CBID_SIZE <= {CALLBACK_IDS}")];
        for (call, parameters) in READ {
            assert!(call_named(call, &plan).is_some(), "{call}");
            for (index, name) in parameters.split(' ').enumerate() {
                claims.push(format!("offsetof({call}_params, {name}) == {}", 8 * index));
                claims.push(format!("sizeof({call}_params::{name}) == 8"));
            }
        }
        let Some(Call::UpdateNode { offset }) = call_named("cuGraphExecNodeSetParams", &plan) else {
            panic!()
        };
        assert_all(&[
            claims,
            values!(
                "offsetof(CUgraphNodeParams, kernel)" = offset,
                "sizeof(cuDevicePrimaryCtxRelease_v2_params)" = size_of::<c_int>()
            ),
        ]);
    }

    #[test]
    fn every_call_that_begins_or_ends_a_stream_capture_is_watched() {
        let newest = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.toolkit/newer/nvidia/cu13/include/cuda.h");
        let header = std::fs::read_to_string(newest).expect("`make test` installs it");
        let names = header.split("CUDAAPI ").skip(1).filter_map(|rest| rest.split('(').next());
        let mut count = 0;
        for name in names.filter(|name| name.to_lowercase().contains("capture")) {
            for (word, call) in [("Begin", Call::BeginGraph), ("End", Call::EndGraph)] {
                assert_eq!(name.contains(word), call_named(name, &Plan::default()) == Some(call), "{name}");
                count += usize::from(name.contains(word));
            }
        }
        assert!(count >= 6);
    }
}
