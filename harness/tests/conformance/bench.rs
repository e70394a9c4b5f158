//! Three nodes on a real bridge, and ways to send traffic between them.

use std::{
    net::{IpAddr, SocketAddr},
    process::Command,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use chaos::{
    lab::{
        native::wiring::Wiring,
        network::{Effect, Network, Route, ShaperChoice},
    },
    scenario::{IpFamily, Node, Topology},
};
use futures_util::TryStreamExt;
use rtnetlink::packet_route::neighbour::NeighbourState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub const A: Node = Node::control_plane(1);
pub const B: Node = Node::control_plane(2);
pub const C: Node = Node::control_plane(3);
/// Set where the test may make namespaces: in the sandbox, or in the guest.
const INSIDE: &str = "CHAOS_TEST_INSIDE";

/// Runs a case inside the product's own sandbox, so that it needs no root.
pub fn run(name: &str, case: impl AsyncFnOnce(ShaperChoice)) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    if std::env::var_os(INSIDE).is_some() {
        let shaper = if name.starts_with("netem") { ShaperChoice::Netem } else { ShaperChoice::Userspace };
        return tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(case(shaper));
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command.arg("__sandbox").arg(std::env::current_exe().unwrap()).args([
        name,
        "--exact",
        "--include-ignored",
    ]);
    let output = command.env(INSIDE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

pub struct Bench {
    pub wiring: Wiring,
    pub network: Network,
}

/// Datagrams to send. A port of 0 is any.
#[derive(Clone, Copy)]
pub struct Flow {
    pub from: (Node, u16),
    pub to: (Node, u16),
    pub count: usize,
    pub size: usize,
    /// How many go out each millisecond.
    pub burst: usize,
    /// How long to listen after the last has gone out.
    pub linger: Duration,
}

/// Each datagram's number and its delay in milliseconds, in the order of arrival.
pub struct Arrivals(pub Vec<(usize, f64)>);

pub fn flow(from: Node, to: Node, count: usize) -> Flow {
    Flow { from: (from, 0), to: (to, 0), count, size: 64, burst: 1, linger: Duration::from_millis(500) }
}

impl Bench {
    pub async fn new(shaper: ShaperChoice, family: IpFamily, single_packets: bool) -> Self {
        let wiring = Wiring::build(&Topology::bare([A, B, C], family), single_packets).await.unwrap();
        let network = Network::new(wiring.hosts.clone(), shaper, 7).await.unwrap();
        assert_eq!(network.shaper(), format!("{shaper:?}").to_lowercase());
        Self { wiring, network }
    }

    /// With one effect on everything from A to B.
    pub async fn with(shaper: ShaperChoice, effect: Effect) -> Self {
        let bench = Self::new(shaper, IpFamily::Ipv4, true).await;
        bench.impair(1, A, B, None, effect).await;
        bench
    }

    pub async fn impair(&self, id: u32, from: Node, to: Node, port: Option<u16>, effect: Effect) {
        self.network
            .impair(id, [(Route { from, to, port, larger_than: None }, effect)].into())
            .await
            .unwrap();
    }

    pub fn address(&self, (node, port): (Node, u16)) -> SocketAddr {
        SocketAddr::new(self.wiring.hosts[&node].address, port)
    }

    /// Gives the address to one node alone. All forget who had it, as they do when its new holder announces it.
    pub async fn move_address(&self, address: IpAddr, to: Node) {
        for (&node, host) in &self.wiring.hosts {
            let open = || {
                rtnetlink::new_connection().map(|(connection, handle, _)| (tokio::spawn(connection), handle))
            };
            let (_, netlink) = host.namespace.enter(open).await.unwrap();
            let held = netlink.address().get().set_address_filter(address).execute();
            for found in held.try_collect::<Vec<_>>().await.unwrap() {
                netlink.address().del(found).execute().await.unwrap();
            }
            for entry in netlink.neighbours().get().execute().try_collect::<Vec<_>>().await.unwrap() {
                if ![NeighbourState::Permanent, NeighbourState::Noarp].contains(&entry.header.state) {
                    netlink.neighbours().del(entry).execute().await.unwrap();
                }
            }
            if node == to {
                let link =
                    netlink.link().get().match_name("eth0".to_owned()).execute().try_next().await.unwrap();
                netlink.address().add(link.unwrap().header.index, address, 32).execute().await.unwrap();
            }
        }
    }

    pub async fn send(&self, flow: Flow) -> Arrivals {
        self.exchange(flow, usize::MAX).await
    }

    /// The shortest delay of a few datagrams, all of which must arrive.
    pub async fn delay(&self, from: (Node, u16), to: (Node, u16)) -> f64 {
        let arrivals =
            self.exchange(Flow { from, to, linger: Duration::from_secs(5), ..flow(A, B, 15) }, 15).await;
        assert_eq!(arrivals.0.len(), 15);
        arrivals.quantile(0.0)
    }

    async fn exchange(&self, flow: Flow, enough: usize) -> Arrivals {
        let bind = async |end: (Node, u16)| {
            self.wiring.hosts[&end.0].namespace.bind_udp(self.address(end)).await.unwrap()
        };
        let (sender, receiver) = (bind(flow.from).await, bind(flow.to).await);
        socket2::SockRef::from(&receiver).set_recv_buffer_size(4 << 20).unwrap();
        let (origin, mut arrivals) = (Instant::now(), Vec::new());
        let payload = |number: u64, sent: u64| {
            let words = [number, sent, !(number ^ sent)].map(u64::to_le_bytes).concat();
            words.into_iter().cycle().take(flow.size).collect::<Vec<u8>>()
        };
        let send = async {
            for number in 0..flow.count {
                sender.writable().await.unwrap();
                sender
                    .send_to(
                        &payload(number as u64, origin.elapsed().as_micros() as u64),
                        receiver.local_addr().unwrap(),
                    )
                    .await
                    .unwrap();
                if (number + 1) % flow.burst == 0 {
                    tokio::time::sleep(Duration::from_micros(500)).await;
                }
            }
            tokio::time::sleep(flow.linger).await;
        };
        let receive = async {
            let mut buffer = [0; 2000];
            while arrivals.len() < enough {
                let length = receiver.recv(&mut buffer).await.unwrap();
                let word = |index: usize| u64::from_le_bytes(buffer.as_chunks().0[index]);
                assert_eq!(buffer[..length], payload(word(0), word(1)), "a damaged datagram was delivered");
                arrivals
                    .push((word(0) as usize, (origin.elapsed().as_micros() as u64 - word(1)) as f64 / 1e3));
            }
        };
        tokio::select! { () = send => {}, () = receive => {} }
        Arrivals(arrivals)
    }

    /// Sends bytes from A to B over TCP, and returns the mean size of the frames that reached B.
    pub async fn transfer(&self, size: usize) -> u64 {
        let (from, to) = (&self.wiring.hosts[&A].namespace, &self.wiring.hosts[&B].namespace);
        let listener = to.listen(self.address((B, 0))).await.unwrap();
        let data: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        let send = async {
            let mut stream = from.connect(listener.local_addr().unwrap()).await.unwrap();
            stream.write_all(&data).await.unwrap();
        };
        let mut received = Vec::new();
        let receive = async { listener.accept().await.unwrap().0.read_to_end(&mut received).await.unwrap() };
        tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(send, receive) }).await.unwrap();
        assert!(received == data, "the stream arrived changed");

        let devices = to.enter(|| std::fs::read_to_string("/proc/thread-self/net/dev")).await.unwrap();
        let counters = devices.lines().find_map(|line| line.trim().strip_prefix("eth0:")).unwrap();
        let counters: Vec<u64> = counters.split_whitespace().map(|count| count.parse().unwrap()).collect();
        counters[0] / counters[1]
    }
}

impl Arrivals {
    pub fn quantile(&self, share: f64) -> f64 {
        let mut delays: Vec<f64> = self.0.iter().map(|arrival| arrival.1).collect();
        delays.sort_by(f64::total_cmp);
        delays[((delays.len() - 1) as f64 * share) as usize]
    }
}
