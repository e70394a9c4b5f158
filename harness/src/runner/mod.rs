//! Plays a plan and records it, in a process of its own. A native one is inside the sandbox.
//!
//! The command line sends each `Word` over a socket, and gets a `Report` for each job. The socket's closing makes the
//! process exit at once.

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
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::play::{Ending, Kept};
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
    /// Whether to leave the control planes running, and wait for another job.
    pub keeps: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// The scenario's phases or, if it has none, its workload.
    Play,
    /// For `chaos up`: a command to run in their place. Without `is_judged`, the history will be thrown away.
    Command {
        words: Vec<String>,
        is_judged: bool,
    },
    Hunt(HuntOrder),
}

impl Task {
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Command { .. })
    }

    fn is_judged(&self) -> bool {
        !matches!(self, Self::Command { is_judged: false, .. })
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Word {
    Play(Box<Job>),
    /// In good order.
    Stop,
    TakeTerminal,
}

/// Which of the later words have come.
#[derive(Default)]
struct Heard {
    must_stop: bool,
    has_terminal: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Report {
    /// With the status of an interactive command, if that ran.
    Finished(Option<i32>),
    /// It has finished, and the process waits for another job.
    Kept,
    Failed(Failure),
}

/// The whole process.
pub fn main(control: RawFd) -> Result<()> {
    sandbox::prepare()?;
    let mut control = UnixStream::from(lab::inherit(control)?);
    let lines = BufReader::new(control.try_clone()?).lines();
    let (hear, heard) = watch::channel(Heard::default());
    let (hand_on, jobs) = mpsc::channel();
    std::thread::spawn(move || {
        let mut is_sandboxed = true;
        for word in lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match word {
                Word::Play(job) => {
                    is_sandboxed = job.order.backend.is_sandboxed();
                    let _ = hand_on.send(job);
                }
                Word::Stop => hear.send_modify(|heard| heard.must_stop = true),
                Word::TakeTerminal => hear.send_modify(|heard| heard.has_terminal = true),
            }
        }
        if !is_sandboxed {
            // The command line was killed and cannot clean up. An attached cluster would lose the packets that wait
            // for a delay line which is gone, so this process does it, and thereby ends all its other threads.
            let _ =
                Command::new(sandbox::SELF).arg("clean").stdout(Stdio::null()).stderr(Stdio::null()).exec();
        }
        std::process::exit(1);
    });
    let mut kept = None;
    for job in jobs {
        let report = match record(&job, &mut kept, heard.clone()) {
            Ok(_) if kept.is_some() => Report::Kept,
            Ok(status) => Report::Finished(status),
            Err(error) => Report::Failed(error.into()),
        };
        writeln!(control, "{}", serde_json::to_string(&report)?)?;
        if !matches!(report, Report::Kept) {
            break;
        }
    }
    Ok(())
}

fn record(job: &Job, kept: &mut Option<Kept>, heard: watch::Receiver<Heard>) -> Result<Option<i32>> {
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
            ending = play::play(job, kept.take(), recorder.clone(), heard) => ending,
            () = history_failed => Err(anyhow!("the history cannot be written")),
        }
    });
    let cut_short = match &ending {
        Ok(ending) => ending.cut_short.clone(),
        Err(error) => Some(format!("{error:#}")),
    };
    recorder.record(Event::End { t: recorder.now(), cut_short });
    writer.finish().with_context(unwritable)?;
    // From here on nothing is the run's, not even the end of its load balancer.
    if let Ok(Ending { cut_short: None, remains: Some(remains), .. }) = &ending {
        *kept = runtime.block_on(remains.keep());
    }
    if kept.is_none() {
        // Closing each socket and namespace in turn would only be slower than exiting.
        std::mem::forget(runtime);
    }
    Ok(ending?.status)
}
