//! Further ports on each control plane, which answer any HTTP request with one status.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use http::StatusCode;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use super::RunContext;
use crate::scenario::{Node, Service};

pub async fn start(run: &RunContext, node: Node, service: &Service) -> Result<()> {
    let host = run.lab.host(node);
    let listener = host.namespace.listen(SocketAddr::new(host.address, service.port.get())).await;
    let listener = listener.with_context(|| format!("cannot serve port {} on {node}", service.port))?;
    let tls = run.pki.server(node).filter(|_| service.tls).map(TlsAcceptor::from);
    let status = StatusCode::from_u16(service.status)?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            };
            let tls = tls.clone();
            tokio::spawn(async move {
                match tls {
                    None => answer(stream, status).await,
                    Some(tls) => answer(tls.accept(stream).await.ok()?, status).await,
                }
            });
        }
    });
    Ok(())
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, status: StatusCode) -> Option<()> {
    let respond = service_fn(async |_| {
        let mut response = http::Response::new(String::new());
        *response.status_mut() = status;
        Ok::<_, Infallible>(response)
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), respond).await.ok()
}
