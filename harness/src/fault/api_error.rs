//! `api_error`: confirmed by the first request that fails.

use anyhow::{Result, anyhow};

use super::context::FaultContext;
use crate::{
    cluster::aims::Effect,
    history::{FAILED_REQUEST, Proof},
    scenario::ApiError,
};

pub async fn play(keys: &ApiError, context: &FaultContext) -> Result<()> {
    let ApiError { program, status, applied, share, count, .. } = keys;
    let aim = keys.aim();
    let count = count.map_or(u32::MAX, u32::from);
    let effect = Effect::Fail {
        status: *status,
        is_applied: *applied,
        share: share.map_or(1.0, |share| share.fraction()),
        left: count,
        random: fastrand::Rng::with_seed(context.seed),
    };
    let part = share.map(|share| format!("{share} of ")).unwrap_or_default();
    let though = if *applied { ", though it takes effect" } else { "" };
    let text = format!("{status} for {part}{aim} of {program}{though}");
    let mut aimed = context.begin_aimed(text, aim, effect);

    let mut failed = 0;
    while failed < count {
        let Some(hit) = context.next_hit(&mut aimed).await else { break };
        if failed == 0 {
            let call = &hit.asked.call;
            context.injected(Ok(Proof::new(true, format!("`{call}` got it")).with(FAILED_REQUEST, call)));
        }
        failed += 1;
    }
    let failed = failed + aimed.lift().len() as u32;
    context.confirm_at_last(match failed {
        0 => Err(anyhow!(
            "`{program}` sent no such request meanwhile{}",
            context.misspelling(&keys.aim()).await
        )),
        _ => Ok(Proof::new(true, "a request got it")),
    });
    context.lift();
    context.healed(Ok(
        Proof::new(true, format!("requests pass again; {failed} got {status}")).with("failed", failed)
    ));
    Ok(())
}
