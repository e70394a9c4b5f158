//! `chaos tools install`, against servers on loopback. The downloads are scripts that print a version.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use sha2::{Digest, Sha256};
use tokio_rustls::rustls::{
    ServerConfig, ServerConnection, StreamOwned, crypto::aws_lc_rs, pki_types::PrivateKeyDer,
};

use crate::support::{Ended, Place};

type Files = HashMap<String, Vec<u8>>;
type Log = Arc<Mutex<Vec<String>>>;

const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

fn script(banner: &str) -> Vec<u8> {
    format!("#!/bin/sh\necho '{banner}'\n").into_bytes()
}

fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn releases() -> Files {
    let mut files = Files::new();
    for version in ["1.34.9", "1.31.2"] {
        files.insert(
            format!("/dl.k8s.io/release/stable-{}.txt", &version[..4]),
            format!("v{version}\n").into(),
        );
        for name in ["kube-apiserver", "kubectl", "kube-controller-manager", "kube-scheduler"] {
            let (path, binary) = (
                format!("/dl.k8s.io/release/v{version}/bin/linux/{ARCH}/{name}"),
                script(&format!("Kubernetes v{version}")),
            );
            files.extend([(format!("{path}.sha256"), checksum(&binary).into()), (path, binary)]);
        }
    }
    for version in ["3.99.1", "3.6.5", "3.5.30"] {
        let etcd = script(&format!("etcd Version: {version}"));
        let name = format!("etcd-v{version}-linux-{ARCH}");
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(etcd.len() as u64);
        tar.append_data(&mut header, format!("{name}/etcd"), &etcd[..]).unwrap();
        let archive = tar.into_inner().unwrap().finish().unwrap();
        let release = format!("/github.com/etcd-io/etcd/releases/download/v{version}");
        let sums = format!("00  other.zip\n{}  {name}.tar.gz\n", checksum(&archive));
        files.extend([
            (format!("{release}/SHA256SUMS"), sums.into()),
            (format!("{release}/{name}.tar.gz"), archive),
        ]);
    }
    files
}

/// The target of a request's first line.
fn read_request(stream: &mut impl Read) -> Option<String> {
    let lines: Vec<String> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    lines.first()?.split(' ').nth(1).map(str::to_owned)
}

fn answer(mut stream: impl Read + Write, files: &Files, log: &Log) {
    let Some(path) = read_request(&mut stream) else { return };
    let (status, body) = files.get(&path).map_or((404, &[][..]), |file| (200, file));
    log.lock().unwrap().push(path);
    let head = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
    let _ = stream.write_all(&[head.as_bytes(), body].concat()).and_then(|()| stream.flush());
}

fn serve(handle: impl Fn(TcpStream, &Log) + Send + 'static) -> (u16, Log) {
    let (listener, log) = (TcpListener::bind("127.0.0.1:0").unwrap(), Log::default());
    let served = (listener.local_addr().unwrap().port(), log.clone());
    thread::spawn(move || listener.incoming().take(100).for_each(|stream| handle(stream.unwrap(), &log)));
    served
}

fn install(place: &Place, args: &[&str], env: &[(&str, String)]) -> Ended {
    chaos(place, &[&["tools", "install", "--etcd", "3.99.1"], args].concat(), env)
}

/// With no package manager on PATH, and an HAProxy that is already there.
fn chaos(place: &Place, args: &[&str], env: &[(&str, String)]) -> Ended {
    let mut command =
        place.clone().with_program("tools/haproxy", script("HAProxy version 3.2.1")).command(args);
    command.env_clear().env("PATH", "").env("CHAOS_TOOLS", place.0.join("tools")).envs(env.iter().cloned());
    command.output().unwrap().into()
}

fn mirror(files: Files) -> ([(&'static str, String); 1], Log) {
    let (port, log) = serve(move |stream, log| answer(stream, &files, log));
    ([("CHAOS_TOOLS_MIRROR", format!("http://127.0.0.1:{port}"))], log)
}

#[test]
fn etcd_follows_kubernetes_and_each_version_stays_for_a_scenario_to_pick() {
    let (env, log) = mirror(releases());
    let place = Place::new().with_program("tools/etcd", script("etcd Version: 3.4.23"));
    let chaos = |args: &str| chaos(&place, &args.split(' ').collect::<Vec<_>>(), &env);
    chaos("tools install").exits(0).prints("etcd 3.6.5");
    // The mirror lacks kubeadm's own patch.
    chaos("tools install --kubernetes 1.31").exits(0).prints("etcd 3.5.30");
    log.lock().unwrap().clear();
    chaos("tools install --kubernetes 1.34").exits(0).prints("etcd 3.6.5").prints("kube-apiserver 1.34.9");
    chaos("tools install --kubernetes 1.31 --keep-default")
        .exits(0)
        .prints("etcd 3.6.5")
        .prints("versions/kube-apiserver-1.31");
    chaos("tools install --etcd 3.4")
        .exits(0)
        .complains("with etcd 3.6, and this is 3.4.23, which has ended");
    chaos("doctor").prints("lacks versions kubeadm runs").prints("chaos tools install --etcd 3.6");
    assert_eq!(*log.lock().unwrap(), [""; 0]);
    assert_eq!(chaos("tools list").stdout.lines().count(), 6);

    let run = |name: &str, cluster: &str| {
        place.clone().with("s.yaml", format!("cluster: {cluster}\nphases: [{{for: 1s}}]"));
        chaos(&format!("run s.yaml --out {name}"))
    };
    for (etcd, kubernetes, picked) in
        [("3.5", "1.31", ["3.5.30", "1.31.2"]), ("3.6.5", "v1.34", ["3.6.5", "1.34.9"])]
    {
        run(etcd, &format!("{{etcd: {{version: {etcd}}}, apiserver: {{version: {kubernetes}}}}}"));
        let history = place.read(&format!("{etcd}/history.jsonl"));
        let start: serde_json::Value = serde_json::from_str(history.lines().next().unwrap()).unwrap();
        assert_eq!(["etcd", "kube-apiserver"].map(|name| &start["versions"][name]), picked);
    }
    run("a", "{apiserver: {version: 1.30}}")
        .exits(4)
        .complains("wants kube-apiserver 1.30, and this host has 1.31.2, 1.34.9")
        .complains("--kubernetes 1.30");
    run("b", "{etcd: {version: 3.5, binary: etcd}}").exits(2).complains("s.yaml:1");
}

#[test]
fn a_named_source_replaces_what_is_there_and_otherwise_that_stays_when_nothing_better_can_be_had() {
    let place = Place::new()
        .with_program("tools/etcd", script("etcd Version: 3.4.23"))
        .with_program("tools/kube-apiserver", script("Kubernetes v1.34.1"));
    let (empty, _) = mirror(Files::new());
    chaos(&place, &["tools", "install"], &empty).exits(0).prints("etcd 3.4.23").complains("which has ended");
    let from = ["tools", "install", "--from", "releases"];
    chaos(&place, &from, &empty).exits(4).complains("cannot install etcd");
    let (full, log) = mirror(releases());
    chaos(&place, &from, &full).exits(0).prints("etcd 3.6.5").prints("kube-apiserver 1.34.9");
    log.lock().unwrap().clear();
    chaos(&place, &from, &full).exits(0);
    assert_eq!(*log.lock().unwrap(), [""; 0]);
}

#[test]
fn releases_come_through_a_mirror_once_and_in_a_chosen_version() {
    let (files, place) = (releases(), Place::new());
    let (port, log) = serve(move |stream, log| answer(stream, &files, log));
    let env = [("CHAOS_TOOLS_MIRROR", format!("http://me:secret@127.0.0.1:{port}/"))];
    let ended = install(&place, &[], &env);
    ended.exits(0).prints("etcd 3.99.1").prints("kube-apiserver 1.34.9");
    assert!(place.0.join("tools/kubectl").exists() && !ended.stderr.contains("secret"));

    log.lock().unwrap().clear();
    install(&place, &[], &env).exits(0);
    assert_eq!(*log.lock().unwrap(), [""; 0]);
    install(&place, &["--kubernetes", "1.31"], &env).exits(0).prints("kube-apiserver 1.31.2");
    install(&place, &["--kubernetes", "1.30.1"], &env)
        .exits(4)
        .complains("404")
        .complains("install micromamba");
    install(&place, &[], &env).exits(0).prints("kube-apiserver 1.31.2");
}

#[test]
fn a_download_with_the_wrong_checksum_is_not_installed() {
    let (mut files, place) = (releases(), Place::new());
    files
        .iter_mut()
        .filter(|(path, _)| path.ends_with("kube-apiserver") || path.ends_with(".gz"))
        .for_each(|(_, file)| file.push(b'\n'));
    let (port, _) = serve(move |stream, log| answer(stream, &files, log));
    install(&place, &[], &[("CHAOS_TOOLS_MIRROR", format!("http://127.0.0.1:{port}"))])
        .exits(4)
        .complains("but its makers published");
    assert!(!place.0.join("tools/kube-apiserver").exists() && !place.0.join("tools/etcd").exists());
}

#[test]
fn downloads_go_through_a_proxy_and_trust_a_companys_own_authority() {
    let mut authority = rcgen::CertificateParams::new([]).unwrap();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate =
        rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap();
    let tls = Arc::new(
        tls.with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )
            .unwrap(),
    );

    // It opens each tunnel to itself, as an inspecting proxy does. The mirror's own port only listens.
    let (files, mirror) = (releases(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (proxy, log) = serve(move |mut stream, log| {
        log.lock().unwrap().extend(read_request(&mut stream));
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        answer(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &files, log);
    });
    let (place, mirror) = (Place::new().with("ca.pem", authority.pem()), mirror.local_addr().unwrap());
    let env = [
        ("CHAOS_TOOLS_MIRROR", format!("https://{mirror}")),
        ("HTTPS_PROXY", format!("http://127.0.0.1:{proxy}")),
        ("SSL_CERT_FILE", place.0.join("ca.pem").display().to_string()),
    ];
    install(&place, &[], &env[..2]).exits(4).complains("set SSL_CERT_FILE");
    install(&place, &[], &env).exits(0).prints("kube-apiserver 1.34.9");
    assert_eq!(log.lock().unwrap()[0], mirror.to_string());
}

#[test]
fn envoy_comes_from_its_makers_when_it_is_asked_for_or_first_needed() {
    let mut files = releases();
    for version in ["1.36.2", "1.38.3"] {
        let envoy = script(&format!("envoy  version: 0a1b/{version}/Clean/RELEASE/BoringSSL"));
        let release = format!("/github.com/envoyproxy/envoy/releases/download/v{version}");
        let build = format!("{version}-linux-{}", if ARCH == "arm64" { "aarch_64" } else { "x86_64" });
        let sums = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\n\n00  /tmp/bin/envoy-contrib-{build}\n{}  /tmp/bin/envoy-{build}\n",
            checksum(&envoy)
        );
        files.extend([
            (format!("{release}/checksums.txt.asc"), sums.into()),
            (format!("{release}/envoy-{build}"), envoy),
        ]);
    }
    let (env, _) = mirror(files);
    let place = Place::new();
    assert!(!install(&place, &[], &env).exits(0).stdout.contains("\nenvoy "));
    // These programs only print their versions, so the run ends there.
    chaos(&place, &["run", "envoy-panic"], &env).complains("getting envoy from");
    install(&place, &["envoy"], &env).exits(0).prints("envoy 1.36.2");
    install(&place, &["--envoy", "1.38.3"], &env).exits(0).prints("envoy 1.38.3");
    install(&place, &["--envoy", "1.39"], &env).exits(4).complains("whole version");
}
