//! Points the paths in Envoy's files into the lab, and gives it a bootstrap where the user has none. Pure.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde_json::json;

use super::tree::{Role, Tree, descendants, field};
use crate::{
    cluster::balancer::config::{Conditions, Config, Edits, moved},
    scenario::{Template, yaml::Yaml},
};

pub fn adapt(mut files: Vec<Template>, conditions: Conditions<'_>) -> Config {
    files.sort_by_key(Role::of);
    let roles: Vec<Role> = files.iter().map(Role::of).collect();
    let place = |role: Role| conditions.run_dir.join(role.file()).display().to_string();
    let sources = [("cds_config", Role::Clusters), ("lds_config", Role::Listeners)];
    let sources = || sources.into_iter().filter(|(_, role)| roles.contains(role));
    let mut edits = Edits::default();
    for (index, file) in files.iter().enumerate() {
        let Ok(tree) = Tree::parse(index, file) else { continue };
        let mut point = |node: &Yaml, new: &dyn Fn(&str) -> String| {
            let Some((span, old)) =
                tree.span(node).zip(node.text()).filter(|(_, old)| !old.starts_with("/dev/"))
            else {
                return;
            };
            edits.replace(index, span, new(old));
            edits.say(format!("Envoy had a file of the lab in place of {old}."));
        };
        let under = |parent: &str, name: &'static str| {
            descendants(&tree.root, parent).into_iter().flat_map(move |node| descendants(node, name))
        };
        for folder in under("watched_directory", "path") {
            point(folder, &|_| conditions.run_dir.display().to_string());
        }
        for (key, role) in sources() {
            under(key, "path").for_each(|path| point(path, &|_| place(role)));
        }
        let logs = ["access_log_path", "event_log_path", "profile_path"]
            .into_iter()
            .flat_map(|key| descendants(&tree.root, key));
        let typed = under("access_log", "typed_config").filter_map(|config| field(config, "path"));
        logs.chain(typed).for_each(|path| point(path, &|old| moved(old, conditions.run_dir)));
        under("trusted_ca", "filename")
            .for_each(|path| point(path, &|_| conditions.authority.display().to_string()));
        let admin = field(&tree.root, "admin").and_then(|admin| tree.address(admin));
        if let Some(admin) = admin.filter(|admin| !admin.is_any() && !admin.is_loopback()) {
            edits.replace(index, admin.span, Ipv4Addr::LOCALHOST.to_string());
            edits.say(format!("Envoy's admin interface listened on loopback, in place of {}.", admin.host));
        }
    }
    edits.apply(&mut files);
    let mut files: Vec<_> = roles.iter().zip(files).map(|(role, file)| (role.file(), file.text)).collect();
    if !roles.contains(&Role::Bootstrap) {
        let source = |(key, role): (&str, Role)| {
            (
                key.to_owned(),
                json!({"resource_api_version": "V3", "path_config_source": {"path": place(role)}}),
            )
        };
        let dynamic: serde_json::Value = sources().map(source).collect();
        let bootstrap = json!({"node": {"cluster": "chaos", "id": "lb"}, "dynamic_resources": dynamic});
        files.push((Role::Bootstrap.file(), format!("{bootstrap:#}\n")));
    }
    Config { files, caveats: edits.caveats.into_iter().collect() }
}

/// Where a bootstrap's own admin interface is reached from its node.
pub fn admin_address(bootstrap: &str) -> Option<SocketAddr> {
    let file = Template::whole(String::new(), bootstrap);
    let tree = Tree::parse(0, &file).ok()?;
    let admin = tree.address(field(&tree.root, "admin")?)?;
    let address = match admin.ip()? {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    Some(SocketAddr::new(address, admin.port?))
}
