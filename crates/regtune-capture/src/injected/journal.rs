//! This process's file of events.

use super::{Result, folder};
use crate::records::{Event, events_file};
use crate::wire::Wire;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;

pub struct Journal {
    /// Numbers the CUDA processes of one run, in the order in which they start.
    pub process: u32,
    owner: u32,
    file: Mutex<BufWriter<File>>,
}

impl Journal {
    pub fn create() -> Result<Self> {
        let mut process = 0;
        loop {
            match File::create_new(folder().join(events_file(process))) {
                Ok(file) => {
                    return Ok(Self {
                        process,
                        owner: std::process::id(),
                        file: Mutex::new(BufWriter::new(file)),
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => process += 1,
                Err(error) => return Err(cannot_write(error)),
            }
        }
    }

    /// A forked child inherits the journal, and must leave it alone.
    pub fn is_ours(&self) -> bool {
        self.owner == std::process::id()
    }

    pub fn write(&self, event: &Event) -> Result<()> {
        let mut file = self.file.lock().map_err(|error| error.to_string())?;
        file.write_all(&event.encoded()).map_err(cannot_write)?;
        match event {
            Event::Launch(_) | Event::Timing(_) => Ok(()),
            // The rare events are worth keeping even if the program ends without its exit handlers.
            _ => file.flush().map_err(cannot_write),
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
