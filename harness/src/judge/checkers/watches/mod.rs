//! The `watch` clients: their lag, their cuts, and the events that they missed.

#[cfg(test)]
mod tests;
mod watcher;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use self::watcher::Watcher;
use super::Checker;
use crate::{
    history::{Event, Outcome, Request, Watched},
    judge::{
        Figure, Kind, Run, Scope, Series, Stats, marks::Marks, notes::Notes, query::Query, samples::Samples,
        stats::Selection, words::count,
    },
    scenario::{Labels, Load, Metric, Verb},
};

#[derive(Default)]
pub struct Watches {
    watchers: BTreeMap<(String, u16), Watcher>,
    records_opening: bool,
    marks: Marks,
    /// The lag of writes for which no event came.
    untold: Samples,
    known: RefCell<HashMap<(Scope, Labels), Rc<Stats>>>,
}

impl Checker for Watches {
    fn take(&mut self, event: &Event, run: &Run) {
        match event {
            Event::Watch { t, load, watcher, node, what } => {
                self.watchers.entry((load.clone(), *watcher)).or_default().take(*t, *node, what);
                self.records_opening |= matches!(what, Watched::Opened { .. });
                if let Watched::Cut { reason } = what {
                    self.marks.add(
                        *t,
                        Metric::WatchCuts,
                        Labels { node: *node, ..Labels::of_load(load) },
                        reason,
                    );
                }
            }
            Event::Restored(restored) => {
                self.watchers.values_mut().for_each(|watcher| watcher.restored(restored.revision))
            }
            Event::Request(request) if !self.watchers.is_empty() => self.take_request(request, run),
            _ => {}
        }
    }

    fn finish(&mut self, run: &Run) {
        for ((load, _), watcher) in &self.watchers {
            watcher.missed().for_each(|t| self.marks.add(t, Metric::WatchMissed, Labels::of_load(load), ""));
            let series = Series {
                kind: Kind::WatchLag,
                labels: Labels { node: watcher.node, ..Labels::of_load(load) },
            };
            for (span, outcome) in watcher.untold(run.timeline.last) {
                self.untold.add(series.clone(), span, outcome);
            }
        }
        self.untold.finish(&run.timeline);
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let selected = self.watchers.iter().filter(|((load, _), _)| query.labels.selects_load(load));
        let mut watchers = selected.map(|(_, watcher)| watcher).peekable();
        match query.metric {
            Metric::WatchLag(statistic) => self.lag(query, run).figure(statistic),
            Metric::WatchCuts => {
                let was_open = watchers.any(|watcher| {
                    watcher.was_open(self.records_opening, |span, node| {
                        query.overlaps(span) && query.labels.node.is_none_or(|wanted| node == Some(wanted))
                    })
                });
                self.marks.count_except(query, was_open, |cut| query.voids(cut.t))
            }
            Metric::WatchMissed => {
                self.marks.count(query, watchers.peek().is_some() && watchers.all(Watcher::is_conclusive))
            }
            _ => None,
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        let missed = self.marks.of(Metric::WatchMissed);
        if let Some(first) = missed.clone().map(|mark| mark.t).min() {
            notes.grave.push(format!(
                "{} went missing, came twice or came out of order, the first {}.",
                count(missed.count(), "watch event"),
                run.faults.moment(first)
            ));
        }
        notes.for_each_phase(run, |phase| {
            let window = run.phase_window(phase);
            let cuts = self.marks.within(Metric::WatchCuts, &window);
            let first = cuts.clone().next()?;
            let moment = run.faults.moment(first.t);
            Some(format!("Watches had {}, the first {moment}: {}", count(cuts.count(), "cut"), first.note))
        });
    }
}

impl Watches {
    fn take_request(&mut self, request: &Request, run: &Run) {
        let scenario = &run.start.scenario;
        let is_acknowledged_write =
            request.outcome == Outcome::Ok && Verb::named(&request.verb).is_some_and(Verb::is_write);
        let is_watched = is_acknowledged_write && scenario.watched() == Some(&request.load);
        if !is_watched {
            return;
        }
        let is_delete = request.verb == Verb::Delete.name() && request.status != Some(404);
        for ((load, _), watcher) in &mut self.watchers {
            if !watcher.is_closing && matches!(scenario.load.get(load), Some(Load::Watch(keys)) if !keys.idle)
            {
                let span = request.sent()..request.t;
                match request.version {
                    Some(version) => watcher.acknowledged(span, version),
                    None if is_delete => watcher.deleted(span),
                    None => {}
                }
            }
        }
    }

    fn lag(&self, query: &Query<'_>, run: &Run) -> Rc<Stats> {
        let compute = || {
            let wanted =
                |series: &Series| series.kind == Kind::WatchLag && query.labels.select(&series.labels);
            let all = [&run.samples, &self.untold];
            let ended = all.iter().flat_map(|samples| samples.select(query.window.clone(), wanted));
            let under_way = all.iter().flat_map(|samples| samples.under_way(query.window.end, wanted));
            Rc::new(Stats::of(Selection {
                ended: ended.map(|sample| query.mend(*sample)),
                under_way: under_way.map(|sample| query.mend(sample)),
                is_phase: query.scope != Scope::Run,
                padding: query.pardon.map_or(0.0, |pardon| pardon.unplayed),
            }))
        };
        if query.pardon.is_some() {
            return compute();
        }
        self.known.borrow_mut().entry((query.scope, query.labels.clone())).or_insert_with(compute).clone()
    }
}
