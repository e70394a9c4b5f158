//! The shaper for kernels without netem: one thread that reads frames at the far end of every lane,
//! holds them, and writes them back.
//!
//! A delay counts from the kernel's stamp on the frame, so a wait for a core before reading it is not added,
//! unless it is longer than `OLDEST_STAMP`.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::AsRawFd,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::sys::{
    epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags},
    socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt::ReceiveTimestampns},
};
use socket2::Socket;

use super::{Effect, End, Lane, QUEUE_LIMIT, Reading, Shaper, fate::Fate};
use crate::lab::{sys, timer::Alarm};

/// Small buffers drop packets unasked.
const SOCKET_BUFFER: i32 = 16 << 20;
/// An offloaded frame with its headers.
const LARGEST_FRAME: usize = 66 << 10;
const MAX_HELD_BYTES: usize = 256 << 20;
/// Frames read from one lane before those that are due get their turn.
const BATCH: usize = 32;
/// Buffers that are kept for later frames.
const MAX_SPARE: usize = 256;
const ALARM: u64 = u64::MAX;
/// Stamps are on the wall clock. One that seems older than this more likely means that the clock was set.
const OLDEST_STAMP: Duration = Duration::from_millis(100);

pub struct DelayLine {
    shared: Arc<Shared>,
    seed: u64,
}

struct Shared {
    epoll: Epoll,
    lanes: Mutex<HashMap<u16, Held>>,
}

struct Held {
    socket: Socket,
    fate: Fate,
    seen: u64,
    queued: usize,
    /// Of the last frame, so that none overtakes it.
    arrival: Instant,
}

/// When a frame is due, its place among those that arrived, its lane, and the frame.
type Queue = BinaryHeap<Reverse<(Instant, u64, u16, Vec<u8>)>>;

impl DelayLine {
    pub fn start(seed: u64) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let alarm = Alarm::new()?;
        epoll.add(&alarm.0, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, ALARM))?;
        let shared = Arc::new(Shared { epoll, lanes: Mutex::default() });
        let weak = Arc::downgrade(&shared);
        thread::Builder::new().name("delay line".to_owned()).spawn(move || relay(&weak, &alarm))?;
        Ok(Self { shared, seed })
    }
}

impl Shared {
    fn lanes(&self) -> MutexGuard<'_, HashMap<u16, Held>> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    /// The length of the next frame, if one waits.
    fn receive(&mut self, buffer: &mut [u8], control: &mut [u8]) -> Option<usize> {
        let mut parts = [IoSliceMut::new(buffer)];
        let message =
            recvmsg::<()>(self.socket.as_raw_fd(), &mut parts, Some(control), MsgFlags::empty()).ok()?;
        let age = match message.cmsgs().ok().and_then(|mut all| all.next()) {
            Some(ControlMessageOwned::ScmTimestampns(stamp)) => {
                (SystemTime::UNIX_EPOCH + Duration::from(stamp)).elapsed().ok()
            }
            _ => None,
        };
        // Read after the wall clock, so that a pause between the two makes a frame late and never early.
        let arrival = Instant::now() - age.filter(|age| *age < OLDEST_STAMP).unwrap_or_default();
        (self.arrival, self.seen) = (self.arrival.max(arrival), self.seen + 1);
        Some(message.bytes)
    }
}

/// Runs until the shaper is dropped.
fn relay(shared: &Weak<Shared>, alarm: &Alarm) {
    sys::wake_promptly();
    let mut queue = Queue::new();
    let mut arrivals = 0u64;
    let mut held_bytes = 0;
    let mut events = [EpollEvent::empty(); 32];
    let mut buffer = vec![0; LARGEST_FRAME];
    let mut control = nix::cmsg_space!(libc::timespec);
    let mut spare = Vec::new();
    let mut alarm_at = None;
    while let Some(shared) = shared.upgrade() {
        let count = shared.epoll.wait(&mut events, 1000u16).unwrap_or(0);
        let mut lanes = shared.lanes();
        for number in events[..count].iter().filter_map(|event| u16::try_from(event.data()).ok()) {
            let Some(lane) = lanes.get_mut(&number) else { continue };
            for _ in 0..BATCH {
                let Some(length) = lane.receive(&mut buffer, &mut control) else { break };
                lane.fate.decide(&buffer[..length], lane.arrival, &mut spare, |due, frame| {
                    if lane.queued < QUEUE_LIMIT && held_bytes < MAX_HELD_BYTES {
                        arrivals += 1;
                        held_bytes += frame.capacity();
                        lane.queued += 1;
                        queue.push(Reverse((due, arrivals, number, frame)));
                    }
                });
            }
        }
        while queue.peek().is_some_and(|Reverse((due, ..))| *due <= Instant::now()) {
            if let Some(Reverse((_, _, number, frame))) = queue.pop()
                && let Some(lane) = lanes.get_mut(&number)
            {
                held_bytes -= frame.capacity();
                lane.queued -= 1;
                // The kernel refuses only a frame that was corrupted beyond parsing, which is then lost.
                let _ = lane.socket.send(&frame);
                spare.extend((spare.len() < MAX_SPARE).then_some(frame));
            }
        }
        if let Some(Reverse((due, ..))) = queue.peek()
            && alarm_at.replace(*due) != Some(*due)
        {
            let _ = alarm.set(*due);
        }
    }
}

#[async_trait(?Send)]
impl Shaper for DelayLine {
    fn name(&self) -> &'static str {
        "userspace"
    }

    fn exit(&self) -> End {
        End::Near
    }

    async fn set(&self, lane: &Lane, effect: &Effect) -> Result<()> {
        if let Some(held) = self.shared.lanes().get_mut(&lane.number) {
            held.fate.change(effect);
            return Ok(());
        }
        let far = lane.far;
        let socket = lane.host.namespace.enter(move || sys::frame_socket(far, SOCKET_BUFFER)).await;
        let socket = socket.context("cannot open a packet socket")?;
        setsockopt(&socket, ReceiveTimestampns, &true)?;
        self.shared.epoll.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, lane.number.into()))?;
        let fate = Fate::new(effect, self.seed ^ u64::from(lane.number));
        self.shared
            .lanes()
            .insert(lane.number, Held { socket, fate, seen: 0, queued: 0, arrival: Instant::now() });
        Ok(())
    }

    async fn read_back(&self, lane: &Lane, effect: &Effect) -> Result<Reading> {
        let read = || {
            let lanes = self.shared.lanes();
            let held = lanes.get(&lane.number).context("the delay line has no such lane")?;
            let unread = held.socket.peek(&mut [MaybeUninit::uninit(); 16]).is_ok();
            anyhow::Ok((Reading { agrees: held.fate.effect() == effect, packets: held.seen }, unread))
        };
        // Frames that are still in the socket have not met the rule yet.
        for _ in 0..200 {
            if let (reading, false) = read()? {
                return Ok(reading);
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(read()?.0)
    }
}
