//! Whether the loads got the encodings that they asked for, and how often they tried again.

use std::collections::HashMap;

use super::Checker;
use crate::{
    history::Event,
    judge::{Run, notes::Notes, words::count},
};

#[derive(Default)]
pub struct Answers(HashMap<String, Seen>);

#[derive(Clone, Copy, Default)]
struct Seen {
    protobuf: bool,
    gzip: bool,
    retried: usize,
}

impl Checker for Answers {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::Request(request) = event
            && (request.protobuf || request.gzip || request.retries > 0)
        {
            let seen = self.0.entry(request.load.clone()).or_default();
            seen.protobuf |= request.protobuf;
            seen.gzip |= request.gzip;
            seen.retried += usize::from(request.retries > 0);
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for (name, keys) in run.start.scenario.requests().filter(|_| !run.timeline.trials.is_empty()) {
            let seen = self.0.get(name).copied().unwrap_or_default();
            if keys.protobuf && !seen.protobuf {
                notes
                    .caveats
                    .insert(format!("No answer to `{name}` came in protobuf, which custom resources lack."));
            }
            if keys.gzip && !seen.gzip {
                notes
                    .caveats
                    .insert(format!("No answer to `{name}` was compressed: only those above 128 KiB are."));
            }
            if seen.retried > 0 {
                notes.asides.push(format!(
                    "`{name}` tried {} again. Each counts once, from when it was first due.",
                    count(seen.retried, "request")
                ));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::story::Story;

    #[test]
    fn an_encoding_that_never_came_is_a_caveat_and_retries_are_counted() {
        let mut story = Story::checking("errors == 0");
        story.0[0]["scenario"]["load"]["api"] = json!({"requests": {"protobuf": true, "gzip": true}});
        let judged = story.request(11.0, 1.1, json!({"protobuf": true, "retries": 1})).end().judge();
        judged.finds("`api` tried 1 request again");
        let caveats = judged.0.caveats.concat();
        assert!(caveats.contains("was compressed") && !caveats.contains("protobuf"), "{caveats}");
    }
}
