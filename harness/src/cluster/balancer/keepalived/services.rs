//! What takes the place of a script's calls on the service manager, which the lab does not have. Pure.

use indexmap::IndexSet;
use regex_lite::Captures;

use crate::cluster::balancer::template::regex;

/// The variable that names the file which a script makes to have keepalived stopped.
pub const STOP_FILE: &str = "CHAOS_STOP_KEEPALIVED";

/// With its folder, if it has one.
const COMMAND: &str = r"(?:/[\w/.]+/)?\b";

/// For a shell script, or else for a command in keepalived's own file, where there is no room for quotes.
pub fn stand_ins(text: &str, is_shell: bool, balancer: &str, caveats: &mut IndexSet<String>) -> String {
    let stops = regex(&format!(
        r"{COMMAND}(systemctl\s+stop\s+keepalived(\.service)?|(service\s+)?keepalived\s+stop|(killall|pkill)(\s+-[1-9A-Za-z]\w*)*\s+keepalived)"
    ));
    let text = stops.replace_all(text, |found: &Captures<'_>| {
        caveats.insert(format!("Where a script has `{}`, the lab sent keepalived SIGTERM.", &found[0]));
        format!("touch ${STOP_FILE}")
    });
    let flags = r"(?:[ \t]+-[\w-]+)*";
    let name = regex_lite::escape(balancer);
    let asks = regex(&format!(
        r"{COMMAND}(?:systemctl{flags}\s+(is-active|status){flags}\s+{name}(?:\.service)?{flags}|service\s+{name}\s+status)"
    ));
    let is_read = text.replace("||", "").contains(['|', '`', '$']);
    let text = asks.replace_all(&text, |found: &Captures<'_>| {
        if !is_shell && is_read {
            return found[0].to_owned();
        }
        caveats.insert(format!("Whether {balancer} runs answered `{}`: the lab has no systemd.", &found[0]));
        let [up, down] = match found.get(1).map(|verb| verb.as_str()) {
            Some("is-active") => ["active", "inactive"],
            _ => ["Active: active (running)", "Active: inactive (dead)"],
        };
        if is_shell {
            format!("sh -c 'pidof {balancer} >/dev/null && echo \"{up}\" || {{ echo \"{down}\"; exit 3; }}'")
        } else {
            format!("pidof {balancer}")
        }
    });
    for found in
        regex(r"(?m)^[^#\n]*?\b((systemctl|service)([ \t]+[\w.-]+){2,4})").captures_iter(&text).take(10)
    {
        caveats.insert(format!("A script's `{}` could only fail: the lab has no systemd.", &found[1]));
    }
    text.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_can_read_the_answer_and_what_has_none_is_said() {
        let script = "[ \"$(systemctl is-active nothing-runs)\" = inactive ] && ! service nothing-runs status >/dev/null && \
                      systemctl status nothing-runs.service | grep -q 'inactive (dead)' && echo down # systemctl a b";
        let mut caveats = IndexSet::new();
        let ran = std::process::Command::new("sh")
            .args(["-c", &stand_ins(script, true, "nothing-runs", &mut caveats)])
            .output();
        assert_eq!((ran.unwrap().stdout, caveats.len()), (b"down\n".to_vec(), 3));

        let text =
            stand_ins("systemctl restart x || /bin/systemctl stop keepalived", true, "x", &mut caveats);
        assert_eq!(text, "systemctl restart x || touch $CHAOS_STOP_KEEPALIVED");
        assert!(caveats[4].contains("`systemctl restart x` could only fail"));
    }
}
