//! A program's command line, where later flags take the place of earlier ones.

use std::ffi::OsString;

/// The name in `--name=value`, `--name` or `-name`.
fn name(arg: &str) -> Option<&str> {
    arg.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

pub fn written(flags: Vec<(&str, String)>) -> Vec<String> {
    flags.into_iter().map(|(flag, value)| format!("--{flag}={value}")).collect()
}

/// The earlier flags, less those that the later ones give, and then the later ones.
///
/// Some flags add up when repeated, so giving the later ones last would not be enough to make them win.
pub fn replaced(earlier: &[String], later: &[String]) -> Vec<String> {
    let mut is_replaced = false;
    let kept = earlier.iter().filter(|arg| {
        // A value that is a word of its own goes with its flag.
        is_replaced =
            name(arg).map_or(is_replaced, |flag| later.iter().any(|other| name(other) == Some(flag)));
        !is_replaced
    });
    kept.chain(later).cloned().collect()
}

/// The harness's flags, and the user's in their place.
pub fn command_line(ours: Vec<(&str, String)>, theirs: &[String]) -> Vec<OsString> {
    replaced(&written(ours), theirs).into_iter().map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_later_flag_replaces_an_earlier_one_with_its_value() {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let merged =
            super::replaced(&words("--mode=RBAC --port 1 --mode-x=1"), &words("--mode=Node -port 2"));
        assert_eq!(merged, ["--mode-x=1", "--mode=Node", "-port", "2"]);
    }
}
