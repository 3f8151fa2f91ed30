//! Records one launch: its arguments, and the memory that it can reach, before and after.
//!
//! A launch that cannot be recorded costs one kernel, and is noted in its [`Draft`]. A file that
//! cannot be written costs all, and is an error.

use super::chunks::ChunkFile;
use super::driver::{FunctionAttribute, Handle, Home, LIMIT_STACK_SIZE, Pinned};
use super::journal::cannot_write;
use super::reach::Reach;
use super::watcher::State;
use super::{Capture, Result, folder, textures};
use crate::records::{Attributes, Buffer, CHUNK_BYTES, Chunk, Event, Miss, Recording};
use std::fs::File;
use std::io::ErrorKind;
use std::{mem, thread};

pub const REFUSED: &str = "the driver refused the launch";

/// Memory passes through a page-locked buffer of this size, in parts that a few threads share.
const STAGING_BYTES: usize = 16 * CHUNK_BYTES;
const THREADS: usize = 4;

/// Fills a part of the staging buffer from an offset in a buffer.
pub type Reader<'a> = dyn Fn(&Buffer, u64, &mut [u8]) -> Result<()> + 'a;

/// The launch that is to be recorded.
#[derive(Clone)]
pub struct Subject {
    pub target: usize,
    pub handle: Handle,
    pub arguments: Result<Vec<Vec<u8>>>,
    pub attributes: Attributes,
}

pub struct Draft {
    pub recording: Recording,
    reach: Reach,
    /// Buffers that belong to the recording and have not been read yet.
    unread: Vec<Buffer>,
    staging: Pinned,
    trouble: Option<String>,
}

#[derive(Default)]
pub struct Recorder {
    chunks: Option<ChunkFile>,
}

/// Reads through the driver, which needs the GPU to be idle.
pub fn direct(capture: &Capture) -> impl Fn(&Buffer, u64, &mut [u8]) -> Result<()> {
    |buffer, offset, into| match buffer.array {
        Some(array) => textures::read_array(&capture.driver, buffer.address, array, offset, into),
        None => capture.driver.read(buffer.address + offset, into),
    }
}

/// Waits for the GPU and describes the launch. None if that fails, or another process got to the target first.
pub fn draft(capture: &'static Capture, subject: Subject, state: &State) -> Result<Option<Draft>> {
    let target = subject.target;
    match File::create_new(folder().join(format!("claim-{target}"))) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        claim => claim.map_err(cannot_write)?,
    };
    describe(capture, subject, state).map(Some).or_else(|reason| miss(capture, target, reason).map(|()| None))
}

pub fn miss(capture: &Capture, target: usize, reason: String) -> Result<()> {
    capture.journal.write(&Event::Miss(Miss { target: target as u32, reason }))
}

fn describe(capture: &'static Capture, subject: Subject, state: &State) -> Result<Draft> {
    let (driver, target) = (&capture.driver, &capture.plan.targets[subject.target]);
    driver.synchronize()?;
    let (function, arguments, mut attributes) =
        (driver.function_of(subject.handle), subject.arguments?, subject.attributes);
    attributes.stack_limit_bytes = driver.limit(LIMIT_STACK_SIZE)? as u64;
    attributes.cluster = attributes.cluster.or_else(|| driver.required_cluster(function));
    driver.note_context(&mut attributes)?;
    // The function's preference is -1 when it has none.
    let preferred =
        u32::try_from(driver.function_attribute(function, FunctionAttribute::PreferredCarveout)?).ok();
    attributes.carveout_percent = attributes.carveout_percent.or(preferred);

    let (device, mut allocations, mut is_passed_foreign) = (driver.current_device()?, Vec::new(), false);
    let words =
        || arguments.iter().flat_map(|argument| argument.as_chunks().0).map(|word| u64::from_le_bytes(*word));
    for (address, bytes) in state.allocations.iter() {
        // A range can be mapped before access to it is granted.
        let is_readable = || !state.allocations.is_mapped(address) || driver.read(address, &mut [0]).is_ok();
        match driver.home_of(address).filter(|_| is_readable()) {
            Some(Home::Device(other)) if other != device => {
                is_passed_foreign |= words().any(|word| word.wrapping_sub(address) < bytes)
            }
            Some(home) => {
                allocations.push(Buffer { address, bytes, in_host: home == Home::Host, ..Buffer::default() })
            }
            None => {}
        }
    }
    if is_passed_foreign {
        return Err("it is passed memory of another GPU".into());
    }
    let (textures, mut unread) =
        if target.uses_textures { state.textures.describe(driver)? } else { Default::default() };
    let module = driver.module_of_function(function)?;
    for name in &target.variables {
        let variable =
            |(address, bytes)| Buffer { variable: Some(name.clone()), address, bytes, ..Buffer::default() };
        unread.extend(driver.variable(module, name).map(variable));
    }
    let mut reach = Reach::among(allocations);
    let roots = words().chain(textures.iter().map(|texture| texture.resource[0]));
    unread.extend(reach.take(reach.targets_in(&roots.flat_map(u64::to_le_bytes).collect::<Vec<_>>())));
    Ok(Draft {
        recording: Recording {
            target: subject.target as u32,
            arguments,
            attributes,
            textures,
            ..Recording::default()
        },
        reach,
        unread,
        staging: driver.pinned(STAGING_BYTES)?,
        trouble: None,
    })
}

impl Draft {
    /// Notes a failure. The first one stands, and nothing more is read.
    pub fn check(&mut self, outcome: Result<()>) {
        self.trouble = self.trouble.take().or(outcome.err());
    }
}

impl Recorder {
    /// Reads the CUDA arrays once, for a launch that is taken not to change them.
    pub fn take_arrays(&mut self, capture: &Capture, draft: &mut Draft) -> Result<()> {
        let mut arrays: Vec<Buffer> = draft.unread.extract_if(.., |buffer| buffer.array.is_some()).collect();
        self.copy(capture, draft, &mut arrays, |buffer| &mut buffer.before, &direct(capture))?;
        arrays.iter_mut().for_each(|array| array.after = array.before.clone());
        draft.recording.buffers.extend(arrays);
        Ok(())
    }

    pub fn take_before(&mut self, capture: &Capture, draft: &mut Draft, read: &Reader) -> Result<()> {
        let mut has_spare = false;
        while !draft.unread.is_empty() || !mem::replace(&mut has_spare, true) {
            if draft.unread.is_empty() {
                draft.unread = draft.reach.take_spare(capture.plan.all_memory);
            }
            let mut buffers = mem::take(&mut draft.unread);
            let targets = self.copy(capture, draft, &mut buffers, |buffer| &mut buffer.before, read)?;
            // What only a spare allocation points to is not needed.
            draft.unread = draft.reach.take(targets.into_iter().filter(|_| !has_spare));
            draft.recording.buffers.extend(buffers);
        }
        draft.recording.omitted_bytes = draft.reach.omitted_bytes();
        Ok(())
    }

    /// Takes the state after the launch, and writes the recording or the reason why there is none.
    pub fn finish(&mut self, capture: &Capture, draft: &mut Draft, read: &Reader) -> Result<()> {
        let (mut whole, mut buffers): (Vec<_>, Vec<_>) =
            mem::take(&mut draft.recording.buffers).into_iter().partition(|buffer| !buffer.after.is_empty());
        draft.reach = Reach::among(Vec::new());
        self.copy(capture, draft, &mut buffers, |buffer| &mut buffer.after, read)?;
        buffers.append(&mut whole);
        buffers.sort_by_key(|buffer| (buffer.variable.is_some(), buffer.address));
        match draft.trouble.take() {
            Some(reason) => miss(capture, draft.recording.target as usize, reason),
            None => {
                capture.journal.write(&Event::Recording(Recording { buffers, ..draft.recording.clone() }))
            }
        }
    }

    /// Stores the buffers' contents, and returns the allocations that they point to.
    fn copy(
        &mut self,
        capture: &Capture,
        draft: &mut Draft,
        buffers: &mut [Buffer],
        side: fn(&mut Buffer) -> &mut Vec<Chunk>,
        read: &Reader,
    ) -> Result<Vec<usize>> {
        let file = match &mut self.chunks {
            Some(file) => file,
            absent => absent.insert(ChunkFile::create(capture.journal.process)?),
        };
        let offsets = |(index, buffer): (usize, &Buffer)| {
            (0..buffer.bytes).step_by(CHUNK_BYTES).map(move |offset| (index, offset))
        };
        let places: Vec<(usize, u64)> = buffers.iter().enumerate().flat_map(offsets).collect();
        let mut targets = Vec::new();
        for batch in places.chunks(STAGING_BYTES / CHUNK_BYTES) {
            let mut parts: Vec<&[u8]> = Vec::new();
            for (&(index, offset), slot) in batch.iter().zip(draft.staging.bytes().chunks_mut(CHUNK_BYTES)) {
                let part = &mut slot[..CHUNK_BYTES.min((buffers[index].bytes - offset) as usize)];
                draft.trouble = draft.trouble.take().or_else(|| read(&buffers[index], offset, part).err());
                parts.push(part);
            }
            if draft.trouble.is_some() {
                break;
            }
            for (&(index, _), (chunk, found)) in batch.iter().zip(store(file, &draft.reach, &parts)?) {
                side(&mut buffers[index]).push(chunk);
                targets.extend(found);
            }
        }
        Ok(targets)
    }
}

fn store(file: &ChunkFile, reach: &Reach, parts: &[&[u8]]) -> Result<Vec<(Chunk, Vec<usize>)>> {
    let store = |share: &[&[u8]]| -> Result<Vec<_>> {
        share.iter().map(|part| Ok((file.store(part)?, reach.targets_in(part)))).collect()
    };
    if parts.iter().map(|part| part.len()).sum::<usize>() <= CHUNK_BYTES {
        return store(parts);
    }
    thread::scope(|scope| {
        let threads: Vec<_> = parts
            .chunks(parts.len().div_ceil(THREADS))
            .map(|share| scope.spawn(move || store(share)))
            .collect();
        let shares = threads.into_iter().map(|thread| thread.join().map_err(|_| "a thread panicked")?);
        Ok(shares.collect::<Result<Vec<_>>>()?.concat())
    })
}
