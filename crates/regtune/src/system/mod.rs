//! Processes, files and the terminal.

pub mod document;
pub mod folder;
pub mod input;
pub mod labels;
pub mod memo;
pub mod output;
pub mod output_file;
pub mod process;
pub mod sandbox;
pub mod transcript;
