//! One more apiserver, which can be made to fall behind. It is behind no load balancer, so nobody else meets it.
//!
//! It reaches etcd through a pipe of ours. While that is shut it serves from its cache whatever a cache may serve, as
//! any apiserver does that is cut off from its member.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OnceCell, watch},
    task::spawn_local,
};

use super::{Call, Client, Cluster, LIMIT, flags, poll};
use crate::{
    lab::ProcessSpec,
    scenario::{ETCD_CLIENT_PORT, Http, Node},
};

/// On the first control plane.
const PORT: u16 = 26443;
const PIPE_PORT: u16 = 26379;
const BOOT_LIMIT: Duration = Duration::from_secs(60);

pub struct Laggard {
    pub address: SocketAddr,
    pub admin: Client,
    /// How many faults hold it back.
    holds: watch::Sender<u32>,
}

/// It is held back until this is dropped.
pub struct Behind<'a>(&'a Laggard);

impl Laggard {
    pub fn hold_back(&self) -> Behind<'_> {
        self.holds.send_modify(|holds| *holds += 1);
        Behind(self)
    }

    pub fn is_behind(&self) -> bool {
        *self.holds.borrow() > 0
    }
}

impl Drop for Behind<'_> {
    fn drop(&mut self) {
        self.0.holds.send_modify(|holds| *holds -= 1);
    }
}

#[derive(Default)]
pub(super) struct Slot(OnceCell<Laggard>);

impl Cluster {
    /// It is started when it is first asked for.
    pub async fn laggard(&self) -> Result<&Laggard> {
        let started = self.laggard.0.get_or_try_init(|| self.start_laggard()).await;
        started.context("cannot start the apiserver that is to fall behind")
    }

    async fn start_laggard(&self) -> Result<Laggard> {
        let run = &self.run;
        let node = Node::control_plane(1);
        let host = run.lab.host(node);
        run.recorder.stage("starting an apiserver that can fall behind");
        let holds = watch::Sender::new(0);
        let pipe = SocketAddr::new(run.loopback, PIPE_PORT);
        let listener = host.namespace.listen(pipe).await?;
        let etcd =
            SocketAddr::new(run.lab.host(run.plan.topology.etcd_for(node)[0]).address, ETCD_CLIENT_PORT);
        let namespace = host.namespace.clone();
        let held = holds.subscribe();
        spawn_local(async move {
            while let Ok((near, _)) = listener.accept().await {
                if let Ok(far) = namespace.connect(etcd).await {
                    spawn_local(join(near, far, held.clone()));
                }
            }
        });

        let model = &self.apiservers[&node].supervisor.spec;
        let args: Vec<String> = model.args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        let own = flags::written(vec![
            ("secure-port", PORT.to_string()),
            ("etcd-servers", format!("https://{pipe}")),
            ("endpoint-reconciler-type", "none".to_owned()),
            ("etcd-compaction-interval", "0".to_owned()),
        ]);
        let spec = ProcessSpec {
            args: flags::replaced(&args, &own).into_iter().map(Into::into).collect(),
            log: Some(run.log("kube-apiserver-behind")),
            ..model.clone()
        };
        let process = run.lab.spawn(node, &spec).await?;
        let admin = Client::new(run.local_endpoint(node, PORT, Http::Two));
        let is_ready = async || admin.call(&Call::get("/readyz"), LIMIT).await?.success();
        tokio::select! {
            ready = poll(BOOT_LIMIT, Duration::from_millis(100), is_ready) => ready?,
            exit = process.wait() => bail!("it {exit}"),
        };
        Ok(Laggard { address: SocketAddr::new(host.address, PORT), admin, holds })
    }
}

async fn join(mut near: TcpStream, mut far: TcpStream, holds: watch::Receiver<u32>) -> Result<()> {
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let (from_near, to_near) = near.split();
    let (from_far, to_far) = far.split();
    tokio::select! {
        ended = pass(from_near, to_far, holds.clone()) => ended,
        ended = pass(from_far, to_near, holds) => ended,
    }
}

async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut holds: watch::Receiver<u32>,
) -> Result<()> {
    let mut buffer = vec![0; 16 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        holds.wait_for(|holds| *holds == 0).await?;
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
