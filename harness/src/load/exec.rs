//! The `exec` client: the user's own program, with its output kept and its own timings taken in.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;

use tokio::task::spawn_local;

use super::samples::Samples;
use crate::{
    cluster::{Cluster, eventually},
    history::{Event, Recorder},
    lab::{Process, ProcessSpec},
    scenario::{Exec, Node},
};

const READY_LIMIT: Duration = Duration::from_secs(120);
const STOP_LIMIT: Duration = Duration::from_secs(5);
const READ_EVERY: Duration = Duration::from_millis(200);

pub struct Running(Rc<Command>);

struct Command {
    name: String,
    ready: Option<String>,
    process: Process,
    recorder: Recorder,
    samples: RefCell<Samples>,
    stopping: Cell<bool>,
}

impl Running {
    pub async fn start(cluster: &Cluster, name: &str, keys: &Exec) -> Result<Self> {
        let site = &cluster.site;
        let path = site.lab.scratch().join(format!("{name}.samples"));
        let samples = RefCell::new(Samples::create(&path, name, site.recorder.clone())?);
        let mut spec = cluster.user_command(&keys.command, name, keys.service_account.as_deref()).await?;
        spec.env.push(("CHAOS_SAMPLES".to_owned(), path.into()));
        spec.env.extend(keys.env.iter().map(|(name, value)| (name.clone(), value.into())));
        site.recorder.stage(format!("starting {name}"));
        let spec =
            ProcessSpec { log: Some(site.log(&format!("exec-{name}"))), ready: keys.ready.clone(), ..spec };
        let command = Rc::new(Command {
            name: name.to_owned(),
            ready: keys.ready.clone(),
            process: site.lab.spawn(Node::Client, &spec).await?,
            recorder: site.recorder.clone(),
            samples,
            stopping: Cell::new(false),
        });
        let (watched, followed) = (command.clone(), command.clone());
        spawn_local(async move {
            let exit = watched.process.wait().await;
            if !watched.stopping.get() {
                watched.recorder.record(Event::ExecEnded {
                    t: watched.recorder.now(),
                    load: watched.name.clone(),
                    exit,
                });
            }
        });
        spawn_local(async move {
            while !followed.stopping.get() {
                followed.samples.borrow_mut().read();
                tokio::time::sleep(READ_EVERY).await;
            }
        });
        Ok(Self(command))
    }

    /// A program that ends first is no error here: `exec.failures` judges that.
    pub async fn wait_ready(&self) -> Result<()> {
        let Command { name, ready, process, recorder, .. } = &*self.0;
        let ready = ready.as_deref().unwrap_or_default();
        let printed =
            async || (process.output().is_ready() || process.exit().is_some()).then_some(()).context("");
        if eventually(READY_LIMIT, printed).await.is_err() {
            bail!(
                "`{name}` did not print \"{ready}\" in {READY_LIMIT:?}; its output is in logs/exec-{name}.log"
            );
        }
        if let Some(exit) = process.exit().filter(|_| !process.output().is_ready()) {
            recorder.caveat(format!("`{name}` never printed \"{ready}\": it {exit}"));
        }
        Ok(())
    }

    pub async fn stop(&self) {
        let command = &self.0;
        command.stopping.set(true);
        command.process.signal_group(Signal::SIGTERM);
        let _ = tokio::time::timeout(STOP_LIMIT, command.process.wait()).await;
        command.process.signal_group(Signal::SIGKILL);
        command.samples.borrow_mut().read();
    }
}
