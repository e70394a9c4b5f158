//! One connection of a program's, and its twin to the load balancer. What befalls either is done to the other.

use std::{
    cell::RefCell,
    io::{self, ErrorKind},
    net::{Shutdown, SocketAddr},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use socket2::{SockRef, Socket};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    task::{spawn_blocking, spawn_local},
    time::{sleep, timeout},
};
use tokio_rustls::{
    LazyConfigAcceptor, TlsConnector, client,
    rustls::{
        ClientConfig, ServerConfig,
        client::Resumption,
        pki_types::{CertificateDer, ServerName},
        server::Acceptor,
    },
    server,
};

use super::{
    Ledger,
    exchanges::{Exchanges, Follower, Side},
    http1::Http1,
    http2::Http2,
    ledger::Failure,
    mediator::Mediator,
    upstream::Upstream,
};
use crate::{
    cluster::Pki,
    lab::{
        gate::{Gate, Syn},
        sockets,
    },
    scenario::Node,
};

/// How often it looks whether the program still waits for a connection.
const LOOK_EVERY: Duration = Duration::from_millis(50);
const ACCEPT_LIMIT: Duration = Duration::from_secs(1);
/// As long as the kernel waits for the peer of a closed socket.
const CLOSE_LIMIT: Duration = Duration::from_secs(60);
/// By then a program has set its socket's options.
const OPTIONS_SET: Duration = Duration::from_millis(250);
/// One TLS record.
const BUFFER: usize = 16 << 10;

/// What it needs to be a client of each apiserver, and to stand in for it.
pub struct Certificates {
    client: ClientConfig,
    servers: Vec<(CertificateDer<'static>, Node, Arc<ServerConfig>)>,
}

pub struct Relay {
    pub gate: Gate,
    balancer: SocketAddr,
    certificates: Certificates,
    ledger: Arc<Ledger>,
    /// Each connection whose twin lacks its timeouts so far: the program's end, and the twin.
    fresh: RefCell<Vec<(SocketAddr, std::sync::Weak<Socket>)>>,
}

/// The sockets under the two TLS streams.
struct Sockets {
    program: Socket,
    server: Arc<Socket>,
}

type Streams = (server::TlsStream<TcpStream>, client::TlsStream<TcpStream>);

impl Certificates {
    pub fn of(pki: &Pki) -> Self {
        let mut client = pki.config_without_certificate();
        client.resumption = Resumption::disabled();
        let servers = pki
            .backends()
            .iter()
            .filter_map(|(certificate, node)| Some((certificate.clone(), *node, pki.server(*node)?)));
        Self { client, servers: servers.collect() }
    }
}

impl Relay {
    pub fn new(gate: Gate, balancer: SocketAddr, certificates: Certificates, ledger: Arc<Ledger>) -> Self {
        Self { gate, balancer, certificates, ledger, fresh: RefCell::default() }
    }

    /// Sees a connection from its SYN to its end. It calls `answered` once the SYN no longer waits.
    pub async fn carry(&self, syn: &Syn, answered: impl FnOnce()) {
        let ticket = self.ledger.begin_connecting();
        let connected = self.connect(syn).await;
        answered();
        let (program, server, sockets) = match connected {
            Ok(connected) => connected,
            Err(failure) => return self.ledger.fail(ticket, failure),
        };
        let has_left = || {
            sockets
                .program
                .peek(&mut [std::mem::MaybeUninit::uninit()])
                .map_or_else(|error| error.kind() != ErrorKind::WouldBlock, |length| length == 0)
        };
        let greeted = tokio::select! {
            greeted = self.greet(program, server, &sockets) => greeted,
            () = until(has_left) => Err(Failure::Abandoned),
        };
        match greeted {
            Ok((streams, backend)) => {
                let exchanges = Exchanges::new(self.ledger.clone(), backend, self.ledger.connected(ticket));
                self.pass(streams, &sockets, exchanges).await;
            }
            Err(failure) => self.ledger.fail(ticket, failure),
        }
    }

    /// The program's handshake ends as that of the twin does: accepted, refused or never.
    async fn connect(&self, syn: &Syn) -> Result<(TcpStream, TcpStream, Sockets), Failure> {
        let server = tokio::select! {
            server = TcpStream::connect(self.balancer) => server,
            () = until(|| syn.is_given_up()) => return Err(Failure::Abandoned),
        };
        let failed = |error: io::Error| Failure::Cut(format!("cannot connect: {error}"));
        let server = server.inspect_err(|_| _ = self.gate.refuse(syn)).map_err(failed)?;
        let program = timeout(ACCEPT_LIMIT, self.gate.admit(syn))
            .await
            .map_err(|_| Failure::Abandoned)?
            .map_err(failed)?;
        let share = || {
            server.set_nodelay(true)?;
            let sockets = Sockets {
                program: SockRef::from(&program).try_clone()?,
                server: SockRef::from(&server).try_clone()?.into(),
            };
            self.fresh.borrow_mut().push((program.peer_addr()?, Arc::downgrade(&sockets.server)));
            Ok(sockets)
        };
        let sockets = share().map_err(failed)?;
        Ok((program, server, sockets))
    }

    /// Offers the server what the program offers, and answers as the server did.
    async fn greet(
        &self,
        program: TcpStream,
        server: TcpStream,
        sockets: &Sockets,
    ) -> Result<(Streams, Node), Failure> {
        let failed = |side: Side| move |error: io::Error| sockets.pass_on(side, &error, "TLS failed");
        let hello =
            LazyConfigAcceptor::new(Acceptor::default(), program).await.map_err(failed(Side::Program))?;
        let offer = hello.client_hello();
        let name = offer.server_name().and_then(|name| ServerName::try_from(name.to_owned()).ok());
        let mut config = self.certificates.client.clone();
        config.alpn_protocols = offer.alpn().into_iter().flatten().map(<[u8]>::to_vec).collect();
        let server = TlsConnector::from(Arc::new(config))
            .connect(name.unwrap_or(self.balancer.ip().into()), server)
            .await;
        let server = server.map_err(failed(Side::Server))?;

        let (_, session) = server.get_ref();
        let presented = session.peer_certificates().and_then(<[_]>::first);
        let known = self.certificates.servers.iter().find(|(certificate, ..)| Some(certificate) == presented);
        let (_, backend, config) = known.ok_or(Failure::Cut("no apiserver answered".to_owned()))?;
        let mut config = ServerConfig::clone(config);
        config.alpn_protocols = session.alpn_protocol().into_iter().map(<[u8]>::to_vec).collect();
        let program = hello.into_stream(config.into()).await.map_err(failed(Side::Program))?;
        Ok(((program, server), *backend))
    }

    /// Straight to the twin or, where a fault may aim at the requests, through a mediator.
    async fn pass(&self, (program, server): Streams, sockets: &Sockets, exchanges: Exchanges) {
        let is_http2 = server.get_ref().1.alpn_protocol() == Some(b"h2");
        let follower = RefCell::new(if is_http2 {
            Follower::new(Http2::default(), exchanges)
        } else {
            Follower::new(Http1::default(), exchanges)
        });
        let Some(aims) = self.ledger.aims.clone() else {
            return pass(program, server, sockets, &follower, None).await;
        };
        let mediator = Mediator { aims, ledger: self.ledger.clone(), tls: self.certificates.client.clone() };
        let Ok((upstream, running)) = Upstream::over(server, is_http2).await else { return };
        let upstream = Rc::new(upstream);
        let (near, far) = tokio::io::duplex(4 * BUFFER);
        let mediation = spawn_local(mediator.serve(far, upstream.clone(), running));
        pass(program, near, sockets, &follower, Some(&upstream)).await;
        mediation.abort();
    }

    /// The kernel answers the program's keep-alives itself. So each twin gets the same, and dies when they would fail.
    pub async fn keep_copying_timeouts(&self) {
        loop {
            let fresh = self.fresh.take();
            sleep(OPTIONS_SET).await;
            let twins: Vec<(SocketAddr, Arc<Socket>)> =
                fresh.into_iter().filter_map(|(end, twin)| Some((end, twin.upgrade()?))).collect();
            let Some(pid) = self.ledger.pid().filter(|_| !twins.is_empty()) else { continue };
            let copy = move |end: sockets::End| {
                twins
                    .iter()
                    .filter(|(local, _)| *local == end.local)
                    .try_for_each(|(_, twin)| end.copy_timeouts(twin))
            };
            if let Ok(Err(error)) = spawn_blocking(move || sockets::visit(&[pid], copy)).await {
                self.ledger.doubt(&format!("its keep-alives could not be passed on: {error:#}"));
            }
        }
    }
}

impl Sockets {
    /// Ends the other side's connection as this side's ended.
    fn pass_on(&self, side: Side, error: &io::Error, step: &str) -> Failure {
        let other = if side == Side::Program { &*self.server } else { &self.program };
        let is_reset = error.raw_os_error().is_some();
        let _ =
            if is_reset { other.set_linger(Some(Duration::ZERO)) } else { other.shutdown(Shutdown::Write) };
        match error.kind() {
            _ if side == Side::Program && error.kind() != ErrorKind::InvalidData => Failure::Abandoned,
            ErrorKind::UnexpectedEof => Failure::Cut(format!("{step}: unexpected EOF")),
            _ => Failure::Cut(format!("{step}: {error}")),
        }
    }
}

async fn until(holds: impl Fn() -> bool) {
    sleep(LOOK_EVERY).await;
    while !holds() {
        sleep(LOOK_EVERY).await;
    }
}

async fn pass(
    program: impl AsyncRead + AsyncWrite,
    server: impl AsyncRead + AsyncWrite,
    sockets: &Sockets,
    follower: &RefCell<Follower>,
    upstream: Option<&Upstream>,
) {
    let (from_program, to_program) = tokio::io::split(program);
    let (from_server, to_server) = tokio::io::split(server);
    let end = |(side, error): (Side, io::Error)| {
        follower.borrow_mut().end(side, sockets.pass_on(side, &error, "the connection failed"));
        error.kind() == ErrorKind::UnexpectedEof
    };
    let mut up = Box::pin(copy(from_program, to_server, Side::Program, follower, upstream));
    let mut down = Box::pin(copy(from_server, to_program, Side::Server, follower, None));
    // After a FIN from one side, the other may still send.
    tokio::select! {
        ended = &mut up => if end(ended) {
            let _ = timeout(CLOSE_LIMIT, down).await.map(end);
        },
        ended = &mut down => if end(ended) {
            end(up.await);
        },
    }
}

/// Returns the side that ended it, and how. A FIN is an `UnexpectedEof`, with TLS's own goodbye passed on or without.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    side: Side,
    follower: &RefCell<Follower>,
    upstream: Option<&Upstream>,
) -> (Side, io::Error) {
    let mut buffer = vec![0; BUFFER];
    loop {
        let bytes = match from.read(&mut buffer).await {
            Ok(0) => {
                let _ = to.shutdown().await;
                return (side, ErrorKind::UnexpectedEof.into());
            }
            Ok(length) => &buffer[..length],
            Err(error) => return (side, error),
        };
        follower.borrow_mut().read(side, bytes);
        // A mediator answers a ping itself, so it gets to see one only once the server has answered ours.
        if let Some(upstream) = upstream.filter(|_| follower.borrow_mut().take_ping()) {
            upstream.ping().await;
        }
        if let Err(error) = to.write_all(bytes).await.and(to.flush().await) {
            return (side.other(), error);
        }
    }
}
