//! Gets what a run on Docker needs, before it starts: an image for each program, and its version.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};

use super::{BackendConfig, clean, for_faults};
use crate::{
    cluster::{Binaries, Shipped},
    history::Observer,
    host::{Interrupted, Signals},
    judge::words,
    lab::{
        attached::{DiscoveredCluster, haproxy},
        docker::{Containers, Engine, HOLDER, Image, Login, Owner, Permit, is_missing},
    },
    scenario::{ImageName, Mirror, Plan, Tool},
    tools::{self, Found, banner},
};

/// Does work with the engine, unless a signal comes first.
pub fn wait_for<T>(signals: &Signals, work: impl Future<Output = Result<T>>) -> Result<T> {
    let signalled = async {
        while signals.received().is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    clean::block_on(async {
        tokio::select! {
            done = work => done,
            () = signalled => Err(Interrupted.into()),
        }
    })
}

/// The engine, rid of what dead runs left. Leftovers that will not go are no reason not to start.
pub async fn tidy_engine(observer: &mut dyn Observer) -> Result<Engine> {
    let engine = Engine::connect().await?;
    Engine::require_rights()?;
    for outcome in clean::dead_runs(&engine).await? {
        observer.say(&outcome.unwrap_or_else(|error| format!("warning: {error:#}")));
    }
    Ok(engine)
}

pub fn for_attaching(
    discovered: DiscoveredCluster,
    signals: &Signals,
    observer: &mut dyn Observer,
) -> Result<BackendConfig> {
    wait_for(signals, async {
        let containers = Containers { engine: Engine::connect().await?, owner: Owner::new()? };
        Ok(BackendConfig::Attached(permit(&containers, observer).await?, Box::new(discovered)))
    })
}

pub fn for_docker(
    plan: &Plan,
    mirror: Option<&Mirror>,
    signals: &Signals,
    observer: &mut dyn Observer,
) -> Result<(Binaries, BackendConfig)> {
    let owner = Owner::new()?;
    let mut has_engine = false;
    let provided = wait_for(signals, async {
        let containers = Containers { engine: tidy_engine(observer).await?, owner };
        has_engine = true;
        let backend = BackendConfig::Docker(permit(&containers, observer).await?);
        Ok((binaries(&containers, plan, mirror, observer).await?, backend))
    });
    // Asking an image anything takes a container.
    let cleaned = if has_engine { clean::after_own(owner) } else { Ok(()) };
    provided.and_then(|provided| cleaned.map(|()| provided))
}

async fn permit(containers: &Containers, observer: &mut dyn Observer) -> Result<Permit> {
    let program = tools::which(HOLDER).with_context(|| format!("`{HOLDER}` is not on PATH"))?;
    Ok(Permit {
        owner: containers.owner,
        holder: host_image(&containers.engine, HOLDER, &program, observer).await?,
    })
}

async fn binaries(
    containers: &Containers,
    plan: &Plan,
    mirror: Option<&Mirror>,
    observer: &mut dyn Observer,
) -> Result<Binaries> {
    let mut binaries = Binaries::default();
    for (name, program) in &plan.scenario.programs {
        if let Some(image) = &program.image {
            binaries
                .program_images
                .insert(name.clone(), obtain(&containers.engine, image, mirror, observer).await?);
        }
    }
    for program in Tool::used_by(&plan.scenario.cluster) {
        let (image, found) = match program.keys(&plan.scenario.cluster).image {
            // These need nothing of a container but its network.
            None if Tool::CONTROLLERS.contains(&program) || program == Tool::Keepalived => {
                binaries.programs.insert(program, tools::provide(plan, program, observer)?);
                continue;
            }
            None => {
                let Found { path, version } = tools::provide(plan, program, observer)?;
                binaries.modules = binaries.modules.or(tools::modules(program, &path));
                let image = host_image(&containers.engine, program.name(), &path, observer).await?;
                (image, Found { path: program.name().into(), version })
            }
            Some(name) => {
                let image = obtain(&containers.engine, name, mirror, observer).await?;
                let mut found = examine(containers, &image, program).await?;
                if program == Tool::Haproxy {
                    let (first, shipped) = as_shipped(containers, &image).await?;
                    (found.path, binaries.shipped) = (first.into(), Some(shipped));
                }
                (image, found)
            }
        };
        binaries.images.insert(program, image);
        binaries.programs.insert(program, found);
    }
    for_faults::add_programs(&mut binaries, plan)?;
    for upgrade in &mut binaries.upgrades {
        if let Some(tool) = upgrade.keys.upgraded().filter(|tool| binaries.images.contains_key(tool)) {
            upgrade.image =
                Some(host_image(&containers.engine, tool.name(), &upgrade.found.path, observer).await?);
            upgrade.found.path = tool.name().into();
        }
    }
    Ok(binaries)
}

async fn host_image(
    engine: &Engine,
    name: &str,
    program: &Path,
    observer: &mut dyn Observer,
) -> Result<Image> {
    let (executable, libraries) = tools::executable(program)?;
    let making = || observer.say(&format!("making an image of {}, once", program.display()));
    engine.host_image(name, &executable, &libraries, making).await
}

/// One that is present under either name is not pulled.
async fn obtain(
    engine: &Engine,
    name: &ImageName,
    mirror: Option<&Mirror>,
    observer: &mut dyn Observer,
) -> Result<Image> {
    let wanted = mirror.map_or(name.clone(), |mirror| name.through(mirror));
    for name in [&wanted, name] {
        if let Some(image) = engine.image(&name.to_string()).await? {
            return Ok(image);
        }
    }
    observer.say(&format!("pulling {wanted}"));
    let login = Login::find(&wanted);
    for problem in &login.problems {
        observer.say(&format!("warning: {problem}"));
    }
    let progress = |done: u64, all: u64| {
        observer.doing(&format!(
            "pulling {wanted}: {} of {}",
            words::bytes(done as f64),
            words::bytes(all as f64)
        ))
    };
    engine.pull(&wanted, login, progress).await?;
    engine.image(&wanted.to_string()).await?.with_context(|| format!("the engine did not keep {wanted}"))
}

/// As kubeadm does, it calls the program by name, unless the image's own command has a path for it.
async fn examine(containers: &Containers, image: &Image, program: Tool) -> Result<Found> {
    let own = image.command.iter().find(|word| Path::new(word).ends_with(program.name()));
    let path = own.map_or(program.name(), String::as_str);
    let shown = format!("`{path} {}` in {}", banner::flag(program), image.name);
    let printed = containers.ask(image, vec![path.to_owned(), banner::flag(program).to_owned()]).await;
    let version = banner::read(&printed.with_context(|| format!("cannot run {shown}"))?, program, &shown)?;
    Found::checked(program, path.into(), version)
}

/// The first word of its command line, and the rest.
async fn as_shipped(containers: &Containers, image: &Image) -> Result<(String, Shipped)> {
    let (first, args) = image
        .command
        .split_first()
        .with_context(|| format!("{} has no entry point or command", image.name))?;
    let path = args.iter().skip_while(|word| *word != "-f").nth(1).map_or(haproxy::FILE, String::as_str);
    let config = match containers.read(image, path).await {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => None,
        config => Some(config.with_context(|| format!("in {}", image.name))?),
    };
    Ok((first.clone(), Shipped { args: args.to_vec(), path: path.to_owned(), config }))
}
