//! `hold_watch`: confirmed by the first event that is kept back.

use anyhow::{Result, anyhow};

use super::context::FaultContext;
use crate::{cluster::aims::Effect, history::Proof, scenario::HoldWatch};

pub async fn play(keys: &HoldWatch, context: &FaultContext) -> Result<()> {
    let HoldWatch { program, resource, expire } = keys;
    let resource = resource.as_deref().unwrap_or("everything");
    let text = format!(
        "{} the watches of {program} on {resource}",
        if *expire { "hold and expire" } else { "hold" }
    );
    let mut aimed = context.begin_aimed(text, keys.aim(), Effect::hold(*expire));

    let mut held = 0;
    while let Some(hit) = context.next_hit(&mut aimed).await {
        if held == 0 {
            context.injected(Ok(Proof::new(true, format!("an event of `{}` waits", hit.asked.call))));
        }
        held += 1;
    }
    held += aimed.lift().len();
    context.confirm_at_last(match held {
        0 => Err(anyhow!(
            "no such watch of `{program}` had an event meanwhile{}",
            context.misspelling(&keys.aim()).await
        )),
        _ => Ok(Proof::new(true, "an event waited")),
    });
    context.lift();
    let fate = if *expire { "lost" } else { "passed on" };
    context.healed(Ok(Proof::new(true, format!("events pass again; {held} {fate}")).with("events", held)));
    Ok(())
}
