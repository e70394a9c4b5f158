//! Has a node's broadcasts and multicasts meet the rules, which know a packet by the one node that it is for.
//!
//! Each such frame is taken off the interface, and sent again once for every other node. VRRP and the announcement of
//! an address that has moved would otherwise pass through any partition.

use std::{io::Read, thread};

use anyhow::{Context, Result};

use super::steering;
use crate::lab::{Host, sys};

/// In a frame as the socket has it, after the header of its offloads.
const DESTINATION: std::ops::Range<usize> = 10..16;
const SOCKET_BUFFER: i32 = 1 << 20;

/// For as long as the run lasts.
pub async fn copy_to_each(host: &Host, others: Vec<[u8; 6]>) -> Result<()> {
    let tap = steering::divert_broadcasts(host).await?;
    let socket = host.namespace.enter(move || sys::frame_socket(tap, SOCKET_BUFFER)).await;
    let mut socket = socket.context("cannot open a packet socket")?;
    socket.set_nonblocking(false)?;
    thread::Builder::new().name("broadcasts".to_owned()).spawn(move || {
        sys::wake_promptly();
        let mut frame = [0; 2048];
        while let Ok(length) = socket.read(&mut frame) {
            for other in &others {
                frame[DESTINATION].copy_from_slice(other);
                let _ = socket.send(&frame[..length]);
            }
        }
    })?;
    Ok(())
}
