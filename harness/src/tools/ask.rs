//! Runs a program for what it prints, within a limit of time and of size.

use std::{
    fs::File,
    io::{Read, Seek},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::scenario::Size;

pub struct Answer {
    pub succeeded: bool,
    pub output: String,
    pub errors: String,
}

pub fn ask(command: &mut Command, time: Duration, size: Size) -> Result<Answer> {
    let output = File::from(memfd_create("output", MFdFlags::MFD_CLOEXEC)?);
    let errors = File::from(memfd_create("errors", MFdFlags::MFD_CLOEXEC)?);
    let mut child =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    let began = Instant::now();
    loop {
        let status = child.try_wait()?;
        let is_too_large = output.metadata()?.len().max(errors.metadata()?.len()) > size.0;
        if is_too_large || began.elapsed() > time {
            child.kill().and_then(|()| child.wait())?;
            if is_too_large {
                bail!("it prints more than {size}");
            }
            bail!("it does not end in {time:?}");
        }
        if let Some(status) = status {
            return Ok(Answer { succeeded: status.success(), output: text(output)?, errors: text(errors)? });
        }
        thread::sleep(Duration::from_millis(2));
    }
}

fn text(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
