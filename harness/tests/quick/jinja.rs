//! Jinja templates, through `chaos render`.

use crate::support::{Ended, Place};

fn render(template: &str) -> Ended {
    let vars = "{port: 6443, yes: 'True', odd: '{{ nope }}', groups: {none: [], own: [m1]}, hostvars: {m1: {ansible_host: 10.0.0.1}}}";
    let scenario = format!(
        "{{vars: {vars}, cluster: {{control_planes: 2, load_balancer: {{template: lb}}}}, phases: [{{for: 1s}}]}}"
    );
    Place::new().with("lb", template).with("s.yaml", scenario).chaos(&["render", "s.yaml"])
}

#[test]
fn it_has_what_ansible_would_give_it() {
    let each = [
        ("groups.masters | join(',')", "cp1,cp2"),
        ("groups['none'] + groups.own", "['m1']"),
        (
            "groups.all | map('extract', hostvars, ['ansible_default_ipv4', 'address']) | join(' ')",
            "10.213.0.11 10.213.0.12",
        ),
        (
            "hostvars.cp2.main_access_ip ~ ' ' ~ hostvars.cp1['ansible_ens3'].ipv4.address",
            "10.213.0.12 10.213.0.11",
        ),
        ("hostvars.m1.ansible_facts.default_ipv4.address", "10.0.0.1"),
        ("inventory_hostname ~ ' ' ~ ansible_default_ipv4.address", "lb 10.213.0.3"),
        ("'::1' | ansible.utils.ipwrap ~ 'a' | ipwrap", "[::1]a"),
        ("'10.0.0.1/24' | ipaddr('address') ~ ['a', '::1', '1.1.1.1'] | ipv4 | join", "10.0.0.11.1.1.1"),
        ("yes | bool | ternary('on', 'off') ~ (port > 1)", "onTrue"),
        (r"'cp-1' | regex_replace('^(\\w+)-(.*)$', '\\2$\\1')", "1$cp"),
        ("groups.x.index('cp2') ~ 'a.b'.split('.')[1] ~ (119 | random(61))", "1b90"),
        ("[1, 2] | union([2, 3]) | difference([1]) | to_json", "[2, 3]"),
        ("missing | default(port) ~ hostvars.cp1.nope | default('!') ~ odd", "6443!{{ nope }}"),
    ];
    let template: String =
        each.iter().map(|(code, _)| format!("{{% if true %}}\n{{{{ {code} }}}}\n{{% endif %}}\n")).collect();
    assert_eq!(render(&template).exits(0).stdout.lines().collect::<Vec<_>>(), each.map(|(_, text)| text));
    assert_eq!(
        render("#jinja2: lstrip_blocks: True\n  {% if port %}\nx\n  {% endif %}\n").exits(0).stdout,
        "x\n"
    );
}

#[test]
fn what_is_undefined_or_broken_names_itself_and_its_line() {
    for (line, cause) in [
        ("{{ prot }}", "`prot` is undefined"),
        ("{{ prot }} {{ other }} {{ spare | default(1) }}", "vars: {prot: …, other: …}"),
        ("{% if stack %}{% endif %}", "`stack` is undefined"),
        ("{{ vip | ipwrap }}", "`vip` is undefined"),
        ("{% for m in masters %}{% endfor %}", "`masters` is undefined"),
        ("{{ hostvars.cp1.rack }}", "rack"),
        ("{{ port | frob }}", "frob"),
        ("{% include '/etc/passwd' %}", "the template is broken"),
        ("{% for x in %}", "the template is broken"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
            "more than 1000000 steps",
        ),
    ] {
        render(&format!("global\n  # {{{{ port }}}}\n{line}\n")).exits(2).complains("lb:3").complains(cause);
    }
    render("{% for a in range(9999) %}{{ 'x' * 999 }}{% endfor %}").exits(2).complains("more than 4MiB");
}
