//! Reads a request's method and target as the apiserver does.

use percent_encoding::percent_decode_str;

use crate::history::ApiCall;

/// Of any one step of a path.
const LONGEST: usize = 253;

/// The value of a parameter in a target's query.
pub fn parameter<'a>(target: &'a str, name: &str) -> Option<&'a str> {
    target.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// Also whether its answer is a stream. Nothing else of the query is kept.
pub fn read(method: &str, target: &str) -> (ApiCall, bool) {
    let path = target.split_once('?').map_or(target, |(path, _)| path);
    let value = |name: &str| parameter(target, name);
    let is_set =
        |name: &str| value(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
    let text =
        |step: &str| percent_decode_str(step).decode_utf8_lossy().chars().take(LONGEST).collect::<String>();

    let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
    let (group, steps) = match &steps[..] {
        ["api", _, rest @ ..] if !rest.is_empty() => ("", rest),
        ["apis", group, _, rest @ ..] if !rest.is_empty() => (*group, rest),
        other => {
            let resource = format!("/{}", text(other.first().unwrap_or(&"")));
            return (ApiCall { verb: text(method).to_lowercase(), resource, ..ApiCall::default() }, false);
        }
    };
    let (is_watch, steps) = match steps {
        ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
        _ => (is_set("watch"), steps),
    };
    let (namespace, steps) = match steps {
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => {
            (*namespace, rest)
        }
        _ => ("", steps),
    };
    let name = steps.get(1).copied().unwrap_or_default();
    let verb = match method {
        "GET" | "HEAD" if is_watch && name.is_empty() => "watch",
        "GET" | "HEAD" if name.is_empty() => "list",
        "GET" | "HEAD" if is_watch => "watch",
        "GET" | "HEAD" => "get",
        "POST" => "create",
        "PUT" => "update",
        "DELETE" if name.is_empty() => "deletecollection",
        other => other,
    };
    let call = ApiCall {
        verb: text(verb).to_lowercase(),
        group: text(group),
        resource: steps
            .get(2)
            .map_or(text(steps[0]), |subresource| format!("{}/{}", text(steps[0]), text(subresource))),
        namespace: text(namespace),
        name: text(name),
        dry_run: value("dryRun").is_some_and(|value| !value.is_empty()),
        cached: ["list", "watch"].contains(&verb) && value("resourceVersion") == Some("0"),
    };
    (call, verb == "watch" || is_set("follow"))
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn a_request_is_named_as_rbac_names_it() {
        for (method, target, name, is_write) in [
            ("GET", "/api/v1/pods?limit=500&watch=false", "list pods", false),
            (
                "GET",
                "/api/v1/namespaces/a/pods?allowWatchBookmarks=true&watch=True",
                "watch pods in a",
                false,
            ),
            ("GET", "/api/v1/watch/namespaces/a/pods/b", "watch pods a/b", false),
            ("GET", "/api/v1/namespaces/a", "get namespaces a", false),
            ("PUT", "/api/v1/namespaces/a/finalize", "update namespaces/finalize a", true),
            (
                "PATCH",
                "/apis/apps/v1/namespaces/a/deployments/b/status",
                "patch deployments/status a/b",
                true,
            ),
            ("POST", "/api/v1/namespaces/a/pods?dryRun=All", "create pods in a", false),
            (
                "POST",
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                "create subjectaccessreviews",
                false,
            ),
            (
                "POST",
                "/api/v1/namespaces/a/serviceaccounts/b/token",
                "create serviceaccounts/token a/b",
                false,
            ),
            ("DELETE", "/api/v1/namespaces/a/pods", "deletecollection pods in a", true),
            (
                "DELETE",
                "/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab",
                "delete clusterroles a:b",
                true,
            ),
            ("GET", "/apis/apps/v1?timeout=32s", "get /apis", false),
            ("GET", "", "get /", false),
        ] {
            let (call, is_stream) = read(method, target);
            assert_eq!((call.to_string().as_str(), call.is_write()), (name, is_write));
            assert_eq!(is_stream, call.verb == "watch");
        }
    }
}
