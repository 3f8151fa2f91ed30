//! What the user's build and program print. It is held back, and shown if they fail.

use super::{output, process};
use anyhow::Result;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// A parallel build goes on for a while after its error, so this is more than a screen.
const MOST_LINES: usize = 200;
const MOST_BYTES: usize = 64 << 10;

/// A process that is left behind may keep the output open for ever.
const LAST_WAIT: Duration = Duration::from_secs(1);

static IS_LIVE: AtomicBool = AtomicBool::new(false);

/// With `is_live`, all later output goes to standard error as it comes.
pub fn set_live(is_live: bool) {
    IS_LIVE.store(is_live, Ordering::Relaxed);
}

/// The end of what one command printed.
pub struct Transcript {
    tail: Arc<Mutex<Tail>>,
    ended: Receiver<()>,
}

#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Transcript {
    /// The file is for the command to write to.
    pub fn open() -> Result<(Self, File)> {
        let (tail, (end, ended)) = (Arc::new(Mutex::new(Tail::default())), mpsc::channel());
        if IS_LIVE.load(Ordering::Relaxed) {
            return Ok((Self { tail, ended }, io::stderr().as_fd().try_clone_to_owned()?.into()));
        }
        let ((mut reader, writer), kept) = (io::pipe()?, tail.clone());
        thread::spawn(move || {
            let mut piece = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut piece) {
                kept.lock().expect("no holder panics").add(&piece[..length]);
            }
            let _ = end.send(());
        });
        Ok((Self { tail, ended }, OwnedFd::from(writer).into()))
    }

    /// Call it once the command has failed. After an interrupt it shows nothing.
    pub fn show(self, name: &str) {
        if process::interrupting_signal().is_some() {
            return;
        }
        let _ = self.ended.recv_timeout(LAST_WAIT);
        let (lines, is_cut) = self.tail.lock().expect("no holder panics").last_lines();
        if lines.is_empty() {
            return;
        }
        output::note(match is_cut {
            true => format!("the output of {name} ends as follows; --show-output shows all of it"),
            false => format!("{name} printed:"),
        });
        let _ = io::stderr().write_all(&lines);
    }
}

impl Tail {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(MOST_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    /// Each with its line break, and whether any were left out.
    fn last_lines(&mut self) -> (Vec<u8>, bool) {
        if self.bytes.back().is_some_and(|&last| last != b'\n') {
            self.bytes.push_back(b'\n');
        }
        let lines: Vec<&[u8]> = self.bytes.make_contiguous().split_inclusive(|&byte| byte == b'\n').collect();
        let first = lines.len().saturating_sub(MOST_LINES);
        (lines[first..].concat(), self.is_cut || first > 0)
    }
}

/// Runs a command to its end. `spawn` starts it.
pub fn run(
    name: &str,
    command: &mut Command,
    spawn: impl FnOnce(&mut Command) -> Result<Child>,
) -> Result<ExitStatus> {
    let (transcript, file) = Transcript::open()?;
    let mut child = spawn(command.stdout(file.try_clone()?).stderr(file))?;
    // The command holds ends of the pipe, which must close when the child ends.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let status = child.wait()?;
    if !status.success() {
        transcript.show(name);
    }
    Ok(status)
}
