//! What the faults that are aimed at a program's requests share.

use super::context::FaultContext;
use crate::{
    cluster::aims::{Aimed, Effect, Hit},
    scenario::Aim,
};

impl FaultContext {
    /// In place of `begin`. It is in force at once, and is confirmed only when a request meets it.
    pub(super) fn begin_aimed(&self, text: String, aim: Aim, effect: Effect) -> Aimed {
        let replicas = self.plan.topology.replicas(&aim.program).to_vec();
        let aimed = self.cluster.run.aims.add(aim, effect);
        self.begin(text, &replicas);
        self.acts();
        aimed
    }

    /// None once it is time to heal.
    pub(super) async fn next_hit(&self, aimed: &mut Aimed) -> Option<Hit> {
        tokio::select! {
            biased;
            () = self.called_off() => None,
            hit = aimed.hit() => Some(hit),
        }
    }

    /// The end of a sentence on why nothing met an aim, if its resource is written wrongly.
    pub(super) async fn misspelling(&self, aim: &Aim) -> String {
        let Some(name) = aim.resource.as_ref().and_then(|resource| resource.split('/').next()) else {
            return String::new();
        };
        match self.cluster.resource(name).await {
            Ok(found) if name.split('.').next() != Some(&found.plural) => {
                format!("; write `{}` for `{name}`", found.plural)
            }
            Ok(_) => String::new(),
            Err(_) => format!("; the apiserver has no resource `{name}`"),
        }
    }
}
