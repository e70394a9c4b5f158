//! `chaos init`.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{ExitStatus, output::print};
use crate::{
    report::printable,
    scenario::{Problem, Source},
};

const STARTER: &str = include_str!("../../../templates/starter.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// Writes NAME.yaml. The name of a built-in scenario gives a copy of that one
    name: String,
    /// Copy this built-in scenario
    #[arg(long, value_name = "BUILT-IN")]
    from: Option<String>,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let has_extension = args.name.ends_with(".yaml") || args.name.ends_with(".yml");
    let path = PathBuf::from(if has_extension { args.name.clone() } else { format!("{}.yaml", args.name) });
    let shown = path.display().to_string();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    if path.exists() {
        return Err(Problem::new("this file exists already")
            .hint("choose another name")
            .in_file(&shown, "")
            .into());
    }
    let built_in = Source::built_in();
    let original = built_in.iter().find(|source| source.label == args.from.as_deref().unwrap_or(&stem));
    if let (Some(name), None) = (&args.from, original) {
        let names: Vec<&String> = built_in.iter().map(|source| &source.label).collect();
        return Err(Problem::unknown("built-in scenario", name, &names).in_file("--from", "").into());
    }

    // Without a `name`, a scenario is named after its file.
    let lines = original.map_or(STARTER, |source| &source.text).split_inclusive('\n');
    let text: String = lines.filter(|line| !line.starts_with("name:")).collect();
    let folder = path.parent().unwrap_or(Path::new(""));
    let written = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .and_then(|()| original.map_or(Ok(()), |source| source.unpack_companions(folder)))
        .with_context(|| format!("cannot write {shown}"))?;
    let companions = original
        .into_iter()
        .flat_map(Source::companions)
        .map(|(file, _)| format!(", {}", folder.join(file).display()));
    print(&printable(&format!("wrote {shown}{}\nnext: chaos run {shown}\n", companions.collect::<String>())))
        .map(|()| ExitStatus::Pass)
}
