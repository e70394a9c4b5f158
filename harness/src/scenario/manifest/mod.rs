//! Reads Kubernetes manifests as kubectl does.

mod scalar;

use serde_json::Value;

use super::{
    Diagnostic, Problem,
    yaml::{self, Dialect, Yaml},
};

/// Whether a text can stand in a URL as it is, as a namespace, an API group or a kind can.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
}

/// What every kind asks of a name. Some, such as RBAC's, ask no more.
fn is_path_segment(name: &str) -> bool {
    !["", ".", ".."].contains(&name) && !name.contains(['/', '%'])
}

/// The objects in a file of manifests. Each has an `apiVersion`, a `kind` and a name.
pub fn objects(file: &str, text: &str) -> Result<Vec<Value>, Diagnostic> {
    let read = || {
        let documents = yaml::documents(text, Dialect::Kubectl)?;
        documents
            .iter()
            .flat_map(|document| unlisted(document, document))
            .map(object)
            .collect::<Result<_, Problem>>()
    };
    read().map_err(|problem| problem.in_file(file, text))
}

/// The items of a list, each with that list, or else the object itself with `outer`.
fn unlisted<'a>(node: &'a Yaml, outer: &'a Yaml) -> Vec<(&'a Yaml, &'a Yaml)> {
    let is_list = node.get("kind").and_then(Yaml::text).is_some_and(|kind| kind.ends_with("List"));
    match node.get("items").filter(|_| is_list) {
        Some(items) => items.items().iter().flat_map(|item| unlisted(item, node)).collect(),
        None => vec![(node, outer)],
    }
}

fn object((node, list): (&Yaml, &Yaml)) -> Result<Value, Problem> {
    let mut object = json(node)?;
    // The API leaves the type out of the items of a list such as `ConfigMapList`.
    let of_list = |key: &str| list.get(key).and_then(Yaml::text);
    if let Some(fields) = object.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
        fields.insert("kind".to_owned(), of_list("kind").and_then(|kind| kind.strip_suffix("List")).into());
        fields.entry("apiVersion").or_insert(of_list("apiVersion").into());
    }
    let require = |path: &str, is_valid: fn(&str) -> bool| {
        let found = object.pointer(&format!("/{path}"));
        if found.and_then(Value::as_str).is_some_and(is_valid) {
            return Ok(());
        }
        let problem = Problem::new(format!("this manifest needs a valid `{}`", path.replace('/', ".")));
        Err(match found {
            Some(value @ (Value::Bool(_) | Value::Number(_))) => {
                problem.hint(format!("kubectl reads this as {value}; put it in quotes"))
            }
            _ => problem,
        }
        .at(node.locate(path)))
    };
    require("apiVersion", |version| version.split('/').all(is_name))?;
    require("kind", is_name)?;
    require("metadata/name", is_path_segment)?;
    if !object["metadata"]["namespace"].is_null() {
        require("metadata/namespace", |namespace| namespace.is_empty() || is_name(namespace))?;
    }
    // An object that was saved from another cluster is a new one in this.
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, value| match key.as_str() {
            "resourceVersion" | "uid" | "managedFields" => false,
            "namespace" => value != "",
            _ => true,
        });
    }
    Ok(object)
}

fn json(node: &Yaml) -> Result<Value, Problem> {
    let entry = |(key, value): &(Yaml, Yaml)| {
        let key = match json(key)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Ok((key, json(value)?))
    };
    match &node.value {
        yaml::Value::Null => Ok(Value::Null),
        yaml::Value::List(items) => items.iter().map(json).collect(),
        // `kubectl apply` takes a null to mean that the key is not there.
        yaml::Value::Map(entries) => {
            entries.iter().map(entry).filter(|entry| !matches!(entry, Ok((_, Value::Null)))).collect()
        }
        yaml::Value::Scalar { text, plain, tag } => {
            scalar::read(text, *plain, tag.as_deref()).map_err(|problem| problem.at(node.span))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(rest: &str) -> Result<Value, String> {
        let objects = objects("m.yaml", &format!("apiVersion: v1\nkind: A\n{rest}"));
        objects.map(|mut objects| objects.remove(0)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_name_is_any_that_a_path_can_hold() {
        assert_eq!(
            read("metadata: {name: 'Ops team @ Zoë?'}").unwrap()["metadata"]["name"],
            "Ops team @ Zoë?"
        );
        for name in ["a/b", "a%2f", "..", "''", "no", "1e3"] {
            assert!(read(&format!("metadata:\n  name: {name}")).unwrap_err().contains("m.yaml:4"), "{name}");
        }
        assert!(read("metadata: {name: a, namespace: 'x/../y'}").unwrap_err().contains("metadata.namespace"));
    }

    #[test]
    fn a_saved_object_loses_what_tied_it_to_its_cluster() {
        let saved =
            read("metadata: {name: a, namespace: '', uid: u, resourceVersion: '7', managedFields: [{}]}");
        assert_eq!(saved.unwrap()["metadata"], json!({"name": "a"}));
    }

    #[test]
    fn an_item_takes_its_type_from_its_list_and_loses_its_nulls() {
        let list = "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}, data: {b: ~}}]}";
        let item = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {}});
        assert_eq!(objects("m.yaml", list).unwrap(), [item]);
    }

    #[test]
    fn what_json_cannot_hold_is_refused_with_its_line() {
        for value in [".inf", "-.Inf", ".NaN", "!!int x", "!!bool 1", "!!binary '*'"] {
            assert!(
                read(&format!("metadata: {{name: a}}\nx: {value}")).unwrap_err().contains("m.yaml:4"),
                "{value}"
            );
        }
    }

    #[test]
    fn a_file_may_be_as_large_as_the_stated_limit() {
        let one =
            format!("apiVersion: v1\nkind: A\nmetadata: {{name: a}}\nx: {}\n---\n", "x".repeat(1_000_000));
        assert_eq!(objects("m.yaml", &one.repeat(16)).unwrap().len(), 16);
    }
}
