//! An attached cluster's Envoy, as kind runs it. Its admin interface shows its backends, and how a reload went.

use std::{cell::RefCell, rc::Rc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::sys::signal::Signal;

use super::ForeignBalancer;
use crate::{
    cluster::{
        Component, Supervisor,
        balancer::{
            Base, HasBackends, Recipe, Reloaded, Reloads, Stats,
            config::{Config, render, weigh},
            connect,
            envoy::{
                self, Role,
                admin::{Admin, Updates, complaints},
            },
            reload::{Control, Outcome, Reloader, Signalled},
        },
    },
    history::BalancerRole,
    lab::{
        Process,
        attached::{
            Attached,
            envoy::{FOLDER, Files},
        },
        procs,
    },
    scenario::{Node, Preset, Template},
};

pub struct AdoptedEnvoy {
    balancer: ForeignBalancer,
    lab: Rc<Attached>,
    reloader: Reloader,
    admin: Admin,
    /// The names of the files that it was last given.
    given: RefCell<Vec<&'static str>>,
}

impl AdoptedEnvoy {
    pub fn new(balancer: ForeignBalancer, lab: Rc<Attached>, own: &Files) -> Result<Self> {
        let run = &balancer.run;
        let mut recipe = Recipe::initial(&run.plan);
        // `stock` stands for what kind gives a cluster, and this one has the real thing.
        if matches!(recipe.base, Base::Preset(Preset::Stock)) {
            let file =
                |role: Role| Template::whole(format!("the cluster's own {}", role.file()), &own[role.file()]);
            recipe.base = Base::Given([Role::Listeners, Role::Clusters].map(file).into());
        }
        let address = envoy::admin_address(&own[Role::Bootstrap.file()]);
        let admin = Admin::new(run, Node::LB, address.context("the cluster's Envoy has no admin interface")?);
        Ok(Self {
            reloader: Reloader::new(run, Node::LB, recipe),
            admin,
            balancer,
            lab,
            given: RefCell::default(),
        })
    }

    /// A file runs here as it is written. The cluster's own cannot be given other servers, so the preset stands in.
    fn config(&self, recipe: &Recipe) -> Result<Config> {
        let run = &self.balancer.run;
        let mut recipe = recipe.clone();
        if matches!(recipe.base, Base::Given(_)) && recipe.changes_servers(&run.plan) {
            recipe.base = Base::Preset(Preset::default());
        }
        let mut files = render(&recipe, &run.plan.scenario, &run.addresses())?;
        weigh(&mut files, &recipe, &run.plan.scenario, &run.addresses())?;
        files.sort_by_key(Role::of);
        Ok(Config {
            files: files.into_iter().map(|file| (Role::of(&file).file(), file.text)).collect(),
            caveats: Vec::new(),
        })
    }
}

#[async_trait(?Send)]
impl Component for AdoptedEnvoy {
    fn supervisor(&self) -> &Supervisor {
        &self.balancer.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.admin.is_ready().await
    }

    async fn start(&self) -> Result<()> {
        self.balancer.start().await?;
        let own = self.lab.discovered.envoy_files.clone().unwrap_or_default();
        if self.config(&self.reloader.recipe())?.files.iter().any(|(name, text)| own.get(*name) != Some(text))
        {
            self.reload(&|recipe| recipe, Signal::SIGHUP).await?.record(&self.balancer.run);
        }
        Ok(())
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        Some(self)
    }

    fn backends(&self) -> Option<&dyn HasBackends> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Reloads for AdoptedEnvoy {
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        self.reloader.reload(self.supervisor(), self, change, signal).await
    }

    fn reloader(&self) -> &Reloader {
        &self.reloader
    }

    fn processes(&self) -> Vec<(procs::Status, BalancerRole)> {
        envoy::processes(self.supervisor())
    }
}

#[async_trait(?Send)]
impl HasBackends for AdoptedEnvoy {
    async fn stats(&self) -> Result<Stats> {
        self.admin.stats().await
    }
}

impl Control for AdoptedEnvoy {
    type Before = Updates;

    fn path(&self, name: &str) -> String {
        format!("{FOLDER}/{name}")
    }

    async fn before(&self) -> Result<Updates> {
        self.admin.updates().await
    }

    async fn write(&self, recipe: &Recipe) -> Result<Config> {
        let config = self.config(recipe)?;
        for (name, text) in &config.files {
            self.lab.replace(name, text).await?;
        }
        self.given.replace(config.files.iter().map(|(name, _)| *name).collect());
        Ok(config)
    }

    /// The renaming has told it.
    fn signal(&self, _: &Process, _: Signal) {}

    async fn outcome(&self, before: &mut Updates, _: &Signalled) -> Result<Outcome> {
        self.admin.updates().await?.outcome(before, &self.given.borrow())
    }

    async fn takes_connection(&self, _: Option<u32>) -> Result<()> {
        connect(&self.balancer.run, Node::LB).await.map(drop)
    }

    fn reasons(&self, lines: &[String]) -> Vec<String> {
        complaints(lines)
    }
}
