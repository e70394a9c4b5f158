//! The configurations that HAProxy starts on, and its own check of them.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

use super::{Base, Conditions, Control, Haproxy, Recipe, START_LIMIT, master, render};
use crate::{
    lab::ProcessSpec,
    scenario::{Diagnostic, Node, Problem, Span, Tool},
};

pub(super) fn write_for_anyone(file: &Path, text: &str) -> Result<()> {
    Ok(fs::write(file, text).and_then(|()| fs::set_permissions(file, Permissions::from_mode(0o644)))?)
}

impl Haproxy {
    pub(super) fn conditions(&self) -> Conditions<'_> {
        let nofile = self.run.plan.scenario.cluster.load_balancer.nofile;
        Conditions { addresses: &self.addresses, run_dir: &self.run_dir, limit: self.limit, nofile }
    }

    pub(super) fn render(&self, recipe: &Recipe) -> Result<String, Diagnostic> {
        render(recipe, &self.run.plan.scenario, &self.addresses)
    }

    /// What it starts on, before it is given the real configuration: `boot`, or else its image's own file.
    pub(super) fn boot(&self) -> Option<Recipe> {
        Recipe::boot(&self.run.plan).or_else(|| {
            let shipped = self.run.binaries.shipped.as_ref()?;
            let image = self.run.binaries.images.get(&Tool::Haproxy)?;
            let given = Base::Given {
                name: format!("{} in {}", shipped.path, image.name),
                text: shipped.config.clone()?,
            };
            Some(Recipe { base: given, append: None, ..Recipe::initial(&self.run.plan) })
        })
    }

    /// Has HAProxy check each configuration that it starts on. One that it rejects is bad input.
    pub(super) async fn check(&self) -> Result<()> {
        let real = self.reloader.recipe();
        for recipe in [real].iter().chain(&self.boot()) {
            let text = self.reloader.install(self, recipe).await?;
            let spec = self.command.rehearse(&self.file, &["-c".to_owned()], &self.supervisor.spec);
            let spec = ProcessSpec { log: Some(self.run.log("haproxy-check")), ..spec };
            let process = self.run.lab.spawn(Node::LB, &spec).await?;
            let exit = tokio::time::timeout(START_LIMIT, process.wait())
                .await
                .context("`haproxy -c` did not end")?;
            // 2 means that it is valid but has no listener, which the real start will show.
            if exit.status != 0 && exit.status != 2 {
                let alerts = master::alerts(&process.output().since(0));
                return Err(self
                    .rejection(recipe, &text, if alerts.is_empty() { exit.log_tail } else { alerts })
                    .into());
            }
        }
        Ok(())
    }

    fn rejection(&self, recipe: &Recipe, text: &str, words: Vec<String>) -> Diagnostic {
        let file = self.file_name();
        let saved = self.run.out.join(self.reloader.config_name());
        let line = |alert: &String| {
            alert.split_once(&format!("{file}:"))?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        };
        let mut problem =
            Problem::new(format!("HAProxy rejects the configuration made from {}", recipe.name()));
        problem.span = words.iter().find_map(line).map(Span::line);
        problem.hints = words.iter().map(|alert| alert.replace(&file, "haproxy.cfg")).collect();
        problem.in_file(&saved.display().to_string(), text)
    }
}
