//! The configurations that HAProxy starts on, and its own check of them.

use anyhow::Result;

use super::{FILE, Haproxy, master};
use crate::{
    cluster::balancer::{Base, Recipe, reload::Control},
    scenario::{Template, Tool},
};

impl Haproxy {
    /// What it starts on, before it is given the real configuration: `boot`, or else its image's own file.
    pub(super) fn boot(&self) -> Option<Recipe> {
        let run = &self.instance.run;
        Recipe::boot(&run.plan).or_else(|| {
            let shipped = run.binaries.shipped.as_ref()?;
            let image = run.binaries.images.get(&Tool::Haproxy)?;
            let given =
                Template::whole(format!("{} in {}", shipped.path, image.name), shipped.config.clone()?);
            Some(Recipe { base: Base::Given(vec![given]), append: None, ..Recipe::initial(&run.plan) })
        })
    }

    /// Has HAProxy check each configuration that it starts on. One that it rejects is bad input.
    pub(super) async fn check(&self) -> Result<()> {
        let instance = &self.instance;
        for recipe in [instance.reloader.recipe()].iter().chain(&self.boot()) {
            let files = instance.reloader.install(self, recipe).await?;
            let spec = self.command.rehearse(&self.file, &["-c".to_owned()], &self.supervisor.spec);
            let (exit, lines) = instance.try_out(spec, "-c").await?;
            // 2 means that it is valid but has no listener, which the real start will show.
            if exit.status != 0 && exit.status != 2 {
                let alerts = master::alerts(&lines);
                let words = if alerts.is_empty() { exit.log_tail } else { alerts };
                return Err(instance.rejection(recipe, &files[0], &self.path(FILE), &words).into());
            }
        }
        Ok(())
    }
}
