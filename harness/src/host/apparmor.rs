//! Ubuntu lets a program make user namespaces only if an AppArmor profile says so.

use std::path::Path;

/// A shell command that installs such a profile for one program. `scripts/check-host.sh` gives the same.
pub fn allow_command(program: &Path) -> String {
    let path = program.to_string_lossy();
    // Any other character would mean something to AppArmor or to the shell, and `?` stands for each of its bytes.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    let pattern: String = path.bytes().map(|byte| if is_plain(byte) { byte.into() } else { '?' }).collect();
    let name = format!("chaos{}", pattern.replace(['/', '?'], "."));
    format!(
        "echo 'abi <abi/4.0>, profile {name} {pattern} flags=(unconfined) {{ userns, }}' \
         | sudo tee /etc/apparmor.d/{name} | sudo apparmor_parser -r"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_profile_is_for_one_path_whatever_is_in_it() {
        assert_eq!(
            super::allow_command("/o'k */chaos".as_ref()),
            "echo 'abi <abi/4.0>, profile chaos.o.k...chaos /o?k??/chaos flags=(unconfined) { userns, }' \
             | sudo tee /etc/apparmor.d/chaos.o.k...chaos | sudo apparmor_parser -r"
        );
    }
}
