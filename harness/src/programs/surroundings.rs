//! What a replica finds around it: a pod's files and variables, and its way to the API.

use std::{
    ffi::OsString,
    fs::{self, Permissions},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use crate::{
    cluster::RunContext,
    lab::{ProcessSpec, pod::PodView},
    scenario::{Node, ObjectName, SERVICE_PORT, UserProgram},
};

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// One replica's.
pub struct Surroundings {
    run: Rc<RunContext>,
    pub program: String,
    pub node: Node,
}

impl Surroundings {
    pub fn new(run: &Rc<RunContext>, program: &str, node: Node) -> Self {
        Self { run: run.clone(), program: program.to_owned(), node }
    }

    pub fn keys(&self) -> &UserProgram {
        &self.run.plan.scenario.programs[&self.program]
    }

    /// The scenario's, or one of its own that may do anything.
    pub fn account(&self) -> ObjectName {
        let own = || ObjectName { namespace: "default".to_owned(), name: format!("chaos-{}", self.program) };
        self.keys().service_account.clone().unwrap_or_else(own)
    }

    /// Of the `kubernetes` Service.
    pub fn api_address(&self) -> SocketAddr {
        SocketAddr::new(self.run.plan.topology.family().services().0, SERVICE_PORT)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.run.lab.scratch().join(self.node.to_string()).join(name)
    }

    pub fn data_folder(&self) -> PathBuf {
        self.path("data")
    }

    pub fn samples_file(&self) -> PathBuf {
        self.path("samples")
    }

    /// Each folder of `certs`, with the Services whose certificate it holds.
    fn certificates(&self) -> IndexMap<PathBuf, Vec<&ObjectName>> {
        let mut folders = IndexMap::<_, Vec<_>>::new();
        for served in &self.keys().serves {
            if let Some(certs) = &served.certs {
                folders.entry(self.run.plan.dir().join(certs)).or_default().push(&served.service);
            }
        }
        folders
    }

    pub fn spec(&self) -> Result<ProcessSpec> {
        let run = &self.run;
        let name = self.node.to_string();
        let image = run.binaries.program_images.get(&self.program).cloned();
        let mut env: IndexMap<String, OsString> = run.command_env(&name)?.into_iter().collect();
        if image.is_some() {
            env.shift_remove("PATH");
        }
        let api = self.api_address();
        let own = [
            ("HOSTNAME", name.clone().into()),
            ("POD_NAME", name.clone().into()),
            ("POD_NAMESPACE", self.account().namespace.into()),
            ("POD_IP", run.lab.host(self.node).address.to_string().into()),
            ("KUBERNETES_SERVICE_HOST", api.ip().to_string().into()),
            ("KUBERNETES_SERVICE_PORT", api.port().to_string().into()),
            ("KUBERNETES_SERVICE_PORT_HTTPS", api.port().to_string().into()),
            ("CHAOS_DATA", self.data_folder().into()),
            ("CHAOS_SAMPLES", self.samples_file().into()),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        for (name, value) in &self.keys().env {
            env.insert(name.clone(), expand(value, &env).into());
        }
        let mut command: Vec<String> = self.keys().command.iter().map(|word| expand(word, &env)).collect();

        let certificates = self.certificates().into_keys().enumerate();
        let certificates = certificates.map(|(index, place)| (self.path(&format!("certs-{index}")), place));
        let mut mounts: Vec<_> =
            [(self.path("account"), ACCOUNT_FOLDER.into())].into_iter().chain(certificates).collect();
        let mut spec = match image {
            Some(image) => {
                mounts.push((run.out_folder(&name), run.out_folder(&name)));
                if command.is_empty() {
                    command.clone_from(&image.command);
                }
                let mut words = command.into_iter().map(OsString::from);
                let program = words.next().unwrap_or_default().into();
                ProcessSpec { program, args: words.collect(), image: Some(image), ..ProcessSpec::default() }
            }
            None => run.command(&command, &name)?,
        };
        let visible = [run.plan.dir(), &run.out, run.lab.scratch(), &spec.program].map(Path::to_owned).into();
        spec.pod = Some(PodView { mounts, visible, workspace: self.path("mounts") });
        spec.env = env.into_iter().collect();
        spec.ready.clone_from(&self.keys().ready.line);
        Ok(spec)
    }

    pub fn write_files(&self, token: &str) -> Result<()> {
        let run = &self.run;
        let name = self.node.to_string();
        let namespace = self.account().namespace;
        fs::create_dir_all(self.path("mounts")).and(fs::create_dir_all(self.path("account")))?;
        for (file, text) in [("token", token), ("ca.crt", &run.pki.authority()), ("namespace", &namespace)] {
            fs::write(self.path("account").join(file), text)?;
        }
        let kubeconfig =
            run.write_kubeconfig(&name, self.api_address(), &namespace, json!({"token": token}))?;
        for (index, services) in self.certificates().values().enumerate() {
            run.pki.issue_for_services(services, &self.path(&format!("certs-{index}")))?;
        }
        fs::write(self.samples_file(), "")?;
        if self.keys().image.is_some() {
            self.open_to_its_user(&run.out_folder(&name))?;
            self.open_to_its_user(&self.samples_file())?;
        } else {
            // helm warns of one that others can read.
            fs::set_permissions(kubeconfig, Permissions::from_mode(0o600))?;
        }
        self.make_data_folder()
    }

    /// Empty.
    pub fn make_data_folder(&self) -> Result<()> {
        let data = self.data_folder();
        if data.exists() {
            fs::remove_dir_all(&data)?;
        }
        fs::create_dir(&data)?;
        if self.keys().image.is_some() { self.open_to_its_user(&data) } else { Ok(()) }
    }

    /// An image may name any user.
    fn open_to_its_user(&self, path: &Path) -> Result<()> {
        Ok(fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o777 } else { 0o666 }))?)
    }
}

/// As a kubelet does: `$(NAME)` is replaced where the variable is known, and `$$` is `$`.
fn expand(text: &str, env: &IndexMap<String, OsString>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        rest = match reference.and_then(|(name, rest)| Some((env.get(name)?, rest))) {
            Some((value, rest)) => {
                expanded.push_str(&value.to_string_lossy());
                rest
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn references_are_replaced_as_in_a_pod() {
        let env = [("A".to_owned(), "$(A)x".into())].into();
        assert_eq!(super::expand("$(A):$(B) $$(A) $A $( $", &env), "$(A)x:$(B) $(A) $A $( $");
    }
}
