//! Watches the shared address: which replicas have it, and whether a client gets an answer on it.

use std::{cell::Cell, rc::Rc, time::Duration};

use tokio::{
    task::spawn_local,
    time::{sleep, timeout},
};

use crate::{cluster::RunContext, history::Event, lab::shared_address::knock, scenario::Node};

const INTERVAL: Duration = Duration::from_millis(20);
/// So many knocks with no answer between them are a silence. They are counted, so a pause of ours is none.
const UNANSWERED: u32 = 4;
const KNOCK_LIMIT: Duration = Duration::from_secs(5);

pub async fn watch(run: Rc<RunContext>) {
    let recorder = &run.recorder;
    let address = run.balancer_address();
    let last_answer = Rc::new(Cell::new(recorder.now()));
    let unanswered = Rc::new(Cell::new(0));
    let mut known = None;
    loop {
        let holders = run.vip_holders().await;
        let state = (holders, (unanswered.get() >= UNANSWERED).then(|| last_answer.get()));
        if known.as_ref() != Some(&state) {
            recorder.record(Event::Vip {
                t: recorder.now(),
                holders: state.0.clone(),
                silent_since: state.1,
            });
            known = Some(state);
        }
        unanswered.set(unanswered.get() + 1);
        let run = run.clone();
        let last_answer = last_answer.clone();
        let unanswered = unanswered.clone();
        spawn_local(async move {
            if let Ok(Ok(())) = timeout(KNOCK_LIMIT, knock(run.lab.host(Node::CLIENT), address)).await {
                last_answer.set(run.recorder.now());
                unanswered.set(0);
            }
        });
        sleep(INTERVAL).await;
    }
}
