//! A user's load balancer template, taken out of its ConfigMap where it has one.

use serde::{Deserialize, Serialize};

use super::{
    BalancerKind, Diagnostic, Problem, Span,
    yaml::{self, Dialect, Yaml},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub file: String,
    /// The line of the file on which `text` starts.
    pub first_line: usize,
    pub text: String,
}

impl Template {
    pub fn whole(file: String, text: impl Into<String>) -> Self {
        Self { file, first_line: 1, text: text.into() }
    }

    pub fn from_file(file: String, text: &str) -> Result<Self, Diagnostic> {
        let is_yaml = text.lines().any(|line| line.starts_with("kind:") || line.starts_with("apiVersion:"));
        if !is_yaml {
            return Ok(Self::whole(file, text));
        }
        let (first_line, text) = in_config_map(text).map_err(|problem| problem.in_file(&file, text))?;
        Ok(Self { file, first_line, text })
    }

    /// Ties a problem to a line of `text`, counted from 1, in terms of the file that it came from.
    pub fn blame(&self, line: Option<usize>, mut problem: Problem) -> Diagnostic {
        problem.span = line.map(|line| Span::line(self.first_line + line - 1));
        problem.in_file(&self.file, &("\n".repeat(self.first_line.saturating_sub(1)) + &self.text))
    }
}

fn in_config_map(text: &str) -> Result<(usize, String), Problem> {
    let documents = yaml::documents(&config_maps_only(text), Dialect::Kubectl)?;
    let values = documents.iter().filter_map(|document| document.get("data")).flat_map(Yaml::entries);
    let mut configs =
        values.map(|(_, value)| value).filter(|value| value.text().and_then(BalancerKind::of).is_some());
    match (configs.next(), configs.next()) {
        (Some(only), None) => Ok((only.span.line, only.text().unwrap_or_default().to_owned())),
        (Some(first), Some(second)) => Err(Problem::new(format!(
            "there is a load balancer's configuration here and another on line {}",
            first.span.line
        ))
        .at(Span::line(second.span.line))
        .hint("copy the one to test into a file of its own")),
        (None, _) => {
            Err(Problem::new("no ConfigMap in this YAML file holds a load balancer's configuration")
                .hint("Cluster API keeps it under `data: {value: …}`"))
        }
    }
}

/// Blanks the other documents, which need not be valid YAML until their `${VAR}`s are filled in.
fn config_maps_only(text: &str) -> String {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let documents = lines.chunk_by(|_, next| !next.starts_with("---"));
    let is_config_map = |line: &&str| line.starts_with("kind:") && line.contains("ConfigMap");
    documents
        .map(|lines| if lines.iter().any(is_config_map) { lines.concat() } else { "\n".repeat(lines.len()) })
        .collect()
}
