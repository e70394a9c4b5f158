//! `unknown`: nothing that was observed explains it.

use super::{Cause, Rule, Seen, Trouble, Why};

pub const RULE: Rule = Rule {
    because: "of something that was not observed",
    meaning: "None of the causes that `chaos` knows was seen while these requests waited or failed, and it does \
        not guess.",
    helps: "Read what the requests were answered, and the logs from that time in the run's `logs` folder.",
    example: "",
    quotes: |_| true,
    explain: |_, _| None,
};

/// With whatever its apiserver said of itself meanwhile.
pub fn why(trouble: &Trouble, seen: &Seen) -> Why {
    let looks = trouble.node.into_iter().flat_map(|node| seen.apiservers.looks(node, &trouble.span));
    let unready = looks.filter(|look| !look.is_ready()).take(1).map(|look| {
        let what = look.error.clone().unwrap_or_else(|| look.failing.join(", "));
        (look.t, format!("the `/readyz` of {} failed: {what}", look.node))
    });
    Why::new(Cause::Unknown, 0.0, RULE.because).with_all(unready)
}
