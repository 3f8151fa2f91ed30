//! Collects what a run shows of its results: its output, its files and the data that reached the host.

use super::events;
use anyhow::Result;
use regtune_capture::records::Event;
use regtune_core::measure::comparison::{Channel, Observation};
use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};
use walkdir::{DirEntry, WalkDir};

/// Of longer output, this many lines from its start and from its end are compared.
const FIRST_LINES: usize = 50_000;
const LAST_LINES: usize = 1_000;
const LONGEST_LINE: usize = 4096;

/// A larger text file is compared as a whole, and so are those after the first that fill the second limit.
const MOST_TEXT_BYTES: u64 = 4 << 20;
const MOST_TEXT_BYTES_IN_ALL: u64 = 16 << 20;

/// A process that the program leaves behind may keep its output open for ever.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// One of the program's two streams of output. It is passed on to `echo` as it comes.
pub struct Output {
    lines: Arc<Mutex<VecDeque<Vec<u8>>>>,
    ended: Receiver<()>,
}

impl Output {
    pub fn open(mut echo: File) -> Result<(Self, PipeWriter)> {
        let ((mut reader, writer), (end, ended)) = (io::pipe()?, mpsc::channel());
        let lines = Arc::new(Mutex::new(VecDeque::from([Vec::new()])));
        let kept = lines.clone();
        thread::spawn(move || {
            let mut piece = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut piece) {
                let _ = echo.write_all(&piece[..length]);
                keep(&mut kept.lock().expect("no holder panics"), &piece[..length]);
            }
            let _ = end.send(());
        });
        Ok((Self { lines, ended }, writer))
    }

    pub fn finish(self) -> String {
        let _ = self.ended.recv_timeout(LAST_WAIT);
        let mut lines = self.lines.lock().expect("no holder panics");
        String::from_utf8_lossy(&lines.make_contiguous().join(&b'\n')).into_owned()
    }
}

/// The last of `lines` is still open.
fn keep(lines: &mut VecDeque<Vec<u8>>, bytes: &[u8]) {
    for (index, part) in bytes.split(|&byte| byte == b'\n').enumerate() {
        if index > 0 {
            lines.push_back(Vec::new());
        }
        if lines.len() > FIRST_LINES + LAST_LINES {
            lines.remove(FIRST_LINES);
        }
        let open = lines.back_mut().expect("it is never empty");
        open.extend(part.iter().take(LONGEST_LINE - open.len()));
    }
}

pub fn was_stopped(run: &Path) -> bool {
    let mut events = events::of_each_process(run).flat_map(|(_, events)| events.map_while(Result::ok));
    events.any(|event| matches!(event, Event::End(end) if end.stopped_early))
}

pub fn add_transfers(observation: &mut Observation, run: &Path) -> Result<()> {
    for (_, events) in events::of_each_process(run) {
        let (mut process, mut transfers) = (String::new(), Vec::new());
        for event in events {
            match event? {
                Event::Process(name) => process = format!("{name:?}"),
                Event::Transfer(transfer) => transfers.push(transfer),
                _ => {}
            }
        }
        transfers.sort_by_key(|transfer| transfer.number);
        for own in transfers {
            observation.add(
                Channel::Copies(process.clone()),
                own.bytes.to_string(),
                format!("{:032x}", own.digest),
                own.sample,
            );
        }
    }
    Ok(())
}

/// The files at or under `places` that were written after `start`. Hidden folders hold caches.
pub fn add_files(observation: &mut Observation, places: &[PathBuf], start: SystemTime) {
    let is_users = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !name.starts_with('.') && name != "__pycache__"
    };
    let outermost =
        places.iter().filter(|place| !places.iter().any(|other| other != *place && place.starts_with(other)));
    let mut text_bytes_left = MOST_TEXT_BYTES_IN_ALL;
    for place in outermost.collect::<BTreeSet<_>>() {
        for entry in WalkDir::new(place).sort_by_file_name().into_iter().filter_entry(is_users).flatten() {
            let Some(file) = entry.metadata().ok().filter(|own| own.is_file()) else { continue };
            if file.modified().is_ok_and(|time| time > start) {
                let inside =
                    entry.path().strip_prefix(place).ok().filter(|inside| !inside.as_os_str().is_empty());
                let reads_lines = file.len() <= MOST_TEXT_BYTES.min(text_bytes_left);
                if reads_lines {
                    text_bytes_left -= file.len();
                }
                // One that cannot be read is missing from this run, which the comparison notices.
                let _ = add_file(
                    observation,
                    entry.path(),
                    &inside.unwrap_or(entry.path()).to_string_lossy(),
                    reads_lines,
                );
            }
        }
    }
}

fn add_file(observation: &mut Observation, path: &Path, name: &str, reads_lines: bool) -> io::Result<()> {
    let text = if reads_lines { fs::read_to_string(path).ok() } else { None };
    match text.filter(|text| !text.contains('\0')) {
        Some(text) => observation.add_text(name, &text),
        None => {
            let digest = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
            observation.add(Channel::File(name.into()), String::new(), digest, Vec::new());
        }
    }
    Ok(())
}
