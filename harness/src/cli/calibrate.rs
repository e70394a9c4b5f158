//! `chaos calibrate`.

use std::path::PathBuf;

use anyhow::Result;

use super::{ExitStatus, output::print};
use crate::{
    experiment::calibrate::{Page, environment},
    report::printable,
    scenario::{Size, text},
};

const MAX_PAGE: Size = Size(64 << 20);

#[derive(clap::Args)]
pub struct Args {
    /// Saved /metrics pages. Of two pages of one member, the difference is used
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let pages =
        args.files.iter().map(|file| Page::read(&file.display().to_string(), &text::read(file, MAX_PAGE)?));
    print(&printable(&environment(pages.collect::<Result<_, _>>()?)?)).map(|()| ExitStatus::Pass)
}
