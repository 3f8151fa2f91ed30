//! The real GPU, in a child process that runs `worker.rs`.

use super::protocol::{Channel, Reply, Request};
use super::{Gpu, WORKER_COMMAND, Worker};
use crate::system::process;
use anyhow::Result;
use regtune_gpu::Error;
use std::env;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub struct RealGpu;

struct ChildWorker {
    child: Child,
    channel: Channel,
}

impl Gpu for RealGpu {
    fn start(&self, capture: &Path, device: usize) -> Result<Box<dyn Worker>> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(env::current_exe()?);
        command.args([WORKER_COMMAND, "--"]).arg(capture).arg(device.to_string());
        // Blocking launches would put the host into the times, and never return from a hang.
        command.env_remove("CUDA_LAUNCH_BLOCKING");
        // A failed device-side assert prints a line for each thread.
        let child =
            process::spawn(command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()))?;
        Ok(Box::new(ChildWorker { child, channel: Channel::new(ours) }))
    }
}

impl Worker for ChildWorker {
    fn ask(&mut self, request: &Request, code: &[u8]) -> Result<Reply> {
        // If the process is gone, waiting for its reply says so.
        let _ = self.channel.send(request, code);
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

impl Drop for ChildWorker {
    fn drop(&mut self) {
        // Killing is the only way to end a kernel that hangs, and the quickest in any case.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
