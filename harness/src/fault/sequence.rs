//! `sequence`: faults one after another. The first that does not come about ends it.

use anyhow::{Result, anyhow, bail};
use futures_util::future::join_all;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{FaultHandle, Progress, context::FaultContext};
use crate::{
    history::Proof,
    scenario::{Fault, Sequence},
};

/// A step that is under way, and the means to heal it.
type Playing = (FaultHandle, watch::Sender<bool>);

pub async fn play(Sequence(steps): &Sequence, context: &FaultContext) -> Result<()> {
    context
        .begin(format!("a sequence of {} step{}", steps.len(), if steps.len() == 1 { "" } else { "s" }), &[]);
    let began = Instant::now();
    let mut held = Vec::new();
    let played = async {
        for (step, number) in steps.iter().zip(1..) {
            let ended = |error| anyhow!("it ended at step {number} of {}, {error}", steps.len());
            play_step(step, number, &mut held, context).await.map_err(ended)?;
        }
        Ok(Proof::new(true, format!("done in {:.1} s", began.elapsed().as_secs_f64())))
    };
    context.injected(played.await);
    if steps.iter().any(is_held) {
        context.healing().await;
        let healed = join_all(held.iter().map(heal)).await.into_iter().collect::<Result<Vec<()>>>();
        context.healed(healed.map(|_| Proof::new(true, "every step is healed")));
    }
    Ok(())
}

/// Whether it holds while the later steps are played.
fn is_held(step: &Fault) -> bool {
    step.kind.lasts() && step.length.is_none()
}

async fn play_step(
    step: &Fault,
    number: usize,
    held: &mut Vec<Playing>,
    context: &FaultContext,
) -> Result<()> {
    tokio::select! {
        biased;
        () = context.called_off() => bail!("since it was healed or the run ended"),
        () = sleep(step.at.0) => {}
    }
    let (signal, told) = watch::channel(false);
    let handle = context.launch_step(number, step, told);
    let playing = (handle.clone(), signal);
    let is_due = async {
        context.called_off().await;
        playing.1.send_replace(true);
        std::future::pending().await
    };
    let is_done = async {
        if handle.armed().await.is_armed {
            context.armed(None);
        }
        let Progress { text, injected, .. } = handle.in_place(&step.kind).await;
        context.acts();
        if let Some(proof) = injected.filter(|proof| !proof.confirmed) {
            let _ = heal(&playing).await;
            bail!("\"{text}\": {}", proof.note);
        }
        if is_held(step) { Ok(()) } else { over(&handle).await }
    };
    let done = tokio::select! {
        done = is_done => done,
        never = is_due => never,
    };
    held.extend(is_held(step).then_some(playing));
    done
}

async fn heal((handle, signal): &Playing) -> Result<()> {
    signal.send_replace(true);
    over(handle).await
}

async fn over(handle: &FaultHandle) -> Result<()> {
    let Progress { text, injected, healed, .. } = handle.over().await;
    match (injected, healed) {
        (Some(proof), _) if !proof.confirmed => bail!("\"{text}\": {}", proof.note),
        (_, Some(proof)) if !proof.confirmed => bail!("the healing of \"{text}\": {}", proof.note),
        _ => Ok(()),
    }
}
