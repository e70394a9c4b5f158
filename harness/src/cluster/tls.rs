//! A client's side of TLS.

use std::{cell::Cell, io, net::SocketAddr, rc::Rc};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        self, CertificateError,
        pki_types::{CertificateDer, ServerName},
    },
};

use crate::scenario::Node;

#[derive(Clone)]
pub struct Tls {
    pub(super) connector: TlsConnector,
    /// What the certificate must be for, if not the address.
    pub(super) name: Option<ServerName<'static>>,
    pub(super) backends: Rc<[(CertificateDer<'static>, Node)]>,
    /// For a client whose certificates a fault can make run out: which have, and the connector for when its own has.
    pub(super) expiry: Option<(Rc<Expiry>, TlsConnector)>,
}

/// Which of the clients' certificates have run out.
#[derive(Default)]
pub(super) struct Expiry {
    pub own: Cell<bool>,
    pub authority: Cell<bool>,
}

impl Tls {
    pub(super) fn is_expired(&self) -> bool {
        self.expiry.as_ref().is_some_and(|(expiry, _)| expiry.own.get())
    }

    pub(super) async fn connect(
        &self,
        stream: TcpStream,
        address: SocketAddr,
    ) -> io::Result<TlsStream<TcpStream>> {
        let connector =
            self.expiry.as_ref().filter(|_| self.is_expired()).map_or(&self.connector, |(_, other)| other);
        let stream = connector.connect(self.name.clone().unwrap_or(address.ip().into()), stream).await?;
        // Go looks at an authority's dates, and rustls does not.
        if self.expiry.as_ref().is_some_and(|(expiry, _)| expiry.authority.get()) {
            return Err(io::Error::other(rustls::Error::from(CertificateError::Expired)));
        }
        Ok(stream)
    }
}

/// What TLS had against a peer's certificate.
pub(super) fn certificate_error(error: &io::Error) -> Option<&CertificateError> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(error) => Some(error),
        _ => None,
    }
}
