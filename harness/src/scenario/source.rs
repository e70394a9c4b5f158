//! Where scenarios come from: files, folders of them, and those built into the binary.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use include_dir::{Dir, include_dir};

use super::{Diagnostic, Problem, Size, rule::Refusal, text};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
/// Beside scenarios, the folder that holds the files they use; never searched for scenarios.
const COMPANIONS: &str = "files";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Debug)]
pub struct Source {
    /// How the user named it: a path, or a built-in's name.
    pub label: String,
    pub text: String,
    pub folder: Folder,
}

/// What a scenario's paths are relative to.
#[derive(Clone, Debug)]
pub enum Folder {
    Disk(PathBuf),
    BuiltIn(&'static Dir<'static>),
}

impl Source {
    /// The scenarios that a command-line argument names.
    pub fn find(argument: &str) -> Result<Vec<Self>, Diagnostic> {
        let path = Path::new(argument);
        let mut built_in = Self::built_in();
        let names: Vec<String> = built_in.iter().map(|source| source.label.clone()).collect();
        built_in.retain(|source| source.label == argument || source.folder.name() == Some(argument));
        let files =
            if path.is_dir() { yaml_files(path, &["yaml", "yml"]) } else { Ok(vec![path.to_owned()]) };
        match files {
            // A results folder or a project may well share a built-in's name.
            _ if !built_in.is_empty()
                && !path.is_file()
                && files.as_ref().is_ok_and(|f| f.is_empty() || !path.exists()) =>
            {
                Ok(built_in)
            }
            _ if !path.exists() => Err(Problem::new("no such file, folder or built-in scenario")
                .hint(super::suggest(
                    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or(argument),
                    &names,
                ))
                .in_file(argument, "")),
            Ok(files) if files.is_empty() => {
                Err(Problem::new("this folder has no .yaml files").in_file(argument, ""))
            }
            Ok(files) => files.iter().map(|file| Self::file(file)).collect(),
            Err(error) => Err(Problem::new(format!("cannot read it: {error}")).in_file(argument, "")),
        }
    }

    pub fn file(path: &Path) -> Result<Self, Diagnostic> {
        let text = text::read(path, text::MAX_FILE)?;
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let folder = Folder::Disk(absolute.parent().unwrap_or(&absolute).to_owned());
        Ok(Self { label: path.display().to_string(), text, folder })
    }

    pub fn built_in() -> Vec<Self> {
        let folders = BUILT_IN.dirs().filter(|folder| !folder.path().ends_with(COMPANIONS));
        let scenarios = [&BUILT_IN].into_iter().chain(folders).flat_map(|folder| {
            folder.files().filter(|file| has_extension(file.path(), &["yaml"])).map(move |file| Self {
                label: file.path().file_stem().unwrap_or_default().to_string_lossy().into_owned(),
                text: String::from_utf8_lossy(file.contents()).into_owned(),
                folder: Folder::BuiltIn(folder),
            })
        });
        scenarios.collect()
    }

    /// For an incident, the flags with which it passes, as its header gives them.
    pub fn fix(&self) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix("# Fix: "))
    }

    /// Ties a problem to a key, such as `phases/0/for`, or to the nearest above it that the file has.
    pub fn blame(&self, Refusal { path, mut problem }: Refusal) -> Diagnostic {
        problem.span = super::yaml::document(&self.text).ok().map(|root| root.locate(&path));
        problem.in_file(&self.label, &self.text)
    }

    pub fn stem(&self) -> String {
        Path::new(&self.label).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// For a built-in scenario, the files that it uses, each with its path relative to the scenario.
    pub fn companions(&self) -> Vec<(PathBuf, &'static [u8])> {
        let Folder::BuiltIn(folder) = self.folder else { return Vec::new() };
        let own = folder.get_dir(folder.path().join(COMPANIONS).join(&self.label));
        let relative = |path: &Path| path.strip_prefix(folder.path()).unwrap_or(path).to_owned();
        own.into_iter().flat_map(Dir::files).map(|file| (relative(file.path()), file.contents())).collect()
    }

    /// Writes the companions under `folder`, without replacing a file that is there.
    pub fn unpack_companions(&self, folder: &Path) -> io::Result<()> {
        for (path, contents) in self.companions() {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            if !path.exists() {
                fs::write(path, contents)?;
            }
        }
        Ok(())
    }
}

impl Folder {
    fn name(&self) -> Option<&str> {
        match self {
            Self::BuiltIn(folder) => folder.path().file_name()?.to_str(),
            Self::Disk(_) => None,
        }
    }

    pub fn exists(&self, path: &Path) -> bool {
        match self {
            Self::Disk(folder) => folder.join(path).exists(),
            Self::BuiltIn(folder) => folder.contains(folder.path().join(path)) || path.exists(),
        }
    }

    /// The folder of a kustomization, if `path` is that or the file in it.
    pub fn kustomization(&self, path: &Path) -> Option<PathBuf> {
        let on_disk = match self {
            Self::Disk(folder) => folder.join(path),
            Self::BuiltIn(_) => std::path::absolute(path).ok()?,
        };
        let is_named = KUSTOMIZATIONS.iter().any(|name| on_disk.ends_with(name)) && on_disk.is_file();
        let folder = if is_named { on_disk.parent()? } else { &on_disk };
        KUSTOMIZATIONS.iter().any(|name| folder.join(name).is_file()).then(|| folder.to_owned())
    }

    /// The file at `path`, or the manifests in the folder there, each with the name to show for it.
    pub fn read(&self, path: &Path, limit: Size) -> Result<Vec<(String, String)>, Diagnostic> {
        let on_disk = match self {
            Self::Disk(folder) => folder.join(path),
            Self::BuiltIn(folder) => match folder.get_file(folder.path().join(path)) {
                Some(file) => {
                    return Ok(vec![(
                        path.display().to_string(),
                        String::from_utf8_lossy(file.contents()).into_owned(),
                    )]);
                }
                // Only `--set` can give a built-in scenario another path, and that is the user's own.
                None => path.to_owned(),
            },
        };
        let shown = |file: &Path| {
            let here = std::env::current_dir().unwrap_or_default();
            file.strip_prefix(here).unwrap_or(file).display().to_string()
        };
        let files = if on_disk.is_dir() {
            yaml_files(&on_disk, &["yaml", "yml", "json"])
        } else {
            Ok(vec![on_disk.clone()])
        };
        let files = files.map_err(|error| {
            Problem::new(format!("cannot read it: {error}")).in_file(&shown(&on_disk), "")
        })?;
        files.iter().map(|file| Ok((shown(file), text::read(file, limit)?))).collect()
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

fn yaml_files(folder: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !hidden && has_extension(&entry.path(), extensions) && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
