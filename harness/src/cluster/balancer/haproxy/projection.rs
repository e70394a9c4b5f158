//! Starts a configuration under two descriptor limits, to see how much memory it takes for each descriptor.
//!
//! Both limits are small, so a configuration that would take 64 GiB elsewhere takes a few MB here. One that sets
//! no bound is then shown a limit just above the usual cap, to see whether this HAProxy has a cap of its own.

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;

use super::{Haproxy, Master, Recipe, START_LIMIT, adapt};
use crate::{
    cluster::{
        balancer::{
            config::{Conditions, fitted},
            instance::write_for_anyone,
        },
        eventually,
    },
    history::{Cap, Event, Projection, TrialStart},
    lab::{ProcessSpec, procs, sandbox},
    scenario::{FaultKind, Tool, Version},
};

/// What containers get on Fedora and wherever systemd's `infinity` reaches them.
const LARGEST_LIMIT: u64 = 1_073_741_816;
/// HAProxy's `DEFAULT_MAXFD`.
const USUAL_CAP: u64 = 1 << 20;
const SHOWN_LIMIT: u64 = USUAL_CAP / 4 * 5;
const HIGH_LIMIT: u64 = 1 << 17;

#[derive(Clone, Copy)]
enum Limit {
    Real(u64),
    Shown(u64),
}

fn has_usual_cap(version: &Version) -> bool {
    !version.is_before(3, 1) || matches!(version.numbers(), [3, 0, (4..)] | [2, 8, (11..)])
}

impl Haproxy {
    /// Records a projection for each configuration that it starts on or is reloaded to. Must end before the real start.
    pub(super) async fn project_memory(&self) {
        let recorder = &self.instance.run.recorder;
        let mut is_whole = true;
        for recipe in self.boot().iter().chain([&self.instance.reloader.recipe()]) {
            match self.project(recipe).await {
                Ok(projection) => recorder.record(Event::Projection(projection)),
                Err(error) => {
                    is_whole = false;
                    recorder.caveat(format!(
                        "The memory that {} takes at start was not measured: {error:#}",
                        recipe.name()
                    ));
                }
            }
        }
        // The judge counts projections, and must not take one of these for one that is missing above.
        for recipe in self.reloaded_recipes().iter().filter(|_| is_whole) {
            // One that cannot start takes no memory, and fails its reload.
            if let Ok(projection) = self.project(recipe).await {
                recorder.record(Event::Projection(projection));
            }
        }
    }

    /// Each other configuration that the scenario's reloads make, if all of them work.
    fn reloaded_recipes(&self) -> Vec<Recipe> {
        let plan = &self.instance.run.plan;
        let mut recipe = self.instance.reloader.recipe();
        let mut texts = vec![self.render(&recipe).ok()];
        let mut recipes = Vec::new();
        for (_, kind) in plan.scenario.all_faults() {
            let FaultKind::Reload(keys) = kind else { continue };
            recipe = recipe.changed(plan, keys);
            let text = self.render(&recipe).ok();
            if !texts.contains(&text) {
                texts.push(text);
                recipes.push(recipe.clone());
            }
        }
        recipes
    }

    fn render(&self, recipe: &Recipe) -> Result<String> {
        let (mut files, _) = fitted(recipe, &self.instance.run.plan.scenario, &self.instance.addresses)?;
        Ok(files.remove(0).text)
    }

    async fn project(&self, recipe: &Recipe) -> Result<Projection> {
        let keys = &self.instance.run.plan.scenario.cluster.load_balancer;
        let text = self.render(recipe)?;
        // `-n` cannot be made to fit a lower limit.
        let fixed = self.command.fixes_maxconn();
        let high = if fixed { self.instance.limit } else { sandbox::descriptor_limit().min(HIGH_LIMIT) };
        let starts = [
            self.trial(&text, Limit::Real(if fixed { high } else { (high / 16).max(512) })).await?,
            self.trial(&text, Limit::Real(high)).await?,
        ];
        let mut cap = adapt(&text, self.instance.conditions()).cap;
        if cap.is_none() && starts[1].maxsock > starts[0].maxsock {
            cap = self.own_cap(&text).await.map(|descriptors| Cap { descriptors, setting: None });
        }
        Ok(Projection {
            t: self.instance.run.recorder.now(),
            config: recipe.name(),
            starts,
            limit: keys.nofile.unwrap_or(LARGEST_LIMIT),
            cap,
        })
    }

    /// A container's system calls are out of reach, and so are any on an old kernel. There the version must tell.
    async fn own_cap(&self, text: &str) -> Option<u64> {
        if self.instance.run.binaries.images.is_empty()
            && let Ok(start) = self.trial(text, Limit::Shown(SHOWN_LIMIT)).await
        {
            return Some(start.maxsock).filter(|maxsock| *maxsock < SHOWN_LIMIT / 10 * 9);
        }
        has_usual_cap(&self.instance.run.binaries.programs[&Tool::Haproxy].version).then_some(USUAL_CAP)
    }

    async fn trial(&self, text: &str, limit: Limit) -> Result<TrialStart> {
        let (Limit::Real(nofile) | Limit::Shown(nofile)) = limit;
        let file = self.instance.run_dir.join("trial.cfg");
        let master = Master(self.instance.run_dir.join("trial.sock"));
        write_for_anyone(
            &file,
            &adapt(text, Conditions { limit: nofile, nofile: None, ..self.instance.conditions() }).text,
        )?;
        let spec = ProcessSpec {
            log: Some(self.instance.run.log("haproxy-trial-starts")),
            nofile: matches!(limit, Limit::Real(_)).then_some(nofile),
            shown_nofile: matches!(limit, Limit::Shown(_)).then_some(nofile),
            small_pages: true,
            ..self.command.rehearse(&file, &master.flag(), &self.supervisor.spec)
        };
        let process = self.instance.run.lab.spawn(self.instance.node, &spec).await?;
        let measure = async || {
            let pid = *master.processes().await?.workers.first().context("it has no worker")?;
            let maxsock = master.maxsock(pid).await?;
            // Its other threads allocate a little as they start.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            let worker = procs::children(process.pid()).into_iter().find(|child| child.inner_pid == pid);
            Ok(TrialStart { nofile, maxsock, memory: worker.context("its worker has gone")?.anonymous })
        };
        let measured = tokio::select! {
            measured = eventually(START_LIMIT, measure) => measured,
            exit = process.wait() => bail!("it {exit}"),
        };
        process.signal(Signal::SIGKILL);
        process.wait().await;
        measured
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cap_was_backported() {
        let has_it = |version: &&str| super::has_usual_cap(&version.parse().unwrap());
        assert!(["2.8.11", "3.0.4", "3.0.11", "3.1", "3.3.0"].iter().all(has_it));
        assert!(!["2.6.12", "2.8.10", "3.0.3"].iter().any(has_it));
    }
}
