//! Reloads HAProxy as kind and CAPD do, by overwriting its file and signalling the master.

use std::{cell::RefCell, fs, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use tokio::{sync::Mutex, time::Instant};

use super::{Adapted, master};
use crate::{
    cluster::{
        RunContext, Supervisor,
        balancer::{Recipe, Reloaded},
        eventually,
    },
    history::Event,
    lab::Process,
};

/// HAProxy tries for 2 s to bind a port that is taken, and a busy host is slower still.
const LIMIT: Duration = Duration::from_secs(10);
const REASON_LIMIT: Duration = Duration::from_millis(500);

/// How one HAProxy is given a file, and how the outcome of a reload is seen.
pub(crate) trait Control {
    /// What is noted before the signal, to compare with.
    type Before;

    /// What HAProxy calls its file.
    fn file_name(&self) -> String;

    /// Overwrites that file.
    async fn write(&self, recipe: &Recipe) -> Result<Adapted>;

    async fn before(&self) -> Result<Self::Before>;

    /// The new worker, or none if the reload failed. An error while it is too early to say.
    async fn outcome(&self, before: &mut Self::Before, signalled: &Signalled) -> Result<Option<u32>>;

    /// Kept connections stay with the old worker, so only a fresh one shows that the new worker serves.
    async fn takes_connection(&self, worker: u32) -> Result<bool>;
}

pub(crate) struct Signalled {
    pub at: Instant,
    master: Process,
    mark: usize,
}

pub(crate) struct Reloader {
    pub turn: Mutex<()>,
    run: Rc<RunContext>,
    /// What the running worker was made from.
    recipe: RefCell<Recipe>,
    /// Each text that it has been given, and the name in the results of the last.
    texts: RefCell<Vec<String>>,
    saved_as: RefCell<String>,
}

impl Signalled {
    /// What the master has printed since.
    pub fn lines(&self) -> Vec<String> {
        self.master.output().since(self.mark)
    }
}

impl Reloader {
    pub fn new(run: &Rc<RunContext>, recipe: Recipe) -> Self {
        Self {
            turn: Mutex::default(),
            run: run.clone(),
            recipe: RefCell::new(recipe),
            texts: RefCell::default(),
            saved_as: RefCell::default(),
        }
    }

    pub fn recipe(&self) -> Recipe {
        self.recipe.borrow().clone()
    }

    pub fn config_name(&self) -> String {
        self.saved_as.borrow().clone()
    }

    /// Overwrites its file, and keeps a copy of each different text with the results.
    pub async fn install(&self, control: &impl Control, recipe: &Recipe) -> Result<String> {
        let Adapted { text, caveats, .. } = control.write(recipe).await?;
        let mut texts = self.texts.borrow_mut();
        let index = texts.iter().position(|known| *known == text).unwrap_or(texts.len());
        let name = match index {
            0 => "config/haproxy.cfg".to_owned(),
            _ => format!("config/haproxy-{}.cfg", index + 1),
        };
        if index == texts.len() {
            texts.push(text.clone());
            fs::write(self.run.out.join(&name), &text).with_context(|| format!("cannot write {name}"))?;
            caveats.into_iter().for_each(|caveat| self.run.recorder.caveat(caveat));
        }
        self.saved_as.replace(name);
        Ok(text)
    }

    /// Reloads take turns, since the master ignores a signal that comes during one.
    pub async fn reload(
        &self,
        supervisor: &Supervisor,
        control: &impl Control,
        change: &dyn Fn(Recipe) -> Recipe,
        signal: Signal,
    ) -> Result<Reloaded> {
        let _turn = self.turn.lock().await;
        let master = supervisor.process().context("the load balancer is not running")?;
        let mut before = eventually(LIMIT, async || control.before().await).await?;
        let recipe = change(self.recipe());
        self.install(control, &recipe).await?;
        let signalled =
            Signalled { at: Instant::now(), mark: master.output().mark(), master: master.clone() };
        master.signal(signal);

        let worker = tokio::select! {
            worker = eventually(LIMIT, async || control.outcome(&mut before, &signalled).await) => worker?,
            _ = master.wait() => bail!("the load balancer exited"),
        };
        let recorder = &self.run.recorder;
        if let Some(worker) = worker {
            self.recipe.replace(recipe);
            let serves = async || {
                ensure!(
                    control.takes_connection(worker).await?,
                    "the new worker {worker} takes no connection"
                );
                Ok(())
            };
            eventually(LIMIT / 2, serves).await?;
            recorder.record(Event::Reload { t: recorder.now(), failure: None });
            return Ok(Reloaded::Worker(worker));
        }
        let reason = eventually(REASON_LIMIT, async || master::reason(&signalled.lines()).context("")).await;
        let reason = reason.unwrap_or_else(|_| "HAProxy gave no reason".to_owned());
        let reason = reason.replace(&control.file_name(), &self.config_name());
        recorder.record(Event::Reload { t: recorder.now(), failure: Some(reason.clone()) });
        Ok(Reloaded::Failed(reason))
    }
}
