//! Holds the modules to the rows of the table in `docs/architecture.md`.

use std::{fs, path::Path};

use crate::support::repository;

fn sources(folder: &Path) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        if path.is_dir() {
            sources(&path)
        } else {
            vec![(path.display().to_string(), fs::read_to_string(&path).unwrap())]
        }
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

/// The modules of each row, top first.
fn rows() -> Vec<Vec<String>> {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| module |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    table
        .map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(str::to_owned).collect())
        .collect()
}

fn imports(source: &str) -> Vec<String> {
    imports_after(source, "crate::")
}

/// The first segment of each path that follows the prefix, alone or in braces.
fn imports_after(source: &str, prefix: &str) -> Vec<String> {
    let word = |text: &str| {
        text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>()
    };
    let mut found = Vec::new();
    for rest in source.split(prefix).skip(1) {
        found.push(word(rest));
        let mut depth = 0;
        for (index, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => found.push(word(&rest[index + 1..])),
                _ => {}
            }
        }
    }
    found.into_iter().filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_are_read_from_every_form() {
    assert_eq!(imports("use crate::{a::{b, c},\n d};\nfn f(_: crate::e::F) {}"), ["a", "d", "e"]);
}

#[test]
fn a_module_imports_only_from_rows_below_its_own() {
    let rows = rows();
    let on_disk = fs::read_dir(repository("harness/src"))
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(rows.concat().len(), on_disk.count());
    for (index, row) in rows.iter().enumerate() {
        for module in row {
            for (file, source) in sources(&repository("harness/src").join(module)) {
                for import in imports(&source) {
                    assert!(
                        import == *module || rows[index + 1..].concat().contains(&import),
                        "{file} imports {import}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_pure_modules_know_neither_tokio_nor_linux() {
    for module in ["scenario", "history", "judge", "report"] {
        for (file, source) in sources(&repository("harness/src").join(module)) {
            for name in ["tokio::", "nix::", "libc::", "procfs::", "os::unix"] {
                assert!(!source.contains(name), "{file} uses {name}");
            }
            assert!(
                imports(&source)
                    .iter()
                    .all(|import| ["scenario", "history", "judge", "report"].contains(&&**import)),
                "{file}"
            );
        }
    }
}

#[test]
fn one_module_may_be_unsafe() {
    let allowed: Vec<String> = sources(&repository("harness/src"))
        .into_iter()
        .filter(|(_, source)| source.contains("unsafe_code"))
        .map(|file| file.0)
        .collect();
    assert_eq!(allowed, [repository("harness/src/lab/sys.rs").display().to_string()]);
}

/// Each file by its path under `harness/src`.
fn all_sources() -> Vec<(String, String)> {
    let root = format!("{}/", repository("harness/src").display());
    sources(root.as_ref()).into_iter().map(|(file, source)| (file.replace(&root, ""), source)).collect()
}

#[test]
fn few_files_outside_its_folders_name_haproxy() {
    let names_it = |(file, source): &(String, String)| {
        !file.contains("haproxy/") && source.to_lowercase().contains("haproxy")
    };
    let files: Vec<String> = all_sources().into_iter().filter(names_it).map(|(file, _)| file).collect();
    assert!((1..=12).contains(&files.len()), "{files:?}");
}

#[test]
fn only_the_provisioners_know_whether_the_cluster_is_attached() {
    let knows = |source: &str| {
        let words = ["Attached", "ATTACHED", "::Attach", "attached::", ".attached.", "DiscoveredCluster"];
        source
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .any(|line| words.iter().any(|word| line.contains(word)))
    };
    let outside = |file: &str| !file.starts_with("provision/") && !file.starts_with("lab/attached/");
    let files: Vec<_> = all_sources()
        .into_iter()
        .filter(|(file, source)| outside(file) && knows(source))
        .map(|(file, _)| file)
        .collect();
    // The flag has to be read somewhere.
    assert_eq!(files, ["cli/options.rs"]);
}

/// A file of a folder imports a sibling as `super::sibling::…`. What the folder's `mod.rs` offers is everybody's.
#[test]
fn no_files_of_one_folder_import_each_other_in_a_circle() {
    let mut edges: Vec<(String, String)> = Vec::new();
    for (file, source) in all_sources().into_iter().filter(|(file, _)| !file.ends_with("mod.rs")) {
        let folder = &file[..file.rfind('/').map_or(0, |slash| slash + 1)];
        let code = source.split("#[cfg(test)]").next().unwrap();
        let siblings = imports_after(code, "super::").into_iter().map(|name| format!("{folder}{name}.rs"));
        edges.extend(siblings.map(|sibling| (file.clone(), sibling)));
    }
    assert!(edges.contains(&("runner/play.rs".to_owned(), "runner/session.rs".to_owned())));
    // An import of a file that imports nothing is part of no circle.
    while let Some(index) = edges.iter().position(|(_, to)| edges.iter().all(|(from, _)| from != to)) {
        edges.swap_remove(index);
    }
    assert_eq!(edges, []);
}
