//! Plays a plan and records it. Each run is a process of its own, and a native one is inside the sandbox.
//!
//! The command line hands it a `Job` over a socket. Any later line asks it to stop in good order, and the
//! socket's closing makes it exit at once. If it cannot run, it writes the reason back.

mod child;
pub mod console;
mod partner;
mod play;
mod session;
mod settle;
mod status;
mod timeline;
mod verify;
mod workload;

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    os::{
        fd::RawFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::{
    child::{Child, Failure, RUNNER},
    partner::Pairing,
    workload::HuntOrder,
};
use crate::{
    history::{self, Event, Writer},
    lab::{self, network::ShaperChoice, sandbox},
    provision::Order,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub order: Order,
    pub shaper: ShaperChoice,
    pub task: Task,
    pub pairing: Option<Pairing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// The scenario's phases or, if it has none, its workload.
    Play,
    /// For `chaos up`: a command to run in their place.
    Command(Vec<String>),
    Hunt(HuntOrder),
}

impl Task {
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Command(_))
    }
}

/// What the run's process writes back before it exits.
#[derive(Debug, Serialize, Deserialize)]
enum Report {
    /// With the status of an interactive command, if that ran.
    Finished(Option<i32>),
    Failed(Failure),
}

/// The run's whole process.
pub fn main(control: RawFd) -> Result<()> {
    sandbox::prepare()?;
    let mut control = UnixStream::from(lab::inherit(control)?);
    let mut lines = BufReader::new(control.try_clone()?).lines();
    let job: Job = serde_json::from_str(&lines.next().context("no job was sent")??)?;
    let (ask_to_stop, stop) = watch::channel(false);
    let is_sandboxed = job.order.backend.is_sandboxed();
    std::thread::spawn(move || {
        lines.map_while(Result::ok).for_each(|_| _ = ask_to_stop.send(true));
        if !is_sandboxed {
            // The command line was killed and cannot clean up. An attached cluster would lose the packets that wait
            // for a delay line which is gone, so this process does it, and thereby ends all its other threads.
            let _ =
                Command::new(sandbox::SELF).arg("clean").stdout(Stdio::null()).stderr(Stdio::null()).exec();
        }
        std::process::exit(1);
    });
    let report = record(&job, stop).map_or_else(|error| Report::Failed(error.into()), Report::Finished);
    Ok(writeln!(control, "{}", serde_json::to_string(&report)?)?)
}

fn record(job: &Job, stop: watch::Receiver<bool>) -> Result<Option<i32>> {
    let path = job.order.out.join(history::FILE_NAME);
    let unwritable = || format!("cannot write {}", path.display());
    let (writer, recorder) =
        Writer::start(File::options().append(true).open(&path).with_context(unwritable)?)?;

    // One thread plays the whole run, so the history is in the order in which things happened.
    // It does little, and whatever it waits for a core would be added to every latency.
    lab::wake_promptly();
    let runtime = lab::runtime()?;
    let ending = runtime.block_on(async {
        let history_failed = async {
            while !writer.has_failed() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            ending = play::play(job, recorder.clone(), stop) => ending,
            () = history_failed => Err(anyhow!("the history cannot be written")),
        }
    });
    let cut_short = match &ending {
        Ok(ending) => ending.cut_short.clone(),
        Err(error) => Some(format!("{error:#}")),
    };
    recorder.record(Event::End { t: recorder.now(), cut_short });
    writer.finish().with_context(unwritable)?;
    // Closing each socket and namespace in turn would only be slower than exiting.
    std::mem::forget(runtime);
    Ok(ending?.status)
}
