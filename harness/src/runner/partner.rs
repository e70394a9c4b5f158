//! The other run of a pair. The two play their trials in step: at once, or one after the other.

use std::os::fd::RawFd;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use crate::{lab, load::Loads};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pairing {
    /// Left open for this process. The other run has its other end.
    pub socket: RawFd,
    /// True for one of the two.
    pub is_a: bool,
    /// If they take turns, what both draw each turn's order from.
    pub turns: Option<u64>,
}

pub struct Partner {
    socket: UnixStream,
    is_a: bool,
    order: Option<fastrand::Rng>,
    /// Whether it waits for the trial that is under way here to end.
    is_waiting: bool,
}

impl Partner {
    pub fn new(pairing: Pairing) -> Result<Self> {
        let socket = std::os::unix::net::UnixStream::from(lab::inherit(pairing.socket)?);
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: UnixStream::from_std(socket)?,
            is_a: pairing.is_a,
            order: pairing.turns.map(fastrand::Rng::with_seed),
            is_waiting: false,
        })
    }

    /// Waits until the other run has come as far, or has ended.
    pub async fn meet(&mut self) {
        if self.socket.write_u8(0).await.is_ok() {
            let _ = self.socket.read_u8().await;
        }
    }

    /// Before each trial. If they take turns, it leaves the loads stopped.
    pub async fn await_turn(&mut self, loads: &mut Loads) {
        let Some(goes_first) = self.order.as_mut().map(|order| order.bool() == self.is_a) else {
            return self.meet().await;
        };
        let turn = async {
            self.finish().await;
            if !goes_first {
                self.meet().await;
            }
        };
        loads.rest(turn).await;
        self.is_waiting = goes_first;
    }

    /// After the last trial, so that winding down slows nothing that is measured.
    pub async fn await_end(&mut self, loads: &mut Loads) {
        if self.order.is_some() { loads.rest(self.finish()).await } else { self.meet().await }
    }

    /// Lets the other play the same trial, if it has not yet, and waits for that to end.
    async fn finish(&mut self) {
        if self.is_waiting {
            self.meet().await;
        }
        self.meet().await;
    }
}
