//! What the delay line does to one frame: the same as netem would.

use std::time::{Duration, Instant};

use super::Effect;
use crate::scenario::Percent;

/// The `virtio_net_hdr` before each frame: flags, GSO type, and four `u16`s, the last two for the checksum.
const HEADER: usize = 10;
const NEEDS_CHECKSUM: u8 = 1;
const ETHERNET: usize = 14;

pub struct Fate {
    effect: Effect,
    delays: Vec<Duration>,
    random: fastrand::Rng,
    /// With a rate: when the last frame will have left.
    link_free: Instant,
}

impl Fate {
    pub fn new(effect: &Effect, seed: u64) -> Self {
        Self {
            effect: effect.clone(),
            delays: effect.delays(),
            random: fastrand::Rng::with_seed(seed),
            link_free: Instant::now(),
        }
    }

    pub fn change(&mut self, effect: &Effect) {
        (self.effect, self.delays) = (effect.clone(), effect.delays());
    }

    pub fn effect(&self) -> &Effect {
        &self.effect
    }

    /// Calls `deliver` for each copy that survives, with the time at which it is due. The copies take their buffers
    /// from `spare`.
    pub fn decide(
        &mut self,
        frame: &[u8],
        now: Instant,
        spare: &mut Vec<Vec<u8>>,
        mut deliver: impl FnMut(Instant, Vec<u8>),
    ) {
        if frame.len() <= HEADER + ETHERNET {
            return;
        }
        let copies = 1 + usize::from(self.happens(self.effect.duplicate));
        for _ in 0..copies {
            if self.happens(self.effect.loss) {
                continue;
            }
            let mut copy = spare.pop().unwrap_or_default();
            frame.clone_into(&mut copy);
            if self.happens(self.effect.corrupt) {
                finish_checksum(&mut copy);
                let index = self.random.usize(HEADER..copy.len());
                copy[index] ^= 1 << self.random.u8(..8);
            }
            deliver(self.departure(copy.len() - HEADER, now), copy);
        }
    }

    fn happens(&mut self, chance: Percent) -> bool {
        !chance.is_zero() && self.random.u32(..Percent::ALL.0) < chance.0
    }

    fn departure(&mut self, length: usize, now: Instant) -> Instant {
        if self.happens(self.effect.reorder) {
            return now;
        }
        let delayed = now + self.delays[self.random.usize(..self.delays.len())];
        let Some(rate) = self.effect.rate else { return delayed };
        self.link_free =
            delayed.max(self.link_free) + Duration::from_secs_f64(length as f64 * 8.0 / rate.0 as f64);
        self.link_free
    }
}

/// A veth trusts a frame whose checksum was left to the hardware, so damage to it would reach the program.
fn finish_checksum(frame: &mut [u8]) {
    let field = |at: usize| usize::from(u16::from_ne_bytes([frame[at], frame[at + 1]]));
    let start = HEADER + field(6);
    let place = start + field(8);
    if frame[0] & NEEDS_CHECKSUM != 0 && place + 2 <= frame.len() {
        let words = frame[start..]
            .chunks(2)
            .map(|pair| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0)));
        let sum = words.fold(0, |sum, word| ((sum + word) & 0xffff) + ((sum + word) >> 16));
        frame[place..place + 2].copy_from_slice(&(!(sum as u16)).to_be_bytes());
    }
    frame[0] = 0;
}
