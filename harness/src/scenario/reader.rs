//! Reads the files that a scenario names.

use std::path::Path;

use super::{rule::Refusal, yaml::Yaml, *};

/// It blames the right line of the scenario when it cannot.
pub struct Reader<'a> {
    pub source: &'a Source,
    pub root: &'a Yaml,
    pub folder: Folder,
}

impl Reader<'_> {
    pub fn refuse(&self, refusal: Refusal) -> Diagnostic {
        refusal.problem.at(self.root.locate(&refusal.path)).in_file(&self.source.label, &self.source.text)
    }

    pub fn refuse_at(&self, key: &str, message: String) -> Diagnostic {
        self.refuse(Refusal { path: key.to_owned(), problem: Problem::explained(message) })
    }

    fn files(&self, key: &str, path: &Path, limit: Size) -> Result<Vec<(String, String)>, Diagnostic> {
        if !self.folder.exists(path) {
            let message =
                format!("there is no file `{}`\npaths are relative to the scenario's folder", path.display());
            return Err(self.refuse_at(key, message));
        }
        self.folder.read(path, limit)
    }

    pub fn file(&self, key: &str, path: &Path) -> Result<(String, String), Diagnostic> {
        let only = <[_; 1]>::try_from(self.files(key, path, text::MAX_FILE)?);
        only.map(|[file]| file)
            .map_err(|_| self.refuse_at(key, format!("`{}` is a folder, not a file", path.display())))
    }

    pub fn template(&self, key: &str, path: &Path) -> Result<Template, Diagnostic> {
        let (file, text) = self.file(key, path)?;
        Template::from_file(file, &text)
    }

    /// Fills in `kind` from the first template, unless that is the usual kind.
    pub fn recognise_kind(&self, keys: &mut LoadBalancer) -> Result<(), Diagnostic> {
        let Some(files) = &keys.template else { return Ok(()) };
        let template = self.template("cluster/load_balancer/template", &files[0])?;
        match (keys.kind, BalancerKind::of(&template.text)) {
            (Some(given), Some(seen)) if given != seen => {
                let message = format!("{} is a file for {seen}, not for {given}", template.file);
                return Err(self.refuse_at("cluster/load_balancer/kind", message));
            }
            (given, seen) => keys.kind = given.or(seen.filter(|kind| !is_default(kind))),
        }
        Ok(())
    }

    pub fn objects(
        &self,
        key: &str,
        path: &Path,
        kustomize: Kustomize,
    ) -> Result<Vec<serde_json::Value>, Diagnostic> {
        let files = match self.folder.kustomization(path) {
            Some(folder) => {
                let built = kustomize(&folder).map_err(|why| self.refuse_at(key, why))?;
                vec![(format!("the output of `kubectl kustomize {}`", path.display()), built)]
            }
            None => self.files(key, path, MAX_MANIFESTS)?,
        };
        let mut objects = Vec::new();
        for (file, text) in files {
            objects.extend(manifest::objects(&file, &text)?);
        }
        if objects.is_empty() {
            return Err(self.refuse_at(key, format!("`{}` holds no manifests", path.display())));
        }
        Ok(objects)
    }

    /// Keys given beside `kind_config` win over it.
    pub fn apply_kind_config(&self, cluster: &mut ClusterSpec) -> Result<(), Diagnostic> {
        let Some(path) = cluster.kind_config.take() else { return Ok(()) };
        let (file, text) = self.file("cluster/kind_config", &path)?;
        let (count, family) = kind::kind_cluster(&file, &text)?;
        let is_given = |key: &str| self.root.get("cluster").is_some_and(|cluster| cluster.get(key).is_some());
        if !is_given("control_planes") {
            cluster.control_planes = count;
        }
        if !is_given("ip_family") {
            cluster.ip_family = family;
        }
        Ok(())
    }
}
