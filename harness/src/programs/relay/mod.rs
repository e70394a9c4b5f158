//! Records a replica's API requests, with no change to the program or to what it meets.
//!
//! The relay listens on the replica's own node, at the `kubernetes` Service's address, and so feels every fault that
//! the program would. It ends TLS and nothing above it: the bytes pass unchanged, and are only read on their way.
//! Only where a fault may aim at single requests does a `Mediator` end HTTP too.

mod api_call;
mod connection;
mod exchanges;
mod held_watch;
mod http1;
mod http2;
mod ledger;
mod mediator;
mod upstream;

use std::{cell::RefCell, collections::HashSet, io, net::SocketAddr, rc::Rc, sync::Arc, thread};

use anyhow::{Context, Result};
use tokio::{sync::oneshot, task::spawn_local};

use self::connection::Relay;
pub use self::{connection::Certificates, ledger::Ledger};
use crate::lab::{self, Host, gate::Gate, service_address};

/// Relays from one address on a node to another, on a thread of its own, for as long as the run lasts.
pub async fn start(
    host: &Host,
    from: SocketAddr,
    to: SocketAddr,
    certificates: Certificates,
    ledger: Arc<Ledger>,
) -> Result<()> {
    service_address::claim(host, from.ip()).await?;
    let (report, opened) = oneshot::channel::<io::Result<()>>();
    let serve = move || {
        // Whatever it waits for a core would be added to the program's latency.
        lab::wake_promptly();
        lab::runtime()?.block_on(async {
            let gate = match Gate::open(from) {
                Ok(gate) => gate,
                Err(error) => return drop(report.send(Err(error))),
            };
            let _ = report.send(Ok(()));
            let relay = Rc::new(Relay::new(gate, to, certificates, ledger));
            tokio::join!(accept(&relay), relay.keep_copying_timeouts());
        });
        io::Result::Ok(())
    };
    // A new thread is in the network namespace of the one that starts it.
    host.namespace.enter(|| thread::Builder::new().name("relay".to_owned()).spawn(serve)).await?;
    opened.await?.context("cannot listen for the program's requests")
}

async fn accept(relay: &Rc<Relay>) {
    let waiting = Rc::new(RefCell::new(HashSet::new()));
    loop {
        let Ok(syn) = relay.gate.next().await else { continue };
        if waiting.borrow_mut().insert(syn.from) {
            let relay = relay.clone();
            let waiting = waiting.clone();
            spawn_local(
                async move { relay.carry(&syn, || _ = waiting.borrow_mut().remove(&syn.from)).await },
            );
        }
    }
}
