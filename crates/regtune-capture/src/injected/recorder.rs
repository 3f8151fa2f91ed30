//! Records one launch: its arguments, and all memory before and after.

use super::driver::{FunctionAttribute, Handle};
use super::journal::cannot_write;
use super::launch::LaunchCall;
use super::memory::{Allocations, ChunkFile};
use super::{Capture, Result, folder};
use crate::records::{Buffer, CHUNK_BYTES, Chunk, Event, Miss, Recording};
use std::fs::File;
use std::io::ErrorKind;

/// A launch that cannot be recorded costs one kernel; a file that cannot be written costs all.
enum Trouble {
    Launch(String),
    File(String),
}

#[derive(Default)]
pub struct Recorder {
    chunks: Option<ChunkFile>,
}

impl Recorder {
    /// The state before the launch, unless another process of the program got to the target first.
    pub fn begin(
        &mut self,
        capture: &Capture,
        target: usize,
        function: Handle,
        launch: &LaunchCall,
        allocations: &Allocations,
    ) -> Result<Option<Recording>> {
        match File::create_new(folder().join(format!("claim-{target}"))) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            claim => claim.map_err(cannot_write)?,
        };
        let outcome = describe(capture, target, function, launch, allocations)
            .map_err(Trouble::Launch)
            .and_then(|mut recording| {
                self.snapshot(capture, &mut recording, |buffer| &mut buffer.before)?;
                Ok(recording)
            });
        settle(capture, target as u32, outcome)
    }

    pub fn end(&mut self, capture: &Capture, mut recording: Recording, launched: bool) -> Result<()> {
        let outcome = match launched {
            true => self.snapshot(capture, &mut recording, |buffer| &mut buffer.after),
            false => Err(Trouble::Launch("the driver refused the launch".into())),
        };
        settle(capture, recording.target, outcome)?
            .map_or(Ok(()), |()| capture.journal.write(&Event::Recording(recording)))
    }

    fn snapshot(
        &mut self,
        capture: &Capture,
        recording: &mut Recording,
        side: fn(&mut Buffer) -> &mut Vec<Chunk>,
    ) -> std::result::Result<(), Trouble> {
        capture.driver.synchronize().map_err(Trouble::Launch)?;
        let file = match &mut self.chunks {
            Some(file) => file,
            absent => absent.insert(ChunkFile::create(capture.journal.process).map_err(Trouble::File)?),
        };
        let mut staging = vec![0; CHUNK_BYTES];
        for buffer in &mut recording.buffers {
            for offset in (0..buffer.bytes).step_by(CHUNK_BYTES) {
                let bytes = &mut staging[..CHUNK_BYTES.min((buffer.bytes - offset) as usize)];
                capture.driver.read(buffer.address + offset, bytes).map_err(Trouble::Launch)?;
                side(buffer).push(file.store(bytes).map_err(Trouble::File)?);
            }
        }
        Ok(())
    }
}

fn settle<T>(capture: &Capture, target: u32, outcome: std::result::Result<T, Trouble>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Trouble::Launch(reason)) => {
            capture.journal.write(&Event::Miss(Miss { target, reason })).map(|()| None)
        }
        Err(Trouble::File(message)) => Err(message),
    }
}

/// Everything about the launch but the contents of memory.
fn describe(
    capture: &Capture,
    target: usize,
    function: Handle,
    launch: &LaunchCall,
    allocations: &Allocations,
) -> Result<Recording> {
    let driver = &capture.driver;
    let mut attributes = launch.attributes.clone();
    attributes.stack_limit_bytes = driver.stack_limit()? as u64;
    // The function's preference is -1 when it has none.
    let preferred =
        u32::try_from(driver.function_attribute(function, FunctionAttribute::PreferredCarveout)?).ok();
    attributes.carveout_percent = attributes.carveout_percent.or(preferred);

    // Any allocation may be reached through a pointer in another, so all are kept.
    let device = driver.current_device()?;
    let buffer = |variable, (address, bytes)| Buffer { variable, address, bytes, ..Buffer::default() };
    let on_device = allocations.iter().filter(|&(address, _)| driver.device_of(address) == Some(device));
    let mut buffers: Vec<Buffer> = on_device.map(|range| buffer(None, range)).collect();
    let module = driver.module_of_function(function)?;
    for name in &capture.plan.targets[target].variables {
        buffers.extend(driver.variable(module, name).map(|range| buffer(Some(name.clone()), range)));
    }
    let arguments = launch.arguments(&driver.parameters(function))?;
    Ok(Recording { target: target as u32, arguments, attributes, buffers })
}
