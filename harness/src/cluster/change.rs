//! Changes how a program starts, for the rest of the run.

use super::{Component, Upgrade, flags};

/// From its next start on it is the other program, if one is given, and has these flags in place of its own.
pub fn change(component: &dyn Component, upgrade: Option<&Upgrade>, args: &[String]) {
    let supervisor = component.supervisor();
    let mut spec = supervisor.current_spec();
    let mut earlier: Vec<String> = spec.args.iter().map(|arg| arg.display().to_string()).collect();
    if let Some(Upgrade { found, image, .. }) = upgrade {
        let former = supervisor.version.replace(Some(found.version.clone()));
        let outdated =
            former.map(|version| flags::written(component.flags_for(&version, &[]))).unwrap_or_default();
        earlier.retain(|arg| !outdated.contains(arg));
        let ours = flags::written(component.flags_for(&found.version, &[&earlier, args].concat()));
        earlier = flags::replaced(&ours, &earlier);
        spec.program.clone_from(&found.path);
        spec.image.clone_from(image);
    }
    spec.args = flags::replaced(&earlier, args).into_iter().map(Into::into).collect();
    supervisor.changed.replace(Some(spec));
}
