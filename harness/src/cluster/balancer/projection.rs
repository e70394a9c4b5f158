//! Starts a configuration under two descriptor limits, to see how much memory it takes for each descriptor.
//!
//! Both limits are small, so a configuration that would take 64 GiB elsewhere takes a few MB here.

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;

use super::{Balancer, Conditions, Master, Recipe, START_LIMIT, adapt, config::write_for_anyone};
use crate::{
    cluster::eventually,
    history::{Cap, Event, Projection, TrialStart},
    lab::{ProcessSpec, procs, sandbox},
    scenario::{Node, Program},
};

/// What containers get on Fedora and wherever systemd's `infinity` reaches them.
const LARGEST_LIMIT: u64 = 1_073_741_816;
/// `DEFAULT_MAXFD`, from 3.1.
const OWN_CAP: u64 = 1 << 20;
const HIGH_LIMIT: u64 = 1 << 17;

impl Balancer {
    /// Records a projection for each configuration that it starts on. Must end before the real start.
    pub async fn project_memory(&self) {
        let recorder = &self.site.recorder;
        let real = self.recipe.borrow().clone();
        for recipe in self.boot().iter().chain([&real]) {
            match self.project(recipe).await {
                Ok(projection) => recorder.record(Event::Projection(projection)),
                Err(error) => recorder.caveat(format!(
                    "The memory that {} takes at start was not measured: {error:#}",
                    recipe.name()
                )),
            }
        }
    }

    async fn project(&self, recipe: &Recipe) -> Result<Projection> {
        let keys = &self.site.plan.scenario.cluster.load_balancer;
        let text = self.render(recipe)?;
        // `-n` cannot be made to fit a lower limit.
        let fixed = self.command.fixes_maxconn();
        let high = if fixed { self.limit } else { sandbox::descriptor_limit().min(HIGH_LIMIT) };
        let starts = [
            self.trial(&text, if fixed { high } else { (high / 16).max(512) }).await?,
            self.trial(&text, high).await?,
        ];
        let own_cap = Cap { descriptors: OWN_CAP, setting: None };
        let has_own_cap = !self.site.parts.programs[&Program::Haproxy].version.is_before(3, 1);
        Ok(Projection {
            t: self.site.recorder.now(),
            config: recipe.name(),
            starts,
            limit: keys.nofile.unwrap_or(LARGEST_LIMIT),
            cap: adapt(&text, self.conditions()).cap.or(has_own_cap.then_some(own_cap)),
        })
    }

    async fn trial(&self, text: &str, nofile: u64) -> Result<TrialStart> {
        let (file, master) = (self.run_dir.join("trial.cfg"), Master(self.run_dir.join("trial.sock")));
        write_for_anyone(
            &file,
            &adapt(text, Conditions { limit: nofile, nofile: None, ..self.conditions() }).text,
        )?;
        let spec = ProcessSpec {
            log: Some(self.site.log("haproxy-trial-starts")),
            nofile: Some(nofile),
            small_pages: true,
            ..self.command.rehearse(&file, &master.flag(), &self.member.spec)
        };
        let process = self.site.lab.spawn(Node::Lb, &spec).await?;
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
