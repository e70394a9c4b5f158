//! `certificate`: the client says so, or a program on the request's way logs that it refused one.

use super::{Cause, Rule, Seen, Trouble, Why};
use crate::{
    history::{Micros, Topic},
    judge::episodes::{
        seen::padded,
        trouble::{CERTAIN, SLACK, Symptom},
    },
    scenario::Program,
};

/// A program that cannot connect tries again, and logs that, every few seconds.
const RETRY: Micros = Micros::from_millis(3000);

pub const RULE: Rule = Rule {
    because: "TLS refused a certificate",
    meaning: "Each program of a control plane proves who it is with a certificate, and each certificate has an end \
        date. A connection that is already open usually outlives that, so the outage comes when something \
        has to connect anew.",
    helps: "Renew certificates well before they end (`kubeadm certs check-expiration`), and alert on their \
        dates.",
    example: "certificate-expired",
    quotes: |topic| matches!(topic, Topic::Certificate | Topic::EtcdCertificate),
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if trouble.symptom == Symptom::Distrusted {
        return Some(Why::seen_at(
            Cause::Certificate,
            CERTAIN + 1.0,
            trouble.span.end,
            "their TLS handshake failed on a certificate".to_owned(),
        ));
    }
    let near = padded(&trouble.span, RETRY);
    let apiservers = trouble.nodes(seen);
    let mut refusals =
        seen.said(&Topic::EtcdCertificate, &near).filter(|line| apiservers.contains(&line.node));
    // Where it has several members, it uses the others.
    if let Some(line) = refusals
        .next()
        .filter(|line| trouble.may_be_of_storage() && seen.members_of(line.node, line.t).len() == 1)
    {
        let because = format!("TLS refused a certificate between the apiserver on {} and etcd", line.node);
        return Some(Why::seen_at(Cause::Certificate, CERTAIN, line.t, because));
    }
    let nodes = [apiservers.clone(), trouble.members(seen)].concat();
    let line = seen.said(&Topic::Certificate, &near).find(|line| nodes.contains(&line.node))?;
    // The line may be about another client's connection.
    let strength = match trouble.symptom {
        Symptom::Unauthorized if line.program == Program::APISERVER => CERTAIN,
        _ if trouble.may_be_of_storage() && line.t <= trouble.span.end + SLACK => 1.0,
        _ => return None,
    };
    let because = format!("{} on {} met a certificate that TLS refused", line.program, line.node);
    Some(Why::seen_at(Cause::Certificate, strength, line.t, because))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn the_client_or_the_apiserver_says_so() {
        observed()
            .fails(11.0, "TLS failed: invalid peer certificate: Expired", json!({"node": null}))
            .blames(&[Certificate]);
        observed()
            .fails(11.0, "401 Unauthorized", json!({}))
            .logs(11.0, "apiserver", "cp2", json!("certificate"))
            .blames(&[Certificate]);
        observed()
            .hangs(11.0, json!({}))
            .logs(11.5, "apiserver", "cp2", json!("etcd_certificate"))
            .blames(&[Certificate]);
    }

    #[test]
    fn another_connection_that_was_refused_afterwards_is_not_it() {
        let refused_at =
            |t: f64| observed().hangs(11.0, json!({})).logs(t, "etcd", "cp2", json!("certificate")).clone();
        refused_at(11.5).blames(&[Certificate]);
        refused_at(15.5).blames(&[Unknown]);
    }

    #[test]
    fn a_bad_token_or_another_nodes_certificate_is_not_it() {
        observed().fails(11.0, "401 Unauthorized", json!({})).blames(&[Unknown]);
        observed()
            .hangs(11.0, json!({}))
            .logs(11.5, "apiserver", "cp3", json!("etcd_certificate"))
            .blames(&[Unknown]);
    }
}
