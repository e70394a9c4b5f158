//! `chaos clean`.

use anyhow::Result;

use super::{ExitStatus, output::print};
use crate::{
    lab::docker::{Absent, Engine},
    provision::clean,
    report::one_line,
};

#[derive(clap::Args)]
pub struct Args {
    /// Also remove the images that chaos made from this host's programs
    #[arg(long)]
    images: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let outcomes = clean::block_on(async {
        let engine = match Engine::connect().await {
            Err(error) if error.is::<Absent>() => {
                return Ok(vec![Ok(
                    "no Docker engine answers, and a native run leaves nothing to clean".to_owned()
                )]);
            }
            engine => engine?,
        };
        let mut outcomes = clean::dead_runs(&engine).await?;
        if args.images {
            outcomes.extend(
                engine.remove_host_images().await?.iter().map(|name| Ok(format!("removed the image {name}"))),
            );
        }
        Ok(if outcomes.is_empty() { vec![Ok("nothing to clean".to_owned())] } else { outcomes })
    })?;
    let show = |outcome: Result<String>| outcome.and_then(|line| print(&(one_line(&line) + "\n")));
    Ok(outcomes
        .into_iter()
        .filter_map(|outcome| show(outcome).err())
        .map(ExitStatus::report)
        .fold(ExitStatus::Pass, ExitStatus::max))
}
