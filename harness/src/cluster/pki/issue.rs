//! The run's own certificate authority. Its keys are ECDSA, which is quick.

use std::{
    cell::RefCell,
    fs,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};
use tokio_rustls::rustls::{RootCertStore, pki_types::PrivateKeyDer};

use super::{
    ETCD_AUTHORITY, Identity, LOAD_GROUP, Pki,
    expire::{SPARE, spare},
};
use crate::{
    cluster::tracing::TRACING_GROUP,
    lab::Backend,
    scenario::{Certificate, Group, Node, ObjectName, Program, SERVICE_NAMES, Tool, Topology},
};

impl Pki {
    pub fn create(lab: &dyn Backend, topology: &Topology) -> Result<Self> {
        let folder = lab.scratch().join("pki");
        fs::create_dir(&folder)?;
        fs::create_dir(folder.join(SPARE))?;
        let mut params = subject("chaos", &[], Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let authority = CertifiedIssuer::self_signed(params.clone(), KeyPair::generate()?)?;
        fs::write(folder.join("ca.crt"), authority.pem())?;
        fs::write(folder.join(ETCD_AUTHORITY), authority.pem())?;
        keep_both(&folder, "ca", &authority.pem(), &run_out(params).self_signed(authority.key())?.pem())?;
        fs::write(folder.join("ca.key"), authority.key().serialize_pem())?;
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;

        let tokens = KeyPair::generate()?;
        fs::write(folder.join("sa.key"), tokens.serialize_pem())?;
        fs::write(folder.join("sa.pub"), tokens.public_key_pem())?;

        let issue =
            |name: &str, groups: &[&str], hosts: Vec<String>| issue(&folder, &authority, name, groups, hosts);
        let mut servers = Vec::new();
        let (service, _) = topology.family().services();
        let is_server = |node: &Node| {
            *node != Node::CLIENT && !node.is_balancer() && !topology.runs(*node, Program::REPLICA)
        };
        let addresses = crate::lab::addresses(lab.hosts());
        for node in topology.nodes().into_iter().filter(is_server) {
            let ours = [node, Node::LB]
                .into_iter()
                .flat_map(|node| [node.to_string(), addresses[&node].to_string()]);
            let common =
                ["localhost", "127.0.0.1", "::1"].into_iter().chain(SERVICE_NAMES).map(str::to_owned);
            let hosts = ours.chain(common).chain([service.to_string()]).collect();
            servers.push((node, issue(&node.to_string(), &[], hosts)?));
        }
        // For a load balancer's own pages, in the one file that all kinds can read.
        issue("lb", &[], vec![Node::LB.to_string(), addresses[&Node::LB].to_string()])?;
        fs::write(
            folder.join("lb.pem"),
            [fs::read(folder.join("lb.crt"))?, fs::read(folder.join("lb.key"))?].concat(),
        )?;
        for tool in Tool::CONTROLLERS {
            if topology
                .group(Group::ControlPlanes)
                .into_iter()
                .any(|node| topology.runs(node, tool.program()))
            {
                issue(&format!("system:{tool}"), &[], Vec::new())?;
            }
        }
        issue("etcdctl", &[], Vec::new())?;
        let pki = Self {
            admin: issue("admin", &["system:masters"], Vec::new())?,
            user: issue("chaos", &[LOAD_GROUP, TRACING_GROUP], Vec::new())?,
            backends: servers.iter().map(|(node, identity)| (identity.certificate.clone(), *node)).collect(),
            servers,
            roots: Arc::new(roots),
            folder,
            etcd: None,
            authority: Some(authority),
            expired: RefCell::default(),
            expiry: Rc::default(),
        };
        for node in topology.nodes() {
            for which in Certificate::ALL.into_iter().filter(|which| which.is_on(node, topology)) {
                pki.put_in_place(node, which)?;
            }
        }
        Ok(pki)
    }

    /// Fills a folder as a TLS Secret would, for a program that serves these Services.
    pub fn issue_for_services(&self, services: &[&ObjectName], folder: &Path) -> Result<()> {
        let authority = self.authority.as_ref().context("the cluster's CA is not the run's own")?;
        let names = |ObjectName { namespace, name }: &&ObjectName| {
            ["svc", "svc.cluster.local"].map(|domain| format!("{name}.{namespace}.{domain}"))
        };
        fs::create_dir_all(folder)?;
        issue(folder, authority, "tls", &[], services.iter().flat_map(names).collect())?;
        Ok(fs::write(folder.join("ca.crt"), authority.pem())?)
    }

    /// In PEM. Empty unless it is the run's own.
    pub fn authority(&self) -> String {
        self.authority.as_ref().map(CertifiedIssuer::pem).unwrap_or_default()
    }
}

fn subject(name: &str, groups: &[&str], hosts: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // rcgen keeps one value for each type, so a second organization goes by its number.
    for (kind, group) in
        [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])].into_iter().zip(groups)
    {
        params.distinguished_name.push(kind, *group);
    }
    Ok(params)
}

fn issue(
    folder: &Path,
    authority: &CertifiedIssuer<'_, KeyPair>,
    name: &str,
    groups: &[&str],
    hosts: Vec<String>,
) -> Result<Identity> {
    let mut params = subject(name, groups, hosts)?;
    // An etcd member is a client of its peers, and of itself for the JSON gateway.
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = params.signed_by(&key, authority)?;
    fs::write(folder.join(format!("{name}.crt")), certificate.pem())?;
    fs::write(folder.join(format!("{name}.key")), key.serialize_pem())?;
    let expired = run_out(params).signed_by(&key, authority)?;
    if folder.join(SPARE).exists() {
        keep_both(folder, name, &certificate.pem(), &expired.pem())?;
    }
    Ok(Identity {
        certificate: certificate.der().clone(),
        key: PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        expired: Some(expired.der().clone()),
    })
}

/// As if it had ended an hour ago.
fn run_out(mut params: CertificateParams) -> CertificateParams {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + now.saturating_sub(Duration::from_secs(3600));
    params
}

fn keep_both(folder: &Path, name: &str, valid: &str, expired: &str) -> Result<()> {
    fs::write(spare(folder, name, false), valid)?;
    Ok(fs::write(spare(folder, name, true), expired)?)
}
