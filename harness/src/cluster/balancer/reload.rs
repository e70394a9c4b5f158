//! One reload of one load balancer: gives it new files, tells it so, and sees how that went.

use std::{
    cell::{Cell, RefCell},
    fs,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use tokio::{sync::Mutex, time::Instant};

use super::{
    Recipe, Reloaded,
    config::{Config, Files},
};
use crate::{
    cluster::{RunContext, Supervisor, eventually},
    history::Event,
    lab::Process,
    scenario::Node,
};

/// One tries for 2.5 s to bind a port that is taken, and a busy host is slower still.
const LIMIT: Duration = Duration::from_secs(10);
const REASON_LIMIT: Duration = Duration::from_millis(500);

/// How one load balancer is given its files, and how the outcome of a reload is seen.
pub(crate) trait Control {
    /// What is noted before the signal, to compare with.
    type Before;

    /// What the program calls one of its files.
    fn path(&self, name: &str) -> String;

    async fn before(&self) -> Result<Self::Before>;

    /// Puts the new files in place.
    async fn write(&self, recipe: &Recipe) -> Result<Config>;

    fn signal(&self, process: &Process, signal: Signal) {
        process.signal(signal);
    }

    /// An error while it is too early to say.
    async fn outcome(&self, before: &mut Self::Before, signalled: &Signalled) -> Result<Outcome>;

    /// Kept connections stay with the old configuration, so only a fresh one shows that the new one serves.
    async fn takes_connection(&self, worker: Option<u32>) -> Result<()>;

    /// Why it failed, from what it has printed.
    fn reasons(&self, lines: &[String]) -> Vec<String>;
}

pub(crate) enum Outcome {
    /// With the new worker, if it starts one.
    Worked(Option<u32>),
    Failed,
}

pub(crate) struct Signalled {
    pub at: Instant,
    process: Process,
    mark: usize,
}

pub struct Reloader {
    /// Held during a reload, and by whoever must not see one half done.
    pub turn: Mutex<()>,
    run: Rc<RunContext>,
    node: Node,
    /// What the configuration in force was made from.
    recipe: RefCell<Recipe>,
    /// Each different set of files that it has been given, and which of them was the last.
    given: RefCell<Vec<Files>>,
    last: Cell<usize>,
}

impl Signalled {
    /// What the program has printed since.
    pub fn lines(&self) -> Vec<String> {
        self.process.output().since(self.mark)
    }
}

impl Reloaded {
    pub fn record(&self, run: &RunContext) {
        let failure = match self {
            Self::Worked(..) => None,
            Self::Failed(reason) => Some(reason.clone()),
            Self::Later => return,
        };
        run.recorder.record(Event::Reload { t: run.recorder.now(), failure });
    }
}

impl Reloader {
    pub fn new(run: &Rc<RunContext>, node: Node, recipe: Recipe) -> Self {
        Self {
            turn: Mutex::default(),
            run: run.clone(),
            node,
            recipe: RefCell::new(recipe),
            given: RefCell::default(),
            last: Cell::default(),
        }
    }

    pub fn recipe(&self) -> Recipe {
        self.recipe.borrow().clone()
    }

    /// The name in the results of the last configuration that it was given.
    pub fn config_name(&self) -> String {
        let given = self.given.borrow();
        let first = given.get(self.last.get()).and_then(|files| files.first());
        first.map(|(name, _)| self.saved_as(name)).unwrap_or_default()
    }

    /// The same for one of that configuration's files.
    pub fn saved_as(&self, name: &str) -> String {
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        let node = if self.node == Node::LB { String::new() } else { format!("-{}", self.node) };
        match self.last.get() {
            0 => format!("config/{stem}{node}.{extension}"),
            last => format!("config/{stem}{node}-{}.{extension}", last + 1),
        }
    }

    /// Writes over its files, and keeps a copy of each different configuration with the results.
    pub(crate) async fn install(&self, control: &impl Control, recipe: &Recipe) -> Result<Files> {
        let Config { files, caveats } = control.write(recipe).await?;
        let mut given = self.given.borrow_mut();
        let known = given.iter().position(|known| *known == files);
        self.last.set(known.unwrap_or(given.len()));
        if known.is_none() {
            given.push(files.clone());
            for (name, text) in &files {
                let name = self.saved_as(name);
                fs::write(self.run.out.join(&name), text).with_context(|| format!("cannot write {name}"))?;
            }
            caveats.into_iter().for_each(|caveat| self.run.recorder.caveat(caveat));
        }
        Ok(files)
    }

    /// Reloads take turns, since a signal that comes during one may be ignored.
    pub(crate) async fn reload(
        &self,
        supervisor: &Supervisor,
        control: &impl Control,
        change: &dyn Fn(Recipe) -> Recipe,
        signal: Signal,
    ) -> Result<Reloaded> {
        let _turn = self.turn.lock().await;
        let recipe = change(self.recipe());
        let Some(process) = supervisor.process() else {
            self.install(control, &recipe).await?;
            self.recipe.replace(recipe);
            return Ok(Reloaded::Later);
        };
        let mut before = eventually(LIMIT, async || control.before().await).await?;
        let mark = process.output().mark();
        let files = self.install(control, &recipe).await?;
        let signalled = Signalled { at: Instant::now(), mark, process: process.clone() };
        control.signal(&process, signal);

        let outcome = tokio::select! {
            outcome = eventually(LIMIT, async || control.outcome(&mut before, &signalled).await) => outcome?,
            _ = process.wait() => bail!("the load balancer exited"),
        };
        if let Outcome::Worked(worker) = outcome {
            self.recipe.replace(recipe);
            let who = worker
                .map_or("the new configuration".to_owned(), |worker| format!("the new worker {worker}"));
            let serves = async || {
                // It may listen only on the shared address.
                if self.run.plan.topology.sharing().contains(&self.node)
                    && !self.run.vip_holders().await.contains(&self.node)
                {
                    return Ok(format!("{who} stands by"));
                }
                control
                    .takes_connection(worker)
                    .await
                    .with_context(|| format!("{who} takes no connection"))?;
                Ok(format!("{who} took a connection"))
            };
            return Ok(Reloaded::Worked(eventually(LIMIT / 2, serves).await?, worker));
        }
        let said =
            async || Some(control.reasons(&signalled.lines())).filter(|all| !all.is_empty()).context("");
        let reason =
            eventually(REASON_LIMIT, said).await.map_or("it gave no reason".to_owned(), |all| all.join("; "));
        let as_saved = |reason: String, (name, _): &(&str, String)| {
            reason.replace(&control.path(name), &self.saved_as(name))
        };
        Ok(Reloaded::Failed(files.iter().fold(reason, as_saved)))
    }
}
