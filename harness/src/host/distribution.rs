//! The Linux distribution, as `/etc/os-release` names it.

/// A distribution's id, and how it installs a package. `scripts/check-host.sh` reads it too.
const INSTALL_COMMANDS: &str = include_str!("install-commands.txt");

pub struct Distribution {
    pub id: String,
    pub codename: String,
    /// The ids of those that it derives from.
    like: String,
}

impl Distribution {
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/etc/os-release").unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let value = |key: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\'']).to_owned()
        };
        Self { id: value("ID"), codename: value("VERSION_CODENAME"), like: value("ID_LIKE") }
    }

    /// To be followed by a package's name.
    pub fn install_command(&self) -> Option<&'static str> {
        let command =
            |id: &str| INSTALL_COMMANDS.lines().find_map(|line| line.strip_prefix(id)?.strip_prefix(' '));
        [self.id.as_str()].into_iter().chain(self.like.split_whitespace()).find_map(command)
    }
}

#[cfg(test)]
mod tests {
    use super::Distribution;

    #[test]
    fn a_distribution_installs_as_the_one_that_it_derives_from() {
        let command = |text: &str| Distribution::parse(text).install_command();
        assert_eq!(command("ID_LIKE=arch\nID=manjaro"), Some("sudo pacman -S"));
        assert_eq!(command("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\""), Some("sudo dnf install"));
        assert_eq!(command("ID=nixos"), None);
    }
}
