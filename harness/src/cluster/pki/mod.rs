//! The TLS of a run's clients and services, on certificates of its own or on an attached cluster's.
//!
//! Keys are only ever in memory.

mod expire;
mod issue;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rcgen::{CertifiedIssuer, KeyPair};
use serde_json::{Value, json};
use tokio_rustls::rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions,
    client::Resumption,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    time_provider::TimeProvider,
};

use super::tls::{Expiry, Tls};
use crate::scenario::{Certificate, Http, Node, User};

/// The group of the user that the load runs as.
pub const LOAD_GROUP: &str = "chaos:load";

/// As with kubeadm, etcd trusts an authority in a file of its own, which `expire` leaves alone.
pub const ETCD_AUTHORITY: &str = "etcd-ca.crt";

/// kubeadm puts it in each apiserver's certificate, which does not have the load balancer's address.
const KUBEADM_API_NAME: &str = "kubernetes";

pub struct Pki {
    folder: PathBuf,
    roots: Arc<RootCertStore>,
    /// Each control plane's certificate, by which a client knows the backend that it reached.
    backends: Rc<[(CertificateDer<'static>, Node)]>,
    servers: Vec<(Node, Identity)>,
    admin: Identity,
    user: Identity,
    /// An attached cluster's etcd has an authority of its own.
    etcd: Option<(Arc<RootCertStore>, Identity)>,
    authority: Option<CertifiedIssuer<'static, KeyPair>>,
    /// How many faults hold each certificate expired.
    expired: RefCell<BTreeMap<(Node, Certificate), u32>>,
    expiry: Rc<Expiry>,
}

/// An attached cluster's certificates and keys, in PEM.
pub struct Borrowed {
    pub authority: String,
    pub admin: Pair,
    pub user: Pair,
    pub apiservers: Vec<(Node, String)>,
    pub etcd_authority: String,
    pub etcd: Pair,
}

#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

struct Identity {
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
    /// The same certificate, but run out. A borrowed one has none.
    expired: Option<CertificateDer<'static>>,
}

impl Pki {
    /// With `scratch`, the files that users' commands need are written there.
    pub fn borrow(scratch: Option<&Path>, from: &Borrowed) -> Result<Self> {
        let folder = scratch.map(|scratch| scratch.join("pki"));
        if let Some(folder) = &folder {
            fs::create_dir(folder)?;
            for (name, text) in [
                ("ca.crt", &from.authority),
                ("admin.crt", &from.admin.certificate),
                ("admin.key", &from.admin.key),
            ] {
                fs::write(folder.join(name), text)?;
            }
        }
        let certificate = |text: &str| {
            CertificateDer::from_pem_slice(text.as_bytes())
                .context("one of the cluster's certificates is not PEM")
        };
        let roots = |text: &str| {
            let mut roots = RootCertStore::empty();
            roots.add(certificate(text)?)?;
            anyhow::Ok(Arc::new(roots))
        };
        let identity = |pair: &Pair| {
            let identity = Identity {
                certificate: certificate(&pair.certificate)?,
                key: PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?,
                expired: None,
            };
            identity
                .config(roots(&from.authority)?)
                .context("one of the cluster's keys cannot be used")
                .map(|_| identity)
        };
        let backends = from.apiservers.iter().map(|(node, text)| Ok((certificate(text)?, *node)));
        Ok(Self {
            folder: folder.unwrap_or_default(),
            roots: roots(&from.authority)?,
            backends: backends.collect::<Result<_>>()?,
            servers: Vec::new(),
            admin: identity(&from.admin)?,
            user: identity(&from.user)?,
            etcd: Some((roots(&from.etcd_authority)?, identity(&from.etcd)?)),
            authority: None,
            expired: RefCell::default(),
            expiry: Rc::default(),
        })
    }

    /// Such as `ca.crt`, `cp1.key` or `admin.crt`.
    pub fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// The `user` of a kubeconfig, for one whose certificate is in a file.
    pub fn kubeconfig_user(&self, name: &str) -> Value {
        json!({"client-certificate": self.file(&format!("{name}.crt")), "client-key": self.file(&format!("{name}.key"))})
    }

    /// The name to expect in an apiserver's certificate, where that lacks the load balancer's address.
    pub fn api_name(&self) -> Option<&'static str> {
        self.etcd.is_some().then_some(KUBEADM_API_NAME)
    }

    /// For a load, or whatever stands in for a client.
    pub fn client(&self, user: User, http: Http) -> Tls {
        let identity = if user == User::Admin { &self.admin } else { &self.user };
        let certificate = identity.expired.clone().unwrap_or(identity.certificate.clone());
        let expired = Identity { certificate, key: identity.key.clone_key(), expired: None };
        self.expiring(identity.known_config(&self.roots), expired.known_config(&self.roots), http)
    }

    /// For a client that has a token.
    pub fn client_without_certificate(&self, http: Http) -> Tls {
        self.expiring(self.config_without_certificate(), self.config_without_certificate(), http)
    }

    fn expiring(&self, config: ClientConfig, expired: ClientConfig, http: Http) -> Tls {
        let other = self.tls(expired, http, None).connector;
        Tls { expiry: Some((self.expiry.clone(), other)), ..self.tls(config, http, self.api_name()) }
    }

    /// For the harness itself, as an admin. It trusts a server whose certificate a fault has made run out.
    pub fn own(&self, http: Http) -> Tls {
        self.timeless(self.admin.known_config(&self.roots), http)
    }

    pub fn own_without_certificate(&self, http: Http) -> Tls {
        self.timeless(self.config_without_certificate(), http)
    }

    fn timeless(&self, mut config: ClientConfig, http: Http) -> Tls {
        if self.authority.is_some() {
            config.time_provider = Arc::new(LongAgo);
        }
        self.tls(config, http, self.api_name())
    }

    pub fn config_without_certificate(&self) -> ClientConfig {
        builder(ClientConfig::builder_with_provider)
            .with_root_certificates(self.roots.clone())
            .with_no_client_auth()
    }

    /// Each server's certificate, by which a client knows it.
    pub fn backends(&self) -> &[(CertificateDer<'static>, Node)] {
        &self.backends
    }

    pub fn etcd_client(&self) -> Tls {
        match &self.etcd {
            Some((roots, identity)) => self.tls(identity.known_config(roots), Http::One, Some("localhost")),
            None => self.own(Http::One),
        }
    }

    fn tls(&self, mut config: ClientConfig, http: Http, name: Option<&'static str>) -> Tls {
        config.alpn_protocols = vec![if http == Http::Two { b"h2".to_vec() } else { b"http/1.1".to_vec() }];
        // client-go resumes no sessions, so a new connection costs it a whole handshake.
        config.resumption = Resumption::disabled();
        Tls {
            connector: Arc::new(config).into(),
            name: name.and_then(|name| name.try_into().ok()),
            backends: self.backends.clone(),
            expiry: None,
        }
    }

    pub fn server(&self, node: Node) -> Option<Arc<ServerConfig>> {
        let (_, Identity { certificate, key, .. }) = self.servers.iter().find(|(owner, _)| *owner == node)?;
        builder(ServerConfig::builder_with_provider)
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], key.clone_key())
            .ok()
            .map(Arc::new)
    }
}

/// A time at which every certificate of the run's own is valid.
#[derive(Debug)]
struct LongAgo;

impl TimeProvider for LongAgo {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(1_000_000_000)))
    }
}

impl Identity {
    fn known_config(&self, roots: &Arc<RootCertStore>) -> ClientConfig {
        self.config(roots.clone()).expect("the key is ours, or was tried")
    }

    fn config(&self, roots: Arc<RootCertStore>) -> Result<ClientConfig> {
        let builder = builder(ClientConfig::builder_with_provider).with_root_certificates(roots);
        Ok(builder.with_client_auth_cert(vec![self.certificate.clone()], self.key.clone_key())?)
    }
}

fn builder<Side: ConfigSide>(
    start: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    start(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
}
