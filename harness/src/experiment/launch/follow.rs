//! Follows the processes of runs until they have ended: passes on their events, and the signals that stop them.

use std::{fs::File, io::BufReader, time::Duration};

use anyhow::Result;

use crate::{
    experiment::{Observer, Signals},
    history::{self, Event, Reader},
    runner::{Child, Job},
};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);
/// While a command waits for the terminal.
const CLOSELY: Duration = Duration::from_millis(5);

pub struct Running {
    pub child: Child,
    events: Reader<BufReader<File>>,
    is_interactive: bool,
}

impl Running {
    /// In a new process, unless one has kept its cluster for this job.
    pub fn start(job: Job, kept: Option<Child>) -> Result<Self> {
        let events = Reader::open(&job.order.out.join(history::FILE_NAME))?.1;
        let is_interactive = job.task.is_interactive();
        let child = match kept {
            Some(mut child) => {
                child.play(job);
                child
            }
            None => Child::spawn(job)?,
        };
        Ok(Self { child, events, is_interactive })
    }
}

/// Gives for each the status of its interactive command, if that ran.
pub fn follow<const N: usize>(
    mut runs: [&mut Running; N],
    signals: &Signals,
    observer: &mut dyn Observer,
) -> [Result<Option<i32>>; N] {
    let mut asked = false;
    let mut handed_over = false;
    loop {
        let mut is_over = true;
        for run in &mut runs {
            is_over &=
                run.child.has_ended(if run.is_interactive && !handed_over { CLOSELY } else { FOLLOW_EVERY });
            for event in run.events.by_ref().map_while(Result::ok) {
                observer.event(&event);
                if matches!(event, Event::Stage { hands_over: true, .. }) {
                    handed_over = true;
                    run.child.give_terminal();
                }
            }
        }
        if is_over {
            return runs.map(|run| run.child.finish());
        }
        match signals.take(handed_over) {
            Some(_) if asked => runs.iter_mut().for_each(|run| run.child.kill()),
            Some(_) => {
                asked = true;
                observer.stopping();
                runs.iter_mut().for_each(|run| run.child.stop());
            }
            None => {}
        }
    }
}
