//! `health_check`: the load balancer's view of an apiserver was not that apiserver's own.

use super::{Cause, Rule, Seen, Trouble, Why, backend_down, strongest};
use crate::{
    history::{Micros, Topic},
    judge::episodes::{
        seen::padded,
        trouble::{SLACK, STRONG, Stage, Symptom},
    },
};

/// An apiserver is asked often enough that this holds an answer.
const AROUND: Micros = Micros::from_millis(2500);
/// A check that looks at the right thing notices a shutdown in this time.
const NOTICE: Micros = Micros::from_millis(2000);
const LONGEST_SHUTDOWN: Micros = Micros::from_millis(120_000);

pub const RULE: Rule = Rule {
    because: "the load balancer's health check was wrong about an apiserver",
    meaning: "The load balancer sends clients only to apiservers that pass its health check. A check that asks the \
        wrong thing turns good apiservers away, or keeps one that has said that it is about to stop.",
    helps: "Check `/readyz`, over TLS, with a timeout that outlasts an etcd election, and often enough to notice \
        within the apiserver's `--shutdown-delay-duration`.",
    example: "graceful-restart-errors",
    quotes: |topic| *topic == Topic::Shutdown,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    strongest(good_for_bad(trouble, seen).into_iter().chain(bad_for_good(trouble, seen)))
}

fn good_for_bad(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let (node, marking) = backend_down::marking(trouble, seen)?;
    let t = marking.span.start;
    let mut looks = seen.apiservers.looks(node, &padded(&(t..t), AROUND)).peekable();
    looks.peek()?;
    looks.all(|look| look.is_ready()).then(|| {
        // A busy host fails checks that are right.
        Why::new(
            Cause::HealthCheck,
            0.9 * STRONG,
            "the load balancer's health check took a good apiserver for bad",
        )
        .with(t, backend_down::describe(marking))
        .with(t, format!("the apiserver on {node} was ready by its own `/readyz`"))
    })
}

/// A new connection was sent to an apiserver that had given notice, and had gone since.
fn bad_for_good(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if trouble.is_direct
        || trouble.stage != Stage::Connecting
        || !matches!(trouble.symptom, Symptom::Broken | Symptom::Unanswered)
    {
        return None;
    }
    let nodes = trouble.nodes(seen);
    let outages = seen.apiserver_outages.touching(&padded(&trouble.span, SLACK));
    strongest(outages.filter(|outage| nodes.contains(&outage.what.0)).filter_map(|outage| {
        let (node, gone) = &outage.what;
        let start = outage.span.start;
        let before = start - LONGEST_SHUTDOWN..start;
        let notice = seen.said(&Topic::Shutdown, &before).rfind(|line| line.node == *node)?;
        // Otherwise that was the notice of an earlier stop.
        let mut between = seen.apiserver_outages.touching(&(notice.t..start));
        between.find(|other| other.what.0 == *node).filter(|first| first.span == outage.span)?;
        let strength = trouble.blocked_by(&outage.span);
        (start - notice.t >= NOTICE).then(|| {
            Why::new(
                Cause::HealthCheck,
                strength,
                format!("the load balancer's health check took {node} for good while it shut down"),
            )
            .on(*node)
            .with(
                notice.t,
                format!("the apiserver on {node} began to fail its `/readyz`, to say that it would stop"),
            )
            .with(start, format!("{gone}, and the load balancer still held it to be up"))
        })
    }))
}

#[cfg(test)]
mod tests {
    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn a_ready_apiserver_is_marked_down() {
        let mut story = observed();
        story.marks_down(12.0, "cp2").backends(12.0, 0).is_turned_away(12.5);
        story.clone().readiness(10.0..15.0, "cp2", &[]).blames(&[HealthCheck]);
        story.clone().readiness(10.0..15.0, "cp2", &["kms-providers"]).blames(&[BackendDown]);
        story.blames(&[BackendDown]);
    }

    #[test]
    fn one_that_gave_notice_is_kept() {
        let mut story = observed();
        story.state(18.5, "apiserver", "cp2", "down").is_turned_away(19.0);
        story.clone().logs(12.0, "apiserver", "cp2", "shutdown".into()).blames(&[HealthCheck]);
        story.logs(17.0, "apiserver", "cp2", "shutdown".into()).blames(&[ApiserverDown]);
    }
}
