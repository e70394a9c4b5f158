//! `chaos up`: runs the user's shell or command, and takes `chaos inject`, `heal` and `status` from inside it.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::{Failure, session::Session, status};
use crate::{
    fault::{FaultHandle, Injection},
    history::{Event, Proof},
    scenario::{Diagnostic, Fault, Folder, Node, Plan, Problem, Source, derive_seed},
};

const SOCKET: &str = "CHAOS_CONTROL";
/// A fault with `every` repeats at most this often.
const MAX_REPEATS: usize = 10_000;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// `dir` is where the fault's paths start.
    Inject {
        fault: String,
        dir: PathBuf,
    },
    Heal {
        id: Option<u32>,
    },
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    pub confirmed: bool,
}

/// Sends an order to the `chaos up` that this process runs under.
pub fn ask(order: &Order) -> Result<Answer> {
    let outside = || Failure {
        message: "this command works inside `chaos up`; start that first".to_owned(),
        bad_input: true,
    };
    let path = std::env::var_os(SOCKET).ok_or_else(outside)?;
    let mut socket = std::os::unix::net::UnixStream::connect(path).context("cannot reach `chaos up`")?;
    writeln!(socket, "{}", serde_json::to_string(order)?)?;
    let line = BufReader::new(socket).lines().next().context("`chaos up` gave no answer")??;
    Ok(serde_json::from_str::<Result<Answer, Failure>>(&line)??)
}

/// Returns the command's status. `terminal` waits until the command line has cleared its progress.
pub(super) async fn serve(
    session: &Session,
    command: &[String],
    terminal: impl Future<Output = ()>,
) -> Result<i32> {
    let run = &session.cluster.run;
    let path = run.lab.scratch().join("control.sock");
    let listener = UnixListener::bind(&path)?;
    let mut spec = run.admin_command(command, "up")?;
    // The command is the user's own, typed where they stand.
    (spec.program, spec.dir) = (command[0].clone().into(), None);
    spec.env.push((SOCKET.to_owned(), path.into()));
    run.recorder.record(Event::Trial { t: run.recorder.now(), phase: 0, trial: 1 });
    run.recorder.record(Event::Stage {
        t: run.recorder.now(),
        text: "the cluster is up".to_owned(),
        hands_over: true,
    });
    run.recorder.flush();
    terminal.await;
    let process = run.lab.spawn(Node::CLIENT, &spec).await?;

    let console = Console { session, healings: tokio::sync::watch::Sender::new(()), injections: 0.into() };
    let mut conversations: FuturesUnordered<LocalBoxFuture<'_, Result<()>>> = FuturesUnordered::new();
    loop {
        tokio::select! {
            exit = process.wait() => return Ok(exit.status),
            accepted = listener.accept() => conversations.push(Box::pin(console.converse(accepted?.0))),
            Some(_) = conversations.next() => {}
        }
    }
}

struct Console<'a> {
    session: &'a Session,
    /// Changes at each `chaos heal` of everything, which also ends repetitions.
    healings: tokio::sync::watch::Sender<()>,
    injections: std::cell::Cell<u32>,
}

impl Console<'_> {
    async fn converse(&self, mut socket: UnixStream) -> Result<()> {
        let mut line = String::new();
        tokio::io::BufReader::new(&mut socket).read_line(&mut line).await?;
        let mut reply = async |answer: Result<Answer>| {
            let line = serde_json::to_string(&answer.map_err(Failure::from))? + "\n";
            anyhow::Ok(socket.write_all(line.as_bytes()).await?)
        };
        match serde_json::from_str(&line)? {
            Order::Status => {
                reply(status::describe(self.session).await.map(|text| Answer { text, confirmed: true })).await
            }
            Order::Heal { id } => reply(self.heal(id).await).await,
            Order::Inject { fault, dir } => match self.read(fault, dir) {
                Ok((fault, plan)) => self.inject(&fault, Rc::new(plan), reply).await,
                Err(diagnostic) => reply(Err(diagnostic.into())).await,
            },
        }
    }

    /// The fault, and the plan with the files that it names.
    fn read(&self, text: String, dir: PathBuf) -> Result<(Fault, Plan), Diagnostic> {
        let run = &self.session.cluster.run;
        let source = Source { label: "the fault".to_owned(), text, folder: Folder::Disk(dir.clone()) };
        let mut plan = run.plan.clone();
        let fault = plan.read_fault(&source)?;
        self.session
            .capabilities
            .check_by_hand(&fault.kind, &plan.scenario.cluster)
            .map_err(|refusal| source.blame(refusal))?;
        plan.scenario.dir = Some(dir);
        Ok((fault, plan))
    }

    /// Answers once the first injection is confirmed, and then sees to `for` and `every`.
    async fn inject(
        &self,
        fault: &Fault,
        plan: Rc<Plan>,
        reply: impl AsyncFnOnce(Result<Answer>) -> Result<()>,
    ) -> Result<()> {
        let faults = &self.session.faults;
        let mut healings = self.healings.subscribe();
        let start = || {
            let seed = derive_seed(
                plan.seed(),
                &format!("by hand {}", self.injections.replace(self.injections.get() + 1)),
            );
            faults.inject(Injection {
                kind: fault.kind.clone(),
                plan: plan.clone(),
                at: None,
                when: fault.when.clone(),
                length: fault.length.filter(|_| fault.when.is_some()).map(|length| length.0),
                seed,
            })
        };
        let heal_on_time = async |handle: FaultHandle| {
            if let Some(length) = fault.length.filter(|_| fault.when.is_none()) {
                tokio::time::sleep(length.0).await;
                faults.heal(&handle);
            }
        };
        tokio::time::sleep(fault.at.0).await;
        let first = start();
        let answer = async {
            let is_aimed = !fault.aimed_at().is_empty();
            let progress = if is_aimed { first.armed().await } else { first.injected().await };
            let proof = progress.injected.unwrap_or_else(|| Proof::new(true, "it waits for a request"));
            reply(Ok(answer(&[(first.id, progress.text, Some(proof))]))).await
        };
        let repeat = async {
            let Some(every) = fault.every.map(|every| every.0.max(Duration::from_millis(10))) else { return };
            let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + every, every);
            let due = futures_util::stream::poll_fn(|context| ticks.poll_tick(context).map(Some));
            due.take(MAX_REPEATS)
                .take_until(healings.changed())
                .for_each_concurrent(None, |_| heal_on_time(start()))
                .await;
        };
        tokio::join!(answer, heal_on_time(first.clone()), repeat).0
    }

    async fn heal(&self, id: Option<u32>) -> Result<Answer> {
        let faults = &self.session.faults;
        let handles: Vec<FaultHandle> =
            faults.active().into_iter().filter(|handle| id.is_none_or(|id| id == handle.id)).collect();
        match id {
            Some(id) if handles.is_empty() => bail!(
                Problem::new("no active fault has this number")
                    .hint("`chaos status` lists them")
                    .in_file(&format!("fault {id}"), "")
            ),
            Some(_) => {}
            None => self.healings.send_replace(()),
        }
        handles.iter().for_each(|handle| faults.heal(handle));
        let mut healed = Vec::new();
        for handle in handles {
            let progress = handle.over().await;
            healed.push((
                handle.id,
                format!("healed {}", progress.text),
                progress.healed.or(progress.injected),
            ));
        }
        Ok(if healed.is_empty() {
            Answer { text: status::NO_FAULT.to_owned(), confirmed: true }
        } else {
            answer(&healed)
        })
    }
}

fn answer(faults: &[(u32, String, Option<Proof>)]) -> Answer {
    let line = |(id, text, proof): &(u32, String, Option<Proof>)| {
        let Proof { confirmed, note, .. } = proof.clone().unwrap_or_default();
        format!("fault {id}: {text}: {}{note}\n", if confirmed { "" } else { "NOT CONFIRMED: " })
    };
    Answer {
        text: faults.iter().map(line).collect(),
        confirmed: faults.iter().all(|(.., proof)| proof.as_ref().is_some_and(|proof| proof.confirmed)),
    }
}
