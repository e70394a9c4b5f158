//! Brings events that earlier releases stored up to date, as they are read.

use super::Event;

/// Two caveats of the first release say that a program's samples cannot be trusted, which makes them doubts.
/// Their sentences are all that such a history has, and they no longer change.
pub fn upgrade(event: Event) -> Event {
    let Event::Caveat { t, text } = event else { return event };
    let load = match text.splitn(3, '`').collect::<Vec<_>>()[..] {
        ["", load, rest] if rest.starts_with(" never printed ") => load.to_owned(),
        [line, load, rest] if line.starts_with("Line ") && rest.starts_with(" was left out") => {
            load.to_owned()
        }
        _ => return Event::Caveat { t, text },
    };
    Event::Doubt { t, text, load: Some(load) }
}
