//! Replay on the GPU.
