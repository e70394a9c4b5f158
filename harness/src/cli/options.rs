//! Options that several commands share.

use anyhow::Result;

use super::output::note;
use crate::{
    experiment::Prepared,
    lab::network::ShaperChoice,
    provision::{BackendKind, Target},
    runner::Failure,
    scenario::{Diagnostic, Overrides, Problem, Setting, Source},
};

#[derive(Clone, clap::Args)]
pub struct Inputs {
    /// Change one of the scenario's vars
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<Setting>,
    /// Decide the requests and every random choice
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[arg(skip)]
    as_written: bool,
}

#[derive(clap::Args)]
pub struct Lab {
    /// Where the nodes live [default: native]
    #[arg(long, value_enum)]
    backend: Option<BackendFlag>,
    /// What delays the packets
    #[arg(long, value_enum, default_value_t)]
    shaper: ShaperChoice,
    /// Pull every image from this host, or host and path, in place of its own registry
    #[arg(long, env = "CHAOS_IMAGE_MIRROR", value_name = "HOST[/PATH]")]
    image_mirror: Option<String>,
    /// Run against this existing kind or CAPD cluster
    #[arg(long, value_name = "NAME")]
    attach: Option<String>,
    /// Attach without asking
    #[arg(long, short)]
    yes: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BackendFlag {
    /// Namespaces on this host
    Native,
    /// Containers on this host's Docker engine
    Docker,
}

impl Inputs {
    /// For a run there. In a cluster that exists, the load balancer's files have the right addresses already.
    pub fn for_lab(&self, lab: &Lab) -> Self {
        Self { as_written: lab.attaches(), ..self.clone() }
    }

    pub fn overrides(&self) -> Overrides {
        Overrides {
            settings: self.settings.clone(),
            seed: self.seed,
            as_written: self.as_written,
            ..Overrides::default()
        }
    }

    /// Every scenario that the arguments name, each either ready or refused.
    pub fn prepare_all(&self, arguments: &[String]) -> Vec<(String, Result<Prepared, Diagnostic>)> {
        let prepare = |source: Source| (source.label.clone(), Prepared::new(&source, &self.overrides()));
        let expand = |argument: &String| match Source::find(argument) {
            Ok(sources) => sources.into_iter().map(prepare).collect(),
            Err(diagnostic) => vec![(argument.clone(), Err(diagnostic))],
        };
        arguments.iter().flat_map(expand).collect()
    }

    pub fn prepare(&self, argument: &str) -> Result<Prepared, Diagnostic> {
        Prepared::new(&one_source(argument)?, &self.overrides())
    }
}

pub fn one_source(argument: &str) -> Result<Source, Diagnostic> {
    let several =
        |_| Problem::new("this names several scenarios, and the command takes one").in_file(argument, "");
    <[Source; 1]>::try_from(Source::find(argument)?).map(|[source]| source).map_err(several)
}

impl Lab {
    pub fn attaches(&self) -> bool {
        self.attach.is_some()
    }

    /// Asks first, where the run would act on somebody's cluster.
    pub fn target(&self) -> Result<Target> {
        let backend = self.backend_kind()?;
        if let Some(name) = self.attach.as_ref().filter(|_| !self.yes) {
            note(&format!(
                "This injects faults into the existing cluster {name}, and whatever runs there will feel them.\n\
                 Afterwards chaos puts back all that it changed. Go on? [y/N]"
            ));
            let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
                return Err(refusal("nothing was done; --yes attaches without asking"));
            }
        }
        // Only where it is used, since the variable may be set for good, or set to nothing.
        let mirror =
            self.image_mirror.as_ref().filter(|mirror| !mirror.is_empty() && backend == BackendKind::Docker);
        let parse = |mirror: &String| {
            mirror.parse().map_err(|why| refusal(&format!("the image mirror `{mirror}`: {why}")))
        };
        Ok(Target { mirror: mirror.map(parse).transpose()?, backend, shaper: self.shaper })
    }

    pub fn backend_kind(&self) -> Result<BackendKind> {
        match (&self.attach, self.backend) {
            (Some(_), Some(BackendFlag::Native)) => {
                Err(refusal("--attach needs Docker, not `--backend native`"))
            }
            (Some(name), _) => Ok(BackendKind::Attach(name.clone())),
            (None, Some(BackendFlag::Docker)) => Ok(BackendKind::Docker),
            (None, _) => Ok(BackendKind::Native),
        }
    }
}

fn refusal(message: &str) -> anyhow::Error {
    Failure { message: message.to_owned(), bad_input: true }.into()
}
