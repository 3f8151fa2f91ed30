//! The parent's side of the replay: it starts the process, and starts another when one is ruined.

use super::WORKER_COMMAND;
use super::protocol::{Channel, Launch, Reply, Request};
use crate::system::process;
use anyhow::{Result, bail};
use regtune_core::measure::deviation::Rounding;
use regtune_core::measure::racing::Stopwatch;
use regtune_gpu::{Cache, Checks, Comparison, Error, LaunchChange, Mismatch};
use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, fmt};

/// The version that is the program's own code.
pub const ORIGINAL: usize = 0;

/// Each new process has its libraries at other random addresses.
const TRIES_FOR_ADDRESSES: usize = 5;

pub struct Replayer {
    folder: PathBuf,
    device: usize,
    worker: Option<Worker>,
    /// A process that was started ahead, and has not opened the capture.
    spare: Option<Worker>,
}

struct Worker {
    child: Child,
    channel: Channel,
}

/// One recorded launch, on which versions of its kernel are verified and timed.
pub struct Bench<'a> {
    replayer: &'a mut Replayer,
    pub launch: Launch,
    traced: &'a [u8],
    pub checks: Checks,
    pub cache: Cache,
    /// The code of each admitted version, so that a new process can be given it again.
    admitted: HashMap<usize, Entrant>,
    /// How far each verified version was off, where the user allows rounding to differ.
    pub errors: HashMap<usize, f64>,
    /// Those that the present process has.
    loaded: HashSet<usize>,
    pub rejections: HashMap<usize, Rejection>,
}

/// A version, with how it is launched and judged.
pub struct Entrant {
    pub cubin: Arc<[u8]>,
    pub launch: LaunchChange,
    pub rounding: Option<Rounding>,
}

pub enum Preparation<'a> {
    Ready(Box<Bench<'a>>),
    /// The program's own code does not run in the replay.
    Failed(Error),
}

#[derive(Clone)]
pub enum Rejection {
    WrongOutput(Mismatch),
    Failed(Error),
}

impl Replayer {
    pub fn new(folder: PathBuf, device: usize) -> Self {
        Self { folder, device, worker: None, spare: None }
    }

    /// Lets the first process load the driver while other work goes on.
    pub fn started(mut self) -> Result<Self> {
        self.spare = Some(self.spawn()?);
        Ok(self)
    }

    fn spawn(&self) -> Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(env::current_exe()?);
        command.args([WORKER_COMMAND, "--"]).arg(&self.folder).arg(self.device.to_string());
        // Blocking launches would put the host into the times, and never return from a hang.
        command.env_remove("CUDA_LAUNCH_BLOCKING");
        // A failed device-side assert prints a line for each thread.
        let child =
            process::spawn(command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()))?;
        Ok(Worker { child, channel: Channel::new(ours) })
    }

    fn start(&mut self) -> Result<()> {
        let mut worker = self.spare.take().map_or_else(|| self.spawn(), Ok)?;
        // If the process is gone, waiting for its reply says so.
        let _ = worker.channel.send(&Request::Open, &[]);
        if let Reply::Failed(error) = worker.reply()? {
            bail!("cannot start the replay: {error}");
        }
        self.worker = Some(worker);
        Ok(())
    }

    fn load(&mut self, launch: Launch, known: Option<Checks>, traced: &[u8]) -> Result<Reply> {
        let mut tries = 0;
        loop {
            self.worker.take_if(|_| launch.has_textures);
            tries += 1;
            match self.ask(&Request::Prepare { launch, known: known.clone() }, traced)? {
                Reply::Failed(Error::AddressTaken(_)) if tries < TRIES_FOR_ADDRESSES => {}
                reply => return Ok(reply),
            }
        }
    }

    fn ask(&mut self, request: &Request, code: &[u8]) -> Result<Reply> {
        if self.worker.is_none() {
            self.start()?;
        }
        let worker = self.worker.as_mut().expect("it was just started");
        // If the process is gone, waiting for its reply says so.
        let _ = worker.channel.send(request, code);
        let reply = worker.reply()?;
        if matches!(reply, Reply::Failed(_)) {
            self.worker = None;
        }
        Ok(reply)
    }

    /// Loads a recording and makes the three checks, with poison if the kernel can take it.
    pub fn prepare<'a>(&'a mut self, launch: Launch, mut traced: &'a [u8]) -> Result<Preparation<'a>> {
        let mut reply = self.load(launch, None, traced)?;
        // The trace may have failed, or missed a read of something that was then poisoned. Or outputs
        // were reset in vain.
        if !traced.is_empty() && !matches!(reply, Reply::Checked(Checks::Passed(_))) {
            traced = &[];
            reply = self.load(launch, None, traced)?;
        }
        Ok(match reply {
            Reply::Checked(checks) => {
                let (admitted, loaded, rejections) =
                    (HashMap::new(), HashSet::from([ORIGINAL]), HashMap::new());
                Preparation::Ready(Box::new(Bench {
                    replayer: self,
                    launch,
                    traced,
                    checks,
                    cache: Cache::Warm,
                    admitted,
                    loaded,
                    rejections,
                    errors: HashMap::new(),
                }))
            }
            Reply::Failed(error) => Preparation::Failed(error),
            _ => bail!("the replay process answered out of turn"),
        })
    }
}

impl Worker {
    fn reply(&mut self) -> Result<Reply> {
        let reply = self.channel.receive();
        process::stop_if_interrupted()?;
        match reply {
            Ok((reply, _)) => Ok(reply),
            Err(_) => Ok(Reply::Failed(Error::Fault(format!(
                "the replay process ended with {}",
                self.child.wait()?
            )))),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Killing is the only way to end a kernel that hangs, and the quickest in any case.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Bench<'_> {
    /// Verifies a version. If it is refused, `rejections` says why.
    pub fn admit(&mut self, version: usize, entrant: Entrant) -> Result<bool> {
        self.admitted.insert(version, entrant);
        self.load(version)
    }

    fn load(&mut self, version: usize) -> Result<bool> {
        if self.rejections.contains_key(&version) {
            return Ok(false);
        }
        if self.replayer.worker.is_none() {
            if let Reply::Failed(error) =
                self.replayer.load(self.launch, Some(self.checks.clone()), self.traced)?
            {
                self.rejections.insert(version, Rejection::Failed(error));
                return Ok(false);
            }
            self.loaded = HashSet::from([ORIGINAL]);
        }
        if self.loaded.insert(version) {
            let Entrant { cubin, launch, rounding } = &self.admitted[&version];
            match self
                .replayer
                .ask(&Request::Verify { version, launch: *launch, rounding: *rounding }, cubin)?
            {
                Reply::Verified(Comparison::Matches { largest_error }) => {
                    self.errors.insert(version, largest_error);
                }
                Reply::Verified(Comparison::Differs(mismatch)) => {
                    drop(self.rejections.insert(version, Rejection::WrongOutput(mismatch)))
                }
                Reply::Failed(error) => drop(self.rejections.insert(version, Rejection::Failed(error))),
                _ => bail!("the replay process answered out of turn"),
            }
        }
        Ok(!self.rejections.contains_key(&version))
    }

    /// Verifies a version once more, which catches some that are wrong only now and then.
    pub fn verify_again(&mut self, version: usize) -> Result<bool> {
        if version != ORIGINAL {
            self.loaded.remove(&version);
        }
        self.load(version)
    }
}

impl Stopwatch for Bench<'_> {
    type Error = anyhow::Error;

    fn sample(&mut self, version: usize) -> Result<Option<f64>> {
        if !self.load(version)? {
            return Ok(None);
        }
        match self.replayer.ask(&Request::Sample { version, cache: self.cache }, &[])? {
            Reply::Microseconds(time) => return Ok(Some(time)),
            Reply::Failed(error) => self.rejections.insert(version, Rejection::Failed(error)),
            _ => bail!("the replay process answered out of turn"),
        };
        Ok(None)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::WrongOutput(mismatch) => write!(formatter, "its output differs in {}", mismatch.buffer),
            Self::Failed(error) => error.fmt(formatter),
        }
    }
}
