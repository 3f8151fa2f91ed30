//! Reads the files of events that the injected library left.

use crate::system::process;
use anyhow::{Context, Result};
use regtune_capture::records::{Event, events_file};
use regtune_capture::wire::Wire;
use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::Path;

/// The events of each CUDA process of a run, with its number.
pub fn of_each_process(run: &Path) -> impl Iterator<Item = (u32, impl Iterator<Item = Result<Event>>)> {
    (0..).map_while(|number| {
        let mut file = BufReader::new(File::open(run.join(events_file(number))).ok()?);
        let events = std::iter::from_fn(move || match Event::decode(&mut file) {
            // A process that skips its exit handlers may stop in the middle of an event.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => None,
            event => {
                Some(process::stop_if_interrupted().and(event.context("cannot read the program's records")))
            }
        });
        Some((number, events))
    })
}
