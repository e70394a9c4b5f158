//! Swaps a certificate for one that has run out, and back. Each use of a certificate has a file of its own.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tokio_rustls::rustls::{
    CertificateError,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::{Identity, Pki};
use crate::{
    cluster::tls::{Tls, certificate_error},
    lab::Namespace,
    scenario::{Certificate, Http, Node},
};

/// The folder that has each certificate both as it should be and run out.
pub(super) const SPARE: &str = "spare";

pub(super) fn spare(folder: &Path, name: &str, is_expired: bool) -> PathBuf {
    folder.join(SPARE).join(format!("{name}.{}", if is_expired { "expired" } else { "valid" }))
}

impl Pki {
    pub fn file_on(&self, node: Node, which: Certificate) -> String {
        self.file(&match (node, which) {
            (Node::CLIENT, Certificate::Ca) => "ca.crt".to_owned(),
            (Node::CLIENT, _) => "admin.crt".to_owned(),
            _ => format!("{node}-{which}.crt"),
        })
    }

    /// It stays so until `renew` has been called as often.
    pub fn expire(&self, node: Node, which: Certificate) -> Result<()> {
        *self.expired.borrow_mut().entry((node, which)).or_default() += 1;
        self.put_in_place(node, which)
    }

    pub fn renew(&self, node: Node, which: Certificate) -> Result<()> {
        self.expired.borrow_mut().entry((node, which)).and_modify(|holds| *holds -= 1);
        self.put_in_place(node, which)
    }

    pub fn is_expired(&self, node: Node, which: Certificate) -> bool {
        self.expired.borrow().get(&(node, which)).is_some_and(|holds| *holds > 0)
    }

    pub(super) fn put_in_place(&self, node: Node, which: Certificate) -> Result<()> {
        self.expiry.own.set(self.is_expired(Node::CLIENT, Certificate::Client));
        self.expiry.authority.set(self.is_expired(Node::CLIENT, Certificate::Ca));
        let name = match (node, which) {
            (_, Certificate::Ca) => "ca".to_owned(),
            (Node::CLIENT, _) => "admin".to_owned(),
            _ => node.to_string(),
        };
        // A program that reads the file at any moment must find a whole one.
        let pending = self.folder.join("pending");
        fs::copy(spare(&self.folder, &name, self.is_expired(node, which)), &pending)?;
        Ok(fs::rename(pending, self.file_on(node, which))?)
    }

    /// As a node's apiserver would dial etcd now.
    pub fn apiserver_as_client(&self, node: Node) -> Result<Tls> {
        let (_, own) =
            self.servers.iter().find(|(owner, _)| *owner == node).context("it has no certificate")?;
        let certificate = CertificateDer::from_pem_file(self.file_on(node, Certificate::Client))?;
        let identity = Identity { certificate, key: own.key.clone_key(), expired: None };
        Ok(self.timeless(identity.config(self.roots.clone())?, Http::One))
    }

    /// Whether a handshake finds the certificate of a server run out.
    pub async fn is_served_expired(&self, from: &Namespace, address: SocketAddr) -> Result<bool> {
        let tls = self.tls(self.admin.known_config(&self.roots), Http::One, None);
        let stream = from.connect(address).await.context("cannot connect")?;
        let Err(error) = tls.connect(stream, address).await else { return Ok(false) };
        match certificate_error(&error) {
            Some(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => Ok(true),
            _ => Err(error).context("TLS failed"),
        }
    }
}
