//! The `requests` client.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Result;
use http::StatusCode;

use super::{
    open_loop::{OpenLoop, Shot},
    schedule::Schedule,
    store::Store,
};
use crate::{
    cluster::{Call, Client, Cluster, Endpoint, RunContext, tracing::Tracer},
    history::Request,
    scenario::{Connections, Node, Requests, Verb, derive_seed},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);

pub struct Requester {
    pub store: Rc<Store>,
    run: Rc<RunContext>,
    /// An apiserver does not heed a service account that asks to be traced.
    tracer: Option<Rc<Tracer>>,
    schedule: RefCell<Schedule>,
    keys: Requests,
    endpoint: Endpoint,
    /// They take turns. With none, each request has a connection of its own.
    clients: Vec<Rc<Client>>,
    /// Objects whose create has not been acknowledged, so that a delete may rightly find nothing.
    unsure: RefCell<HashSet<u64>>,
}

impl Requester {
    /// A connection that fails now is no error: the requests that need it will show what a client feels.
    pub async fn connect(cluster: &Cluster, keys: &Requests, store: Rc<Store>) -> Result<Self> {
        let endpoint = Endpoint {
            pings: keys.pings,
            ..cluster.api_for_load(&store.load, keys.via, keys.user, keys.http).await?
        };
        let dial = async || {
            let client = Rc::new(Client::new(endpoint.clone()));
            (tokio::time::timeout(CONNECT_LIMIT, client.connect()).await.ok().and_then(Result::ok), client)
        };
        let mut clients = Vec::new();
        match (keys.connections, keys.clients) {
            (Connections::New, _) => {}
            (Connections::Kept, Some(count)) => {
                let mut connected = true;
                for _ in 0..count.get() {
                    let (backend, client) =
                        if connected { dial().await } else { (None, Rc::new(Client::new(endpoint.clone()))) };
                    connected = backend.is_some();
                    clients.push(client);
                }
            }
            (Connections::Kept, None) => {
                // One for each backend that the load balancer will give, whatever its algorithm.
                let wanted = if keys.via == Node::LB { cluster.serving().count() } else { 1 };
                let mut by_backend = BTreeMap::new();
                for _ in 0..8 * wanted {
                    let (backend, client) = dial().await;
                    if backend.is_some() || by_backend.is_empty() {
                        by_backend.entry(backend).or_insert(client);
                    }
                    if backend.is_none() || by_backend.len() == wanted {
                        break;
                    }
                }
                clients.extend(by_backend.into_values());
            }
        }
        let seed = derive_seed(cluster.run.plan.seed(), &format!("load {}", store.load));
        Ok(Self {
            store,
            run: cluster.run.clone(),
            tracer: endpoint.authorization.is_none().then(|| cluster.tracer.clone()),
            schedule: Schedule::new(keys, seed).into(),
            keys: keys.clone(),
            endpoint,
            clients,
            unsure: RefCell::default(),
        })
    }

    pub fn run(self: Rc<Self>, open_loop: Rc<OpenLoop>) -> io::Result<impl Future<Output = ()> + 'static> {
        let mut turns = self.clients.clone().into_iter().cycle();
        OpenLoop::pace(self.keys.rate, move |due| {
            let client = turns.next().unwrap_or_else(|| Rc::new(Client::new(self.endpoint.clone())));
            let drawn = self.schedule.borrow_mut().draw();
            self.send(&open_loop, due, client, drawn);
        })
    }

    fn send(
        self: &Rc<Self>,
        open_loop: &Rc<OpenLoop>,
        due: Instant,
        client: Rc<Client>,
        (verb, number): (Verb, u64),
    ) {
        let name = self.store.name(number);
        let traced = self.tracer.as_ref().and_then(|tracer| tracer.draw(self.keys.rate));
        let call = Call {
            trace: traced.map(|traced| traced.id),
            ..self.store.call(verb, &name, self.run.recorder.now())
        };
        let object = (verb != Verb::List).then_some(name);
        let record = Request {
            load: self.store.load.clone(),
            verb: verb.name().to_owned(),
            object,
            traced,
            ..Request::default()
        };
        if verb == Verb::Create {
            self.unsure.borrow_mut().insert(number);
        }
        let may_be_absent = verb == Verb::Delete && self.unsure.borrow_mut().remove(&number);
        let this = self.clone();
        open_loop.fire(
            due,
            Shot { client, call, timeout: self.keys.timeout, retries: self.keys.retries, record },
            move |reply, record| {
                let succeeded = reply.status.is_success();
                if succeeded && verb != Verb::Delete {
                    record.version = reply.version();
                    this.unsure.borrow_mut().remove(&number);
                }
                succeeded || (may_be_absent && reply.status == StatusCode::NOT_FOUND)
            },
        );
    }
}
