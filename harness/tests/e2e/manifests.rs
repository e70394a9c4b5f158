//! `setup` stores what the real kubectl stores.

use serde_json::{Value, json};

use crate::{
    run::{Run, SMALL},
    support::Place,
};

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, singular: widget, kind: Widget}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

/// Separated by `;`.
const SPELLINGS: &str = r#"0400;0644;0o644;0O17;-0644;089;00;0x1F;0X1f;-0x1F;0x;0xG;0b101;-0b11;0b2;1_000;1__0;_1;1_;0x_f;+1;-1;+;-0;
+-1;1e3;1E3;1e-3;1e+3;1e;e3;1.0;1.;1.10;0.50;.5;-.5;+.5;.5e1;._5;.5_0;.;1.2.3;1e18;1e19;1e400;1.5e300;0.1e-7;9223372036854775807;
9223372036854775808;-9223372036854775808;-9223372036854775809;12345678901234567890;123456789012345678901234;0xFFFFFFFFFFFFFFFF;
y;Y;yes;Yes;YES;yEs;n;N;no;NO;on;On;off;OFF;true;True;TRUE;tRue;false;'yes';"0400";inf;-inf;+Infinity;NaN;nan;nil;12:30;1:2:3;2024-01-01;
2024-01-01T10:00:00Z;500m;1Gi;1,000;=;!!int "5";!!int 0x10;!!float 1;!!float "2.5";!!str 5;!!str yes;!!bool "yes";!!binary aGk=;
!!timestamp 2024-01-01;!mine 5;! 5;[~, null, Null, nUll];{yes: 1};{off: 1};{0x10: 1};{010: 1};{1.5: 1};{"on": 1};{a: 1, a: 2};
{a: 1, <<: {a: 2}};{<<: {a: 2}, a: 1};{<<: [{a: 1}, {a: 2, b: 3}]};{"<<": {a: 1}};"a\tb\u00e9";'it''s'"#;

#[test]
fn scalars_names_and_kustomizations_are_read_as_kubectl_reads_them() {
    let spellings: Vec<&str> = SPELLINGS.split(';').map(str::trim).collect();
    let fields: String =
        spellings.iter().enumerate().map(|(index, text)| format!("  s{index}: {text}\n")).collect();
    let widget = |name: &str| {
        format!("apiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: {name}}}\nspec:\n{fields}")
    };
    let scenario = r#"
setup:
  - apply: config
  - apply: ours.yaml
  - apply: role.yaml
  - run: [sh, -c, 'kubectl apply -f theirs.yaml && kubectl get widgets,roles,configmaps -o json > stored.json']
load: {}
phases: [{for: 1s}]"#;
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'Ops @ Zoë? #1', uid: x, resourceVersion: '9'}}";
    let place = Place::new()
        .with(
            "config/kustomization.yaml",
            "resources: [bases/crd.yaml]\nconfigMapGenerator: [{name: made, literals: [a=b]}]",
        )
        .with("config/bases/crd.yaml", DEFINITION)
        .with("config/patch.yaml", "not: a manifest")
        .with("ours.yaml", widget("ours"))
        .with("theirs.yaml", widget("theirs"))
        .with("role.yaml", role)
        .with("s.yaml", format!("{SMALL}{scenario}"));
    let run = Run::in_place(place, &["s.yaml"]);
    let stored: Value = serde_json::from_str(&run.exits(0).place.read("stored.json")).unwrap();
    let named = |start: &str| {
        let is_it = |item: &&Value| item["metadata"]["name"].as_str().unwrap().starts_with(start);
        stored["items"].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("no {start}"))
    };
    let field = |name: &str, index: usize| &named(name)["spec"][format!("s{index}")];
    let differing: Vec<_> = (0..spellings.len())
        .map(|index| (spellings[index], field("ours", index), field("theirs", index)))
        .filter(|(_, ours, theirs)| ours != theirs || ours.is_null())
        .collect();
    assert_eq!(differing, []);
    assert_eq!(field("ours", 0), 256);
    assert_eq!(named("made-")["data"], json!({"a": "b"}));
    assert_eq!(named("Ops")["metadata"]["name"], "Ops @ Zoë? #1");

    let broken = run.place.with("config/kustomization.yaml", "resources: [absent.yaml]");
    broken.chaos(&["validate", "s.yaml"]).exits(2).complains("s.yaml:4").complains("absent.yaml");
}
