//! Records, for every second, how long the run waited for a CPU and how much was used outside it.

use std::{cell::Cell, rc::Rc, time::Duration};

use tokio::task::spawn_blocking;

use crate::{
    cluster::RunContext,
    history::{Event, Micros, Recorder},
    lab::procs::Cpu,
};

const BEAT: Duration = Duration::from_millis(100);
const LEAST_DELAY: Micros = Micros(50_000);

/// Records each time that the harness did not get to run when it should have.
pub async fn watch_self(recorder: Recorder) {
    loop {
        let since = recorder.now() + BEAT.into();
        tokio::time::sleep(BEAT).await;
        if recorder.now() - since >= LEAST_DELAY {
            recorder.record(Event::Behind { t: recorder.now(), since });
        }
    }
}

/// Keeps `cpu` at the cores that the run used in the last second.
pub async fn watch(run: Rc<RunContext>, cpu: Rc<Cell<f64>>) {
    let recorder = &run.recorder;
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut before: Option<Cpu> = None;
    loop {
        ticks.tick().await;
        let roots = run.lab.roots();
        let Ok(now) = spawn_blocking(move || Cpu::read(&roots)).await else { return };
        if let Some(before) = before {
            let tidy = |seconds: f64| (seconds.max(0.0) * 1000.0).round() / 1000.0;
            let waits =
                now.waits.iter().map(|(thread, wait)| wait - before.waits.get(thread).unwrap_or(&0.0));
            let inside: f64 =
                now.inside.iter().map(|(root, used)| used - before.inside.get(root).unwrap_or(&0.0)).sum();
            cpu.set(inside);
            recorder.record(Event::Host {
                t: recorder.now(),
                wait: tidy(waits.sum()),
                outside: tidy(now.busy - before.busy - inside),
                inside: tidy(inside),
                harness: tidy(now.harness - before.harness),
            });
        }
        before = Some(now);
    }
}
