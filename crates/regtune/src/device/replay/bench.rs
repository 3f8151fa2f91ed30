//! The parent's side of the replay: it starts the process, and starts another when one is ruined.

use super::protocol::{Launch, Perturbed, Reply, Request, Version};
use super::{Gpu, Worker, peaks};
use anyhow::{Result, bail};
use regtune_core::hardware::limit::Peaks;
use regtune_core::measure::deviation::Rounding;
use regtune_core::measure::racing::Stopwatch;
use regtune_core::measure::statistics::median;
use regtune_gpu::{Cache, Checks, Comparison, Counted, DeviceInfo, Error, LaunchChange, Mismatch};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Each new process has its libraries at other random addresses.
const TRIES_FOR_ADDRESSES: usize = 5;

/// Samples that bring the clocks up and show which cache state is like the program's.
const CALIBRATION_SAMPLES: usize = 5;

pub struct Replayer<'g> {
    gpu: &'g dyn Gpu,
    folder: PathBuf,
    device: usize,
    worker: Option<Box<dyn Worker>>,
    /// A process that was started ahead, and has not opened the capture.
    spare: Option<Box<dyn Worker>>,
    /// What `worker` was last given, if it has the recorded inputs and replays faithfully.
    recorded: Option<Launch>,
    peaks: Option<Peaks>,
}

/// One recorded launch, on which versions of its kernel are verified and timed.
pub struct Bench<'a, 'g> {
    replayer: &'a mut Replayer<'g>,
    pub launch: Launch,
    traced: &'a [u8],
    perturbed: Option<Perturbed>,
    pub checks: Checks,
    pub cache: Cache,
    /// The code of each admitted version, so that a new process can be given it again.
    admitted: HashMap<Version, Entrant>,
    /// How far each verified version was off, where the user allows rounding to differ.
    pub errors: HashMap<Version, f64>,
    /// Those that the present process has.
    loaded: HashSet<Version>,
    pub rejections: HashMap<Version, Rejection>,
}

/// A version, with how it is launched and judged.
pub struct Entrant {
    pub cubin: Arc<[u8]>,
    pub launch: LaunchChange,
    pub rounding: Option<Rounding>,
}

pub enum Preparation<'a, 'g> {
    Ready(Box<Bench<'a, 'g>>),
    /// The program's own code does not run in the replay.
    Failed(Error),
}

#[derive(Clone)]
pub enum Rejection {
    WrongOutput(Mismatch),
    Failed(Error),
}

impl<'g> Replayer<'g> {
    pub fn new(gpu: &'g dyn Gpu, folder: PathBuf, device: usize) -> Self {
        Self { gpu, folder, device, worker: None, spare: None, recorded: None, peaks: None }
    }

    /// Lets the first process load the driver while other work goes on.
    pub fn started(mut self) -> Result<Self> {
        self.spare = Some(self.spawn()?);
        Ok(self)
    }

    /// Gives the GPU's memory back, until the next launch is prepared.
    pub fn release(&mut self) {
        (self.worker, self.spare) = (None, None);
    }

    fn spawn(&self) -> Result<Box<dyn Worker>> {
        self.gpu.start(&self.folder, self.device)
    }

    fn start(&mut self) -> Result<()> {
        let mut worker = self.spare.take().map_or_else(|| self.spawn(), Ok)?;
        if let Reply::Failed(error) = worker.ask(&Request::Open, &[])? {
            bail!("cannot start the replay: {error}");
        }
        (self.worker, self.recorded) = (Some(worker), None);
        Ok(())
    }

    fn load(
        &mut self,
        launch: Launch,
        known: Option<Checks>,
        perturbed: &Option<Perturbed>,
        traced: &[u8],
    ) -> Result<Reply> {
        let mut tries = 0;
        loop {
            self.worker.take_if(|_| launch.has_textures);
            tries += 1;
            match self.ask(
                &Request::Prepare { launch, known: known.clone(), perturbed: perturbed.clone() },
                traced,
            )? {
                Reply::Failed(Error::AddressTaken(_)) if tries < TRIES_FOR_ADDRESSES => {}
                reply => {
                    let is_faithful =
                        matches!(&reply, Reply::Checked(own) if !matches!(own, Checks::Unfaithful(_)));
                    self.recorded = Some(launch).filter(|_| is_faithful && perturbed.is_none());
                    return Ok(reply);
                }
            }
        }
    }

    fn ask(&mut self, request: &Request, code: &[u8]) -> Result<Reply> {
        if self.worker.is_none() {
            self.start()?;
        }
        let worker = self.worker.as_mut().expect("it was just started");
        let reply = worker.ask(request, code)?;
        if matches!(reply, Reply::Failed(_)) {
            self.worker = None;
        }
        Ok(reply)
    }

    /// Loads a recording and makes the three checks, with poison if the kernel can take it.
    pub fn prepare<'a>(
        &'a mut self,
        launch: Launch,
        perturbed: Option<Perturbed>,
        mut traced: &'a [u8],
    ) -> Result<Preparation<'a, 'g>> {
        let mut reply = self.load(launch, None, &perturbed, traced)?;
        // The trace may have failed, or missed a read of something that was then poisoned. Or outputs
        // were reset in vain.
        if !traced.is_empty() && perturbed.is_none() && !matches!(reply, Reply::Checked(Checks::Passed(_))) {
            traced = &[];
            reply = self.load(launch, None, &perturbed, traced)?;
        }
        Ok(match reply {
            Reply::Checked(checks) => {
                let (admitted, loaded, rejections) =
                    (HashMap::new(), HashSet::from([Version::ORIGINAL]), HashMap::new());
                Preparation::Ready(Box::new(Bench {
                    replayer: self,
                    launch,
                    traced,
                    perturbed,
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

    /// Runs code that counts its work in so many slots. The inner error says why that failed.
    pub fn count(
        &mut self,
        launch: Launch,
        code: &[u8],
        change: LaunchChange,
        slots: usize,
    ) -> Result<Result<Counted, String>> {
        if self.worker.is_none() || self.recorded != Some(launch) {
            if let Reply::Failed(error) = self.load(launch, None, &None, &[])? {
                return Ok(Err(format!("its replay fails: {error}")));
            }
            if self.recorded.is_none() {
                return Ok(Err("its replay does not reproduce what the program computed".into()));
            }
        }
        match self.ask(&Request::Count { launch: change, slots }, code)? {
            Reply::Counted(counted) => Ok(Ok(counted)),
            Reply::Failed(error) => Ok(Err(format!("its traced replay fails: {error}"))),
            _ => bail!("the replay process answered out of turn"),
        }
    }

    /// Of the GPU that it replays on: from the cache, or else from a short probe.
    pub fn peaks(&mut self, device: &DeviceInfo) -> Result<Result<Peaks, Error>> {
        let path = peaks::path(device);
        if let Some(known) = self.peaks.or_else(|| peaks::read(path.as_ref()?)) {
            return Ok(Ok(known));
        }
        match self.ask(&Request::Peaks, &[])? {
            Reply::Peaks(measured) => {
                // A cache that cannot be written only costs time.
                let _ = path.map(|path| peaks::write(&path, &measured));
                Ok(Ok(*self.peaks.insert(measured)))
            }
            Reply::Failed(error) => Ok(Err(error)),
            _ => bail!("the replay process answered out of turn"),
        }
    }
}

impl Bench<'_, '_> {
    /// Verifies a version. If it is refused, `rejections` says why.
    pub fn admit(&mut self, version: Version, entrant: Entrant) -> Result<bool> {
        self.admitted.insert(version, entrant);
        self.load(version)
    }

    fn load(&mut self, version: Version) -> Result<bool> {
        if self.rejections.contains_key(&version) {
            return Ok(false);
        }
        if self.replayer.worker.is_none() {
            if let Reply::Failed(error) =
                self.replayer.load(self.launch, Some(self.checks.clone()), &self.perturbed, self.traced)?
            {
                self.rejections.insert(version, Rejection::Failed(error));
                return Ok(false);
            }
            self.loaded = HashSet::from([Version::ORIGINAL]);
        }
        if self.loaded.insert(version) {
            let Entrant { cubin, launch, rounding } = &self.admitted[&version];
            let reply = self
                .replayer
                .ask(&Request::Verify { version, launch: *launch, rounding: *rounding }, cubin)?;
            self.enter_verdict(version, reply)?;
        }
        Ok(!self.rejections.contains_key(&version))
    }

    fn enter_verdict(&mut self, version: Version, reply: Reply) -> Result<()> {
        match reply {
            Reply::Verified(Comparison::Matches { largest_error }) => {
                self.errors.insert(version, largest_error);
            }
            Reply::Verified(Comparison::Differs(mismatch)) => {
                drop(self.rejections.insert(version, Rejection::WrongOutput(mismatch)))
            }
            Reply::Failed(error) => drop(self.rejections.insert(version, Rejection::Failed(error))),
            _ => bail!("the replay process answered out of turn"),
        }
        Ok(())
    }

    /// Verifies a version that has just run, on inputs that are perturbed anew. That catches one which
    /// keeps a result for its next launch. It is for a perturbed launch, and the last use of the bench.
    pub fn verify_on_new_data(&mut self, version: Version) -> Result<()> {
        let (Some(perturbed), true) = (self.perturbed.clone(), self.load(version)?) else { return Ok(()) };
        let request =
            Request::VerifyOnNewData { version, perturbed, rounding: self.admitted[&version].rounding };
        let reply = self.replayer.ask(&request, self.traced)?;
        self.enter_verdict(version, reply)
    }

    /// Takes the `given` state of the cache, or that in which the original's time is closest to
    /// the program's. Returns that time, or None if the original fails.
    pub fn choose_cache(&mut self, given: Option<Cache>, program_nanoseconds: u64) -> Result<Option<f64>> {
        let mut times = Vec::new();
        for cache in given.map_or(vec![Cache::Warm, Cache::Cold], |cache| vec![cache]) {
            self.cache = cache;
            let samples: Option<Vec<f64>> =
                (0..CALIBRATION_SAMPLES).map(|_| self.sample(Version::ORIGINAL)).collect::<Result<_>>()?;
            let Some(samples) = samples else { return Ok(None) };
            times.push((cache, median(&samples)));
        }
        let distance = |time: f64| (time - program_nanoseconds as f64 / 1e3).abs();
        // Where the cache makes no difference the choice should not flip from run to run.
        let (cache, microseconds) = match times[..] {
            [warm, cold] if distance(cold.1) + 0.02 * warm.1 < distance(warm.1) => cold,
            _ => times[0],
        };
        self.cache = cache;
        Ok(Some(microseconds))
    }

    /// Verifies a version once more, which catches some that are wrong only now and then.
    pub fn verify_again(&mut self, version: Version) -> Result<bool> {
        if version != Version::ORIGINAL {
            self.loaded.remove(&version);
        }
        self.load(version)
    }
}

impl Stopwatch for Bench<'_, '_> {
    type Version = Version;
    type Error = anyhow::Error;

    fn sample(&mut self, version: Version) -> Result<Option<f64>> {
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
