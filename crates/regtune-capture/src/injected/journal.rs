//! This process's file of events.

use super::{Result, folder};
use crate::records::{Event, ProcessName, events_file};
use crate::wire::Wire;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;

/// Those of torchrun, Open MPI, PMIx, MPICH and Slurm. A launcher comes before those that it may run under.
const RANK_VARIABLES: [&str; 5] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

pub struct Journal {
    /// Numbers the CUDA processes of one run, in the order in which they start.
    pub process: u32,
    owner: u32,
    file: Mutex<BufWriter<File>>,
}

impl Journal {
    pub fn create() -> Result<Self> {
        let (process, file) = first_free(events_file)?;
        Ok(Self { process, owner: std::process::id(), file: Mutex::new(BufWriter::new(file)) })
    }

    /// Gives this process the name that it has in every run.
    pub fn introduce(&self) -> Result<ProcessName> {
        let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
        let (order, _) = first_free(|order| format!("process-{rank:?}-{order}"))?;
        let name = ProcessName { rank, order };
        self.write(&Event::Process(name)).map(|()| name)
    }

    /// A forked child inherits the journal, and must leave it alone.
    pub fn is_ours(&self) -> bool {
        self.owner == std::process::id()
    }

    pub fn flush(&self) -> Result<()> {
        self.file.lock().map_err(|error| error.to_string())?.flush().map_err(cannot_write)
    }

    pub fn write(&self, event: &Event) -> Result<()> {
        let mut file = self.file.lock().map_err(|error| error.to_string())?;
        file.write_all(&event.encoded()).map_err(cannot_write)?;
        match event {
            Event::Launch(_) | Event::GraphNode(_) | Event::Timing(_) | Event::Transfer(_) => Ok(()),
            // The rare events are worth keeping even if the program ends without its exit handlers.
            _ => file.flush().map_err(cannot_write),
        }
    }
}

/// Creates the first of a series of files that no other process has.
fn first_free(name: impl Fn(u32) -> String) -> Result<(u32, File)> {
    let mut number = 0;
    loop {
        match File::create_new(folder().join(name(number))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            file => return Ok((number, file.map_err(cannot_write)?)),
        }
    }
}

pub fn cannot_write(error: io::Error) -> String {
    let place = folder().parent().and_then(|parent| parent.parent()).unwrap_or(folder());
    format!(
        "cannot write the capture under {}: {error}. Free some space there, or choose another place \
         (--output for `regtune capture`, TMPDIR otherwise)",
        place.display()
    )
}
