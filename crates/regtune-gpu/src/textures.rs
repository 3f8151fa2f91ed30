//! A recording's texture and surface objects, and its CUDA arrays.
//!
//! Each array has a linear copy, which is restored and compared like any other buffer.

use crate::driver::{CudaArray, DeviceMemory, TextureObject};
use crate::{Error, Result};
use regtune_core::measure::capture::{Recording, Texture};
use std::collections::BTreeMap;

pub(crate) struct Textures {
    _objects: Vec<TextureObject>,
    /// By the index of the buffer.
    arrays: BTreeMap<usize, Mirrored>,
}

struct Mirrored {
    array: CudaArray,
    linear: DeviceMemory,
    /// Only then can a kernel write it.
    has_surface: bool,
}

impl Textures {
    /// Handles are small numbers that cannot be found among the program's data, so each object must
    /// get its old one. The driver counts them up in each context, which must therefore be new.
    pub fn load(recording: &Recording) -> Result<Self> {
        let is_on = |texture: &Texture, array| {
            texture.resource_type == Texture::ON_ARRAY && texture.resource[0] == array
        };
        let mut arrays = BTreeMap::new();
        for (index, buffer) in recording.buffers.iter().enumerate() {
            if let Some(shape) = buffer.array {
                let (array, linear) =
                    (CudaArray::new(shape, buffer.bytes)?, DeviceMemory::new(buffer.bytes)?);
                let has_surface =
                    recording.textures.iter().any(|own| own.sampling.is_none() && is_on(own, buffer.address));
                arrays.insert(index, Mirrored { array, linear, has_surface });
            }
        }
        let mut objects = Vec::new();
        for texture in &recording.textures {
            let array = arrays.iter().find(|&(&index, _)| is_on(texture, recording.buffers[index].address));
            let mut last = 0;
            objects.push(loop {
                let object = TextureObject::new(texture, array.map(|(_, own)| &own.array))?;
                match object.handle {
                    handle if handle == texture.handle => break object,
                    handle if last < handle && handle < texture.handle => last = handle,
                    _ => return Err(Error::HandleTaken(texture.handle)),
                }
            });
        }
        Ok(Self { _objects: objects, arrays })
    }

    pub fn linear_copy(&self, buffer: usize) -> Option<u64> {
        self.arrays.get(&buffer).map(|own| own.linear.address)
    }

    /// The indices of the buffers that have a surface.
    pub fn surfaces(&self) -> impl Iterator<Item = usize> {
        self.arrays.iter().filter(|(_, own)| own.has_surface).map(|(&index, _)| index)
    }

    pub fn fill_arrays(&self, only_surfaces: bool) -> Result<()> {
        let mut chosen = self.arrays.values().filter(|own| own.has_surface || !only_surfaces);
        chosen.try_for_each(|own| own.array.fill_from(own.linear.address))
    }

    pub fn read_surfaces(&self) -> Result<()> {
        self.arrays
            .values()
            .filter(|own| own.has_surface)
            .try_for_each(|own| own.array.read_into(own.linear.address))
    }
}
