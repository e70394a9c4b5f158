//! Starts the load balancer, and waits until a client's request gets through it.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::{Balancer, Base, START_LIMIT};
use crate::{
    cluster::{Call, Client, eventually, poll},
    scenario::{Http, Node, User},
};

/// Time for a backend to pass two checks at HAProxy's default pace.
const SERVE_LIMIT: Duration = Duration::from_secs(6);

impl Balancer {
    /// Starts it, on the boot file first where there is one, and waits for a worker.
    pub async fn start(&self) -> Result<()> {
        if let Some(attached) = &self.run.attached {
            return self.adopt(attached).await;
        }
        let (boot, real) = (self.boot(), self.recipe.borrow().clone());
        self.install(boot.as_ref().unwrap_or(&real)).await?;
        self.supervisor.start().await?;
        // A signal in its first moments would kill the master.
        eventually(START_LIMIT, async || self.stats().await).await?;
        if boot.is_some() {
            self.reload(|recipe| recipe, Signal::SIGHUP).await?;
        }
        Ok(())
    }

    /// Whether a request on a new connection gets through.
    pub async fn serves(&self, limit: Duration) -> Result<()> {
        let client = Client::new(self.run.api(Node::Lb, User::Admin, Http::Two));
        client.call(&Call::get("/livez/ping"), limit).await?.success().map(drop)
    }

    /// Waits until a client's request gets through. The error says what the load balancer thinks.
    pub async fn wait_serving(&self) -> Result<()> {
        let recipe = self.recipe.borrow().clone();
        let is_ours = matches!(recipe.base, Base::Preset(_)) && recipe.append.is_none();
        let can_skip = is_ours || self.run.attached.is_some();
        let serves = async || {
            // A server counts as up until its first check, so a user's wrong check would serve for a moment.
            let checked = can_skip
                || self.stats().await?.servers.iter().all(|server| server.checked || !self.is_api(server));
            self.serves(SERVE_LIMIT / 2).await?;
            anyhow::Ok(checked)
        };
        let settled =
            async || serves().await?.then_some(()).context("its first health checks have not ended");
        if poll(SERVE_LIMIT, Duration::from_millis(100), settled).await.is_ok() {
            return Ok(());
        }
        let Err(error) = serves().await else { return Ok(()) };
        let mut servers = Vec::new();
        let between_checks = async || {
            servers = self.stats().await?.servers;
            anyhow::ensure!(servers.iter().all(|server| server.up || !server.checking));
            Ok(())
        };
        let _ = eventually(Duration::from_secs(1), between_checks).await;
        let down = servers
            .iter()
            .filter(|server| !server.up)
            .map(|server| format!("; {}/{} is down ({})", server.backend, server.name, server.reason));
        let port = self.run.plan.scenario.cluster.api_port(Node::Lb);
        anyhow::bail!("a request to port {port} gave \"{error:#}\"{}", down.collect::<String>())
    }
}
