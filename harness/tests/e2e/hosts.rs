//! Setting up on a host that is not Debian, and under `sudo`.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::{MetadataExt, symlink},
    process::{Child, Command, Stdio},
};

use chaos::tools;

use crate::{
    run::{Run, SMALL, Unprivileged, turn},
    support::{Ended, Place, repository},
};

/// A folder with these of the host's programs, and no others.
fn only(place: &Place, names: &[&str]) -> std::path::PathBuf {
    let folder = place.0.join("bin");
    fs::create_dir_all(&folder).unwrap();
    for name in names {
        symlink(tools::which(name).unwrap_or_else(|| panic!("no {name}")), folder.join(name)).unwrap();
    }
    folder
}

fn shell(place: &Place, script: &str) {
    Ended::from(Command::new("sh").args(["-ec", script]).current_dir(&place.0).output().unwrap()).exits(0);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn haproxy_comes_from_dnf_with_the_libraries_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let (haproxy, libraries) = tools::executable(&tools::which("haproxy").unwrap()).unwrap();
    let package = |name: &str, requires: &str, folder: &str, files: &str| {
        format!(
            "Name: {name}\nVersion: 1\nRelease: 1\nSummary: s\nLicense: none\nAutoReqProv: no\n{requires}\n\
             %global __os_install_post %nil\n%global _build_id_links none\n%global debug_package %nil\n\
             %description\n%install\nmkdir -p %buildroot{folder}\ncp -L {files} %buildroot{folder}\n%files\n{folder}/*\n"
        )
    };
    let linked = format!(
        "$(LD_LIBRARY_PATH='{}' ldd '{}' | grep -o '/[^ ]*/lib\\(lua\\|opentracing\\|pcre\\|jemalloc\\)[^ ]*')",
        std::env::join_paths(libraries).unwrap().display(),
        haproxy.display()
    );
    let place = Place(folder.path().to_owned())
        .with(
            "a.spec",
            package("haproxy", "Requires: its-libs", "/usr/bin", &format!("'{}'", haproxy.display())),
        )
        .with("b.spec", package("its-libs", "", "/usr/lib64", &linked));
    shell(
        &place,
        r#"HOME=$PWD rpmbuild --quiet -bb --define "_topdir $PWD" a.spec b.spec; createrepo_c RPMS"#,
    );

    let serve = ["-u", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "RPMS", "0"];
    let mut command = Command::new("python3");
    command.args(serve).current_dir(&place.0).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Server(command.spawn().unwrap());
    let greeting = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let url = greeting.split(['(', ')']).nth(1).unwrap();
    let dnf = format!(
        "#!/bin/sh\nexec {} --releasever=1 --installroot={1}/root --setopt=reposdir={1}/repos \"$@\"",
        tools::which("dnf").unwrap().display(),
        place.0.display()
    );
    let place = place
        .with("repos/own.repo", format!("[own]\nbaseurl={url}\ngpgcheck=0\n"))
        .with_program("bin/dnf", dnf);

    let mut install = place.command(&["tools", "install", "--from", "dnf", "--etcd", "3.99"]);
    let path = only(&place, &["rpm2archive", "dirname", "readlink", "kube-apiserver"]);
    install.env_clear().env("HOME", &place.0).env("PATH", path);
    let ended = Ended::from(install.output().unwrap());
    ended.prints("chaos/tools/haproxy").complains("cannot install etcd");
    let (program, libraries) = tools::executable(&place.0.join(".local/share/chaos/tools/haproxy")).unwrap();
    assert_eq!(fs::read(program).unwrap(), fs::read(haproxy).unwrap());
    assert!(libraries.iter().any(|folder| folder.join("libpcre2-8.so.0").exists()));
}

#[test]
fn with_no_source_of_haproxy_make_demo_says_what_to_install_before_it_builds() {
    let place = Place::new().with_program("bin/cargo", "#!/bin/sh\necho BUILDING");
    let path = only(&place, &["make", "bash", "sed", "dirname", "uname", "id", "cat", "cc", "realpath"]);
    // The host's own HAProxy is hidden.
    let script = format!("mount -t tmpfs none /usr/sbin && PATH='{}' exec make demo", path.display());
    let mut make = Command::new("unshare");
    make.args(["--map-root-user", "--mount", "sh", "-c", &script]).current_dir(repository(""));
    let ended = Ended::from(make.env("CHAOS_TOOLS", &place.0).output().unwrap());
    ended.exits(2).complains("there is no HAProxy").complains("install haproxy");
    assert!(!ended.stdout.contains("BUILDING"));
}

#[test]
#[ignore = "needs root: make test-docker"]
fn under_sudo_the_results_are_the_invoking_users() {
    let user = Unprivileged::new();
    let place = user
        .place
        .clone()
        .with("s.yaml", format!("{SMALL}load: {{}}\nphases: [{{for: 1s}}]"))
        .with("roots", "");
    let _turn = turn();
    let mut command = place.command(&["run", "s.yaml", "--backend", "docker"]);
    Run::read(place.clone(), command.env("SUDO_UID", "65534").output().unwrap().into()).exits(0);
    shell(&place, r#"test -e results/s/latest/report.html; test -z "$(find results ! -uid 65534)""#);
    assert_eq!(place.0.join("roots").metadata().unwrap().uid(), 0);
}
