//! `when`: waits for the request that sets a fault off.

use anyhow::{Result, bail};

use super::context::FaultContext;
use crate::{
    cluster::aims::{Effect, Hit},
    scenario::{Held, When},
};

/// The request, or its answer, waits until the hit is dropped.
pub async fn wait(when: &When, context: &FaultContext) -> Result<Hit> {
    let aim = when.aim();
    let effect = Effect::Catch { held: when.hold, after: when.number() - 1 };
    let mut aimed = context.cluster.run.aims.add(aim.clone(), effect);
    context.armed(Some(format!("once `{}` sends {aim}", when.program)));
    tokio::select! {
        biased;
        hit = aimed.hit() => {
            let before = if when.hold == Held::Answer { "on the answer to" } else { "just before" };
            context.set_off(format!("{before} `{}`", hit.asked.call));
            return Ok(hit);
        }
        () = context.called_off() => {}
        () = context.time_is_up() => {}
    }
    drop(aimed);
    let times = if when.number() > 1 { format!(" {} times", when.number()) } else { String::new() };
    let answered = if when.hold == Held::Answer { " with success" } else { "" };
    let hint = context.misspelling(&aim).await;
    bail!("its `when` never came: `{}` did not send {aim}{times}{answered}{hint}", when.program)
}
