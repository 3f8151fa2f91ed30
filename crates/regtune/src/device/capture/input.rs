//! Gives both runs of the program the same standard input.

use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

pub enum Input {
    /// The user types for each run.
    Terminal,
    File {
        file: File,
        start: u64,
    },
    /// What has been read from the pipe is kept in `copy`.
    Pipe {
        copy: PathBuf,
        writer: Arc<Mutex<File>>,
    },
}

impl Input {
    /// `copy` is where a pipe's contents may be kept.
    pub fn new(copy: &Path) -> Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(match file.stream_position() {
            _ if file.is_terminal() => Self::Terminal,
            Ok(start) => Self::File { file, start },
            Err(_) => Self::Pipe { copy: copy.into(), writer: Arc::new(Mutex::new(File::create(copy)?)) },
        })
    }

    pub fn for_next_run(&mut self) -> Result<Stdio> {
        match self {
            Self::Terminal => Ok(Stdio::inherit()),
            Self::File { file, start } => {
                file.seek(SeekFrom::Start(*start)).context("cannot rewind standard input")?;
                Ok(file.try_clone()?.into())
            }
            Self::Pipe { copy, writer } => {
                let (copy, writer) = (File::open(copy)?, writer.clone());
                let (program_end, our_end) = io::pipe()?;
                // It ends with the input, or when the program has gone.
                thread::spawn(move || feed(copy, &writer, our_end));
                Ok(program_end.into())
            }
        }
    }
}

/// Sends the copy, and extends it from standard input only as fast as the program reads.
fn feed(mut copy: File, writer: &Mutex<File>, mut program: impl Write) -> io::Result<()> {
    let mut piece = [0; 1 << 16];
    loop {
        io::copy(&mut copy, &mut program)?;
        let Ok(mut writer) = writer.lock() else { return Ok(()) };
        // The first run's thread may have added a last piece while this one waited for the lock.
        if copy.stream_position()? == writer.stream_position()? {
            match io::stdin().read(&mut piece)? {
                0 => return Ok(()),
                length => writer.write_all(&piece[..length])?,
            }
        }
    }
}
