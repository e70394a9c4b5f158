//! What the nodes' own connections showed of the paths between them.

use std::{collections::BTreeMap, ops::Range};

use super::track::{Spell, Track};
use crate::{
    history::{Dialled, Event, Micros, PathState, Service},
    judge::words::seconds,
    scenario::Node,
};

/// A request that hangs brings the next look sooner than this, so what that finds is no older.
const RECENT: Micros = Micros::SECOND;
/// Looks that are closer than this tell of one flaw.
const PAUSE: Micros = Micros::from_millis(1100);
/// A sound path sends a packet twice when an acknowledgement is late, which on a busy host is one in twenty.
const LEAST_RESENT: u32 = 3;
const LOSSY: f64 = 0.15;
/// Packets in one look, which stuck connections alone do not send.
const FLOWING: u32 = 50;
/// The kernel takes a packet for lost after so long, until it has learnt that the path is slower.
const LEAST_TIMEOUT: Micros = Micros::from_millis(200);
/// After a shorter break a connection may only be waiting for its next try.
const DEAD_AFTER: Micros = Micros::from_millis(2000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub from: Node,
    pub to: Node,
    pub service: Service,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// Nothing got through.
    Cut,
    /// With the share of packets that were sent again.
    Lossy(f64),
    /// A connection was stuck, and new ones worked.
    DeadConnection,
    /// With its round trip.
    Slow(Micros),
}

#[derive(Default)]
pub struct Network {
    looks: Track<PathState>,
    dials: Track<Dialled>,
    /// All but slowness.
    pub flaws: Track<(Route, Flaw)>,
}

impl Route {
    fn of(path: &PathState) -> Self {
        Self { from: path.from, to: path.to, service: path.service }
    }

    /// Whether it is that between two of etcd's members.
    pub fn joins(self, one: Node, other: Node) -> bool {
        self.service == Service::Peer && [(one, other), (other, one)].contains(&(self.from, self.to))
    }

    pub fn describe(self, flaw: Flaw) -> String {
        let Self { from, to, service } = self;
        let path = match service {
            Service::Api => format!("from {from} to {to}"),
            Service::Etcd => format!("from {from} to etcd on {to}"),
            Service::Peer => format!("between etcd on {from} and on {to}"),
        };
        match flaw {
            Flaw::Cut => format!("no packet got through {path}"),
            Flaw::Lossy(share) => {
                format!("packets were lost {path}, where {:.0}% had to be sent again", 100.0 * share)
            }
            Flaw::DeadConnection => format!("a connection {path} had gone silent, while new ones worked"),
            Flaw::Slow(rtt) => format!("a round trip {path} took {}", seconds(rtt.seconds())),
        }
    }
}

impl Network {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Connections(look) => look
                .paths
                .iter()
                .for_each(|path| self.looks.add(look.since.max(look.t - RECENT)..look.t, *path)),
            Event::Dialled(dial) => self.dials.add(dial.since..dial.t, *dial),
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        let loses = |path: &PathState| {
            path.stuck > 0
                || (path.resent >= LEAST_RESENT && f64::from(path.resent) >= LOSSY * f64::from(path.sent))
        };
        let mut by_route: BTreeMap<Route, Vec<&Spell<PathState>>> = BTreeMap::new();
        for look in self.looks.iter().filter(|look| loses(&look.what)) {
            by_route.entry(Route::of(&look.what)).or_default().push(look);
        }
        let mut flaws = Track::default();
        for (route, looks) in by_route {
            for looks in looks.chunk_by(|one, next| next.span.start - one.span.end <= PAUSE) {
                let span = looks[0].span.start..looks[looks.len() - 1].span.end;
                let Some(flaw) = self.flaw(route, looks, &span) else { continue };
                // A cut is over once traffic flows, though some connections still wait for their next try.
                let flows = |look: &&&Spell<PathState>| look.what.sent >= look.what.resent + FLOWING;
                let over = looks[1..].iter().find(flows).filter(|_| flaw == Flaw::Cut);
                flaws.add(span.start..over.map_or(span.end, |look| look.span.end), (route, flaw));
            }
        }
        self.flaws = flaws;
    }

    fn flaw(&self, route: Route, looks: &[&Spell<PathState>], span: &Range<Micros>) -> Option<Flaw> {
        let is_its = |dial: &&Spell<Dialled>| {
            (dial.what.from, dial.what.to, Service::Api) == (route.from, route.to, route.service)
        };
        let dials: Vec<_> = self.dials.touching(span).filter(is_its).collect();
        let stayed_stuck =
            looks.iter().all(|look| look.what.stuck > 0) && span.end - looks[0].span.end >= DEAD_AFTER;
        // A path that has healed still has stuck connections for as long again, since each try waits twice as long.
        let is_silent = |look: &&&Spell<PathState>| look.what.stuck > 0 && look.what.rtt.is_none();
        let silent = looks.iter().skip(usize::from(!is_silent(&&looks[0]))).take_while(is_silent).count();
        let is_slow = self
            .round_trips(&(span.start..span.end + RECENT), |other| other == route)
            .iter()
            .any(|look| look.what.1 >= LEAST_TIMEOUT);
        if stayed_stuck && !dials.is_empty() && dials.iter().all(|dial| dial.what.worked) {
            Some(Flaw::DeadConnection)
        } else if looks.len() == 1 {
            None
        } else if 3 * silent >= looks.len() && (!is_slow || silent > 2) {
            Some(Flaw::Cut)
        } else {
            // The first look also counts the packets from before the flaw.
            let counted = &looks[1..];
            let resent: u32 = counted.iter().map(|look| look.what.resent).sum();
            let sent: u32 = counted.iter().map(|look| look.what.sent).sum();
            let share = f64::from(resent) / f64::from(sent.max(resent).max(1));
            (!is_slow || (share >= LOSSY && looks.len() > 4)).then_some(Flaw::Lossy(share))
        }
    }

    /// The slowest look at each of some routes.
    pub fn round_trips(
        &self,
        span: &Range<Micros>,
        is_meant: impl Fn(Route) -> bool,
    ) -> Vec<Spell<(Route, Micros)>> {
        let mut slowest: BTreeMap<Route, Spell<(Route, Micros)>> = BTreeMap::new();
        for look in self.looks.touching(span).filter(|look| is_meant(Route::of(&look.what))) {
            let route = Route::of(&look.what);
            let Some(rtt) = look.what.rtt else { continue };
            let known = slowest.entry(route).or_insert(Spell { span: look.span.clone(), what: (route, rtt) });
            known.span.end = look.span.end;
            known.what.1 = known.what.1.max(rtt);
        }
        slowest.into_values().collect()
    }

    pub fn cuts(&self, span: &Range<Micros>) -> impl Iterator<Item = &Spell<(Route, Flaw)>> + use<'_> {
        self.flaws.touching(span).filter(|flaw| flaw.what.1 == Flaw::Cut)
    }
}
