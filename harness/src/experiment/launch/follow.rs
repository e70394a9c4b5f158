//! Follows the processes of runs until they have ended: passes on their events, and the signals that stop them.

use std::{fs::File, io::BufReader, time::Duration};

use anyhow::Result;

use crate::{
    experiment::{Observer, Signals},
    history::{self, Event, Reader},
    runner::{Child, Job},
};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);

pub struct Running {
    child: Child,
    events: Reader<BufReader<File>>,
}

impl Running {
    pub fn start(job: &Job) -> Result<Self> {
        let events = Reader::open(&job.order.out.join(history::FILE_NAME))?.1;
        Ok(Self { child: Child::spawn(job)?, events })
    }
}

/// Gives for each the status of its interactive command, if that ran.
pub fn follow<const N: usize>(
    mut runs: [Running; N],
    signals: &Signals,
    observer: &mut dyn Observer,
) -> [Result<Option<i32>>; N] {
    let mut asked = false;
    let mut handed_over = false;
    loop {
        let mut is_over = true;
        for run in &mut runs {
            is_over &= run.child.has_exited();
            for event in run.events.by_ref().map_while(Result::ok) {
                handed_over |= matches!(event, Event::Stage { hands_over: true, .. });
                observer.event(&event);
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
            None => std::thread::sleep(FOLLOW_EVERY),
        }
    }
}
