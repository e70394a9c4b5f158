//! Gives the load balancer its configuration, has HAProxy check it, and keeps each version with the results.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

use super::{Adapted, Balancer, Base, Conditions, Recipe, START_LIMIT, adapt, master};
use crate::{
    lab::{ProcessSpec, attached::HAPROXY_FILE},
    scenario::{Diagnostic, Node, Problem, Tool, Span},
};

pub(super) fn write_for_anyone(file: &Path, text: &str) -> Result<()> {
    Ok(fs::write(file, text).and_then(|()| fs::set_permissions(file, Permissions::from_mode(0o644)))?)
}

impl Balancer {
    pub(super) fn conditions(&self) -> Conditions<'_> {
        let nofile = self.run.plan.scenario.cluster.load_balancer.nofile;
        Conditions { addresses: &self.addresses, run_dir: &self.run_dir, limit: self.limit, nofile }
    }

    pub(super) fn render(&self, recipe: &Recipe) -> Result<String, Diagnostic> {
        recipe.render(&self.run.plan.scenario, &self.addresses)
    }

    /// What it starts on, before it is given the real configuration: `boot`, or else its image's own file.
    pub(super) fn boot(&self) -> Option<Recipe> {
        Recipe::boot(&self.run.plan).or_else(|| {
            let (shipped, image) =
                (self.run.binaries.shipped.as_ref()?, self.run.binaries.images.get(&Tool::Haproxy)?);
            let given = Base::Given {
                name: format!("{} in {}", shipped.path, image.name),
                text: shipped.config.clone()?,
            };
            Some(Recipe { base: given, append: None, ..Recipe::initial(&self.run.plan) })
        })
    }

    /// Overwrites its file, and keeps a copy of each different text with the results.
    pub(super) async fn install(&self, recipe: &Recipe) -> Result<String> {
        let Adapted { text, caveats, .. } = match &self.run.attached {
            Some(attached) => {
                let adapted = self.adapt_to_attached(recipe)?;
                attached.configure(&adapted.text).await.map(|()| adapted)?
            }
            None => {
                let adapted = adapt(&self.render(recipe)?, self.conditions());
                write_for_anyone(&self.file, &adapted.text).map(|()| adapted)?
            }
        };
        let mut versions = self.versions.borrow_mut();
        let index = versions.iter().position(|known| *known == text).unwrap_or(versions.len());
        let name = if index == 0 {
            "config/haproxy.cfg".to_owned()
        } else {
            format!("config/haproxy-{}.cfg", index + 1)
        };
        if index == versions.len() {
            versions.push(text.clone());
            fs::write(self.run.out.join(&name), &text).with_context(|| format!("cannot write {name}"))?;
            caveats.into_iter().for_each(|caveat| self.run.recorder.caveat(caveat));
        }
        self.saved_as.replace(name);
        Ok(text)
    }

    /// Has HAProxy check each configuration that it starts on. One that it rejects is bad input.
    pub async fn check(&self) -> Result<()> {
        let real = self.recipe.borrow().clone();
        for recipe in [real].iter().chain(&self.boot()) {
            let text = self.install(recipe).await?;
            let spec = self.command.rehearse(&self.file, &["-c".to_owned()], &self.supervisor.spec);
            let spec = ProcessSpec { log: Some(self.run.log("haproxy-check")), ..spec };
            let process = self.run.lab.spawn(Node::Lb, &spec).await?;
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

    /// What HAProxy calls its file.
    pub(super) fn file_name(&self) -> String {
        if self.run.attached.is_some() { HAPROXY_FILE.to_owned() } else { self.command.name_of(&self.file) }
    }

    fn rejection(&self, recipe: &Recipe, text: &str, words: Vec<String>) -> Diagnostic {
        let (file, saved) = (self.file_name(), self.run.out.join(self.config_name()));
        let line = |alert: &String| {
            alert.split_once(&format!("{file}:"))?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        };
        let mut problem =
            Problem::new(format!("HAProxy rejects the configuration made from {}", recipe.name()));
        problem.span = words.iter().find_map(line).map(Span::line);
        problem.hints = words.iter().map(|alert| alert.replace(&file, "haproxy.cfg")).collect();
        problem.in_file(&saved.display().to_string(), text)
    }

    /// The name in the results of the last configuration that it was given.
    pub fn config_name(&self) -> String {
        self.saved_as.borrow().clone()
    }
}
