//! Reads kind's `Cluster` file.

use serde::Deserialize;

use super::{
    Diagnostic, IpFamily, MAX_CONTROL_PLANES, Problem,
    yaml::{self, Dialect, Yaml},
};

/// The number of control planes and the IP family in a kind `Cluster` file.
pub fn kind_cluster(file: &str, text: &str) -> Result<(u8, IpFamily), Diagnostic> {
    let read = || {
        let documents = yaml::documents(text, Dialect::Scenario)?;
        let cluster = documents.iter().find(|document| {
            let field = |key: &str| document.get(key).and_then(Yaml::text).unwrap_or_default();
            field("kind") == "Cluster" && field("apiVersion").starts_with("kind.")
        });
        let cluster = cluster.ok_or_else(|| {
            Problem::new("this is not a kind configuration")
                .hint("it has `kind: Cluster` and `apiVersion: kind.x-k8s.io/…`")
        })?;
        let nodes = cluster.get("nodes").map_or(&[][..], Yaml::items);
        let mut count = usize::from(nodes.is_empty());
        for node in nodes {
            match node.get("role").and_then(Yaml::text) {
                None | Some("control-plane") => count += 1,
                Some("worker") => {}
                Some(role) => {
                    return Err(
                        Problem::unknown("role", role, &["control-plane", "worker"]).at(node.locate("role"))
                    );
                }
            }
        }
        if !(1..=MAX_CONTROL_PLANES.into()).contains(&count) {
            let message = format!("a cluster has 1 to {MAX_CONTROL_PLANES} control planes, not {count}");
            return Err(Problem::new(message).at(cluster.locate("nodes")));
        }
        Ok((count as u8, cluster.get("networking").map_or(Ok(IpFamily::Ipv4), family)?))
    };
    read().map_err(|problem| problem.in_file(file, text))
}

/// The apiservers of a dual-stack cluster have the family of its first service subnet.
fn family(networking: &Yaml) -> Result<IpFamily, Problem> {
    let Some(family) = networking.get("ipFamily") else { return Ok(IpFamily::Ipv4) };
    if family.text() != Some("dual") {
        return IpFamily::deserialize(family);
    }
    let subnets = networking.get("serviceSubnet").and_then(Yaml::text).unwrap_or_default();
    let first = subnets.split(',').next().unwrap_or_default();
    Ok(if first.contains(':') { IpFamily::Ipv6 } else { IpFamily::Ipv4 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dual_stack_cluster_has_the_family_of_its_first_service_subnet() {
        for (subnets, family) in [
            ("", IpFamily::Ipv4),
            ("10.96.0.0/16,fd00:10:96::/112", IpFamily::Ipv4),
            ("fd00:10:96::/112,10.96.0.0/16", IpFamily::Ipv6),
        ] {
            let networking = format!("{{ipFamily: dual, serviceSubnet: '{subnets}'}}");
            let text =
                format!("{{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, networking: {networking}}}");
            assert_eq!(kind_cluster("kind.yaml", &text).unwrap(), (1, family));
        }
    }
}
