//! Images that the engine has, and those that are made from the host's own programs with no network.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use bollard::query_parameters::{CreateImageOptions, ListImagesOptions, RemoveImageOptions};
use futures_util::TryStreamExt;
use object::{
    Endianness, ReadCache,
    elf::FileHeader64,
    read::elf::{FileHeader, ProgramHeader},
};
use serde::{Deserialize, Serialize};

use super::{Engine, engine};
use crate::scenario::derive_seed;

const MADE_HERE: &str = "chaos-host/";
const COMMENT: &str = "Made by chaos from a program of this host";
/// Where a made image has its program's libraries.
pub const LIBRARIES: &str = "/usr/local/lib";
/// The C library loads these by itself, so `ldd` does not list them.
const LOADED_LATER: [&str; 2] = ["libgcc_s.so.1", "libnss_files.so.2"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub id: String,
    /// The registry's, or the id of an image that came from none.
    pub digest: String,
    /// Its entry point, and then its command.
    pub command: Vec<String>,
    /// As it names its user, if it does.
    pub user: String,
    pub is_made_here: bool,
}

impl Engine {
    pub async fn image(&self, name: &str) -> Result<Option<Image>> {
        let found = match self.0.inspect_image(name).await {
            Err(error) if engine::is_missing(&error) => return Ok(None),
            found => found.with_context(|| format!("cannot inspect the image {name}"))?,
        };
        let id = found.id.unwrap_or_default();
        let config = found.config.unwrap_or_default();
        let digests = found.repo_digests.unwrap_or_default();
        let digests = || digests.iter().filter_map(|digest| digest.split_once('@'));
        let digest = digests().find(|(repository, _)| name.starts_with(repository)).or(digests().next());
        Ok(Some(Image {
            name: name.to_owned(),
            digest: digest.map_or(id.clone(), |(_, digest)| digest.to_owned()),
            id,
            command: config.entrypoint.into_iter().chain(config.cmd).flatten().collect(),
            user: config.user.unwrap_or_default(),
            is_made_here: found.comment.as_deref() == Some(COMMENT),
        }))
    }

    /// An image with the program on its `PATH` as `name`. It is made again only when one of its files has changed.
    pub async fn host_image(
        &self,
        name: &str,
        program: &Path,
        libraries: &[PathBuf],
        mut making: impl FnMut(),
    ) -> Result<Image> {
        let mut files = linked_files(program, libraries)?;
        files.insert(format!("/usr/local/bin/{name}").into(), program.to_owned());
        let stamp = |file: &PathBuf| {
            fs::metadata(file).map(|found| (file.clone(), found.size(), found.mtime(), found.mtime_nsec()))
        };
        let stamps: Vec<_> = files.values().map(stamp).collect::<Result<_, _>>()?;
        let repository = format!("{MADE_HERE}{name}");
        let tag = format!("{:016x}", derive_seed(0, &format!("{stamps:?}")));
        let full_name = format!("{repository}:{tag}");
        let _turn = super::turn().await?;
        if let Some(image) = self.image(&full_name).await? {
            return Ok(image);
        }
        making();
        let options = CreateImageOptions {
            from_src: Some("-".to_owned()),
            repo: Some(repository),
            tag: Some(tag),
            message: Some(COMMENT.to_owned()),
            ..Default::default()
        };
        let import =
            self.0.create_image(Some(options), Some(bollard::body_full(archive(&files)?.into())), None);
        import
            .try_collect::<Vec<_>>()
            .await
            .with_context(|| format!("cannot make an image of {}", program.display()))?;
        self.image(&full_name).await?.context("the engine did not keep the image")
    }

    /// Returns their names. One that a container uses stays.
    pub async fn remove_host_images(&self) -> Result<Vec<String>> {
        let all = self.0.list_images(None::<ListImagesOptions>).await?;
        let mut removed = Vec::new();
        for name in
            all.into_iter().flat_map(|image| image.repo_tags).filter(|name| name.starts_with(MADE_HERE))
        {
            if self.image(&name).await?.is_some_and(|image| image.is_made_here)
                && self.0.remove_image(&name, None::<RemoveImageOptions>, None).await.is_ok()
            {
                removed.push(name);
            }
        }
        Ok(removed)
    }
}

/// The loader and the libraries of a program: each one's path in the image, and on the host.
fn linked_files(program: &Path, libraries: &[PathBuf]) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let mut ldd = Command::new("ldd");
    if !libraries.is_empty() {
        ldd.env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    }
    // For a static program it lists nothing.
    let listing =
        ldd.arg(program).output().context("cannot run `ldd`, to find a program's libraries")?.stdout;
    let mut files: BTreeMap<PathBuf, PathBuf> =
        loader(program).map(|path| (path.clone(), path)).into_iter().collect();
    for line in
        String::from_utf8_lossy(&listing).lines().filter_map(|line| Some(line.trim().rsplit_once(" (0x")?.0))
    {
        let Some((name, path)) = line.split_once(" => ") else { continue };
        let path = Path::new(path);
        let later = LOADED_LATER
            .iter()
            .filter(|_| name.starts_with("libc.so"))
            .map(|name| (*name, path.with_file_name(name)));
        for (name, path) in
            later.chain([(name, path.to_owned())]).filter(|(_, path)| path.is_absolute() && path.exists())
        {
            files.insert(Path::new(LIBRARIES).join(name), path);
        }
    }
    Ok(files)
}

/// From its ELF header. `ldd` calls a program static that has a loader and no libraries, as Go's may.
fn loader(program: &Path) -> Option<PathBuf> {
    let file = ReadCache::new(File::open(program).ok()?);
    let header = FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, &file).ok()?.iter();
    let path = segments.find_map(|segment| segment.interpreter(endian, &file).ok()?)?;
    Some(OsStr::from_bytes(path).into())
}

fn archive(files: &BTreeMap<PathBuf, PathBuf>) -> Result<Vec<u8>> {
    const SETTINGS: [(&str, &str); 3] = [
        ("etc/nsswitch.conf", "hosts: files\n"),
        ("etc/passwd", "root:x:0:0::/:\n"),
        ("etc/group", "root:x:0:\n"),
    ];
    let mut archive = tar::Builder::new(Vec::new());
    for (inside, on_host) in files {
        archive.append_file(inside.strip_prefix("/")?, &mut File::open(on_host)?)?;
    }
    for (path, text) in SETTINGS {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes())?;
    }
    Ok(archive.into_inner()?)
}
