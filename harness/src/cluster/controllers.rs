//! kube-controller-manager and kube-scheduler, as kubeadm runs them: one of each on every control plane, which talks
//! to that node's apiserver, and is started again when it exits.

use std::{ffi::OsString, net::SocketAddr, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use http::Method;
use serde_json::Value;
use tokio::task::spawn_local;

use super::{Call, Client, Cluster, Component, Life, RunContext, Supervisor, flags::command_line, poll};
use crate::{
    history::{Event, quote},
    lab::ProcessSpec,
    scenario::{Http, Node, Program, Tool},
};

/// In this time a leader renews its lease.
const RENEWAL: Duration = Duration::from_secs(3);
const START_LIMIT: Duration = Duration::from_secs(90);

pub struct Controller {
    supervisor: Supervisor,
    health: Client,
    /// Its node's apiserver.
    api: Client,
}

impl Controller {
    pub fn new(run: &Rc<RunContext>, tool: Tool, node: Node) -> Result<Self> {
        let cluster = &run.plan.scenario.cluster;
        let server = SocketAddr::new(run.lab.host(node).address, cluster.api_port(node));
        let user = run.pki.kubeconfig_user(&format!("system:{tool}"));
        let kubeconfig = run.write_kubeconfig(&format!("{tool}-{node}"), server, "kube-system", user)?;
        let mut flags = vec![
            ("kubeconfig", kubeconfig.display().to_string()),
            ("bind-address", run.loopback.to_string()),
            ("leader-elect", "true".to_owned()),
        ];
        if tool == Tool::ControllerManager {
            flags.extend([
                ("controllers", "*,bootstrapsigner,tokencleaner".to_owned()),
                ("use-service-account-credentials", "true".to_owned()),
                ("service-account-private-key-file", run.pki.file("sa.key")),
                ("root-ca-file", run.pki.file("ca.crt")),
                ("cluster-signing-cert-file", run.pki.file("ca.crt")),
                ("cluster-signing-key-file", run.pki.file("ca.key")),
                // It makes this folder, by default under /usr.
                ("flex-volume-plugin-dir", run.lab.scratch().join("volume-plugins").display().to_string()),
            ]);
        }
        if cluster.liveness.0.is_some() {
            // So that the probes can trust it.
            let file = |ending: &str| run.pki.file(&format!("{node}.{ending}"));
            flags.extend([("tls-cert-file", file("crt")), ("tls-private-key-file", file("key"))]);
        }
        let port = if tool == Tool::ControllerManager { 10257 } else { 10259 };
        let health = Client::new(run.local_endpoint(node, port, Http::One));
        let api = Client::new(run.local_endpoint(node, cluster.api_port(node), Http::Two));
        let spec =
            ProcessSpec { args: command_line(flags, tool.keys(cluster).args), ..ProcessSpec::default() };
        Ok(Self {
            supervisor: Supervisor::new(run, tool.program(), node, spec).without_recording(),
            health,
            api,
        })
    }

    async fn keep_running(self: Rc<Self>, run: Rc<RunContext>) {
        let Supervisor { program, node, .. } = self.supervisor;
        let record_stop = async |life: &Life| {
            let exit = life.process.wait().await;
            let t = run.recorder.now();
            run.recorder.record(if life.was_asked() {
                Event::Stopped { t, program, node, asked: true, exit }
            } else {
                let program = program.to_string();
                Event::PodStopped { t, stopped: t, program, node, killed_for: None, log_tail: exit.log_tail }
            });
        };
        if let Err(error) = self.supervisor.keep_running(true, record_stop).await {
            run.recorder.doubt(None, format!("{} could not be started again: {error:#}", self.supervisor));
        }
    }
}

#[async_trait(?Send)]
impl Component for Controller {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.supervisor.is_awake()
    }

    async fn check_live(&self, limit: Duration) -> Result<()> {
        self.health.call(&Call::get("/healthz"), limit).await?.success().map(drop)
    }

    async fn check_ready(&self, _: Duration) -> Result<()> {
        let path =
            format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", self.supervisor.program);
        let read =
            async || anyhow::Ok(self.api.call(&Call::get(&path), RENEWAL).await?.json()?["spec"].take());
        let before = read().await;
        tokio::time::sleep(RENEWAL).await;
        let is_own =
            |arg: &OsString| arg != "--leader-elect=true" && arg.to_string_lossy().contains("leader-elect");
        if self.supervisor.current_spec().args.iter().any(is_own) {
            return self.answers().await;
        }
        // Many flags are read only by the one that leads, so some leader must be seen to last.
        let [before, after] = [before?, read().await?];
        let second =
            |lease: &Value| lease["renewTime"].as_str().and_then(|time| time.get(..19)).map(str::to_owned);
        ensure!(
            before["holderIdentity"] == after["holderIdentity"] && second(&before) != second(&after),
            "nobody keeps its lease"
        );
        Ok(())
    }
}

impl Cluster {
    /// The garbage collector looks for new kinds only every 30 s, and at its start.
    pub async fn restart_controller_managers(&self) -> Result<()> {
        let all = self.components().map(Component::supervisor);
        let managers: Vec<_> =
            all.filter(|one| one.program == Program::CONTROLLER_MANAGER && one.belongs()).collect();
        for supervisor in &managers {
            supervisor.halt().await;
        }
        let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";
        let had_lease = !managers.is_empty()
            && self.call(&Call::new(Method::DELETE, lease, "")).await?.status.is_success();
        for supervisor in &managers {
            supervisor.resume().await?;
        }
        if had_lease {
            poll(START_LIMIT, Duration::from_millis(100), async || {
                self.call(&Call::get(lease)).await?.success()
            })
            .await?;
        }
        Ok(())
    }

    /// Returns when a leader of each kind is at work.
    pub async fn start_controllers(&self) -> Result<()> {
        let controllers: Vec<Rc<Controller>> = self.components_of().collect();
        self.run.recorder.stage("starting kube-controller-manager and kube-scheduler");
        let mut processes = Vec::new();
        for controller in controllers.iter().filter(|controller| controller.supervisor.belongs()) {
            processes.push((&controller.supervisor, controller.supervisor.start().await?));
        }
        let signs = [
            (Program::CONTROLLER_MANAGER, "/api/v1/namespaces/default/serviceaccounts/default"),
            (Program::SCHEDULER, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"),
        ];
        for (program, sign) in signs {
            let (_, first) = processes.iter().find(|(one, _)| one.program == program).context("none runs")?;
            let works = async || {
                if processes.iter().all(|(_, process)| process.exit().is_none()) {
                    self.call(&Call::get(sign)).await?.success()?;
                }
                Ok(())
            };
            // With a user's own flags, such as no leader election, the sign may never come.
            let has_own_flags = program
                .tool()
                .is_some_and(|tool| !tool.keys(&self.run.plan.scenario.cluster).args.is_empty());
            let limit = if has_own_flags { START_LIMIT / 6 } else { START_LIMIT };
            let worked = poll(limit, Duration::from_millis(100), works).await.is_ok();
            ensure!(
                worked || has_own_flags,
                "{program} did nothing in {limit:?}{}",
                quote(&first.output().log_tail())
            );
        }
        for (supervisor, process) in processes {
            process.exit().map_or(Ok(()), |exit| Err(anyhow::anyhow!("{supervisor} {exit}")))?;
        }
        controllers
            .into_iter()
            .for_each(|controller| _ = spawn_local(controller.keep_running(self.run.clone())));
        Ok(())
    }
}
