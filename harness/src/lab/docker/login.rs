//! The user's login to a registry, as `docker login` or `podman login` has stored it.

use std::{env, fs, path::PathBuf};

use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};

use crate::{
    host::sudo,
    scenario::{HUB, ImageName},
};

/// What every credential helper prints for a registry that it does not know.
const NOT_FOUND: &str = "credentials not found";

#[derive(Default)]
pub struct Login {
    pub(super) credentials: Option<DockerCredentials>,
    /// Why a file or a helper that might have had one could not be read.
    pub problems: Vec<String>,
}

impl Login {
    pub fn find(image: &ImageName) -> Self {
        let server = if image.registry() == HUB { "https://index.docker.io/v1/" } else { image.registry() };
        // Podman keeps logins for parts of a registry too, and the longest holds.
        let repository = image.repository();
        let parts = repository.rmatch_indices('/').map(|(at, _)| &repository[..at]);
        let names: Vec<&str> = [repository.as_str()].into_iter().chain(parts).chain([server]).collect();
        let docker = docker_files().into_iter().map(|file| (file, std::slice::from_ref(&server)));
        let podman = podman_files().into_iter().map(|file| (file, &names[..]));

        let mut login = Self::default();
        for (file, names) in docker.chain(podman) {
            let Ok(text) = fs::read(&file) else { continue };
            match names.iter().find_map(|name| look_up(&text, name).transpose()) {
                Some(Ok(credential)) => {
                    login.credentials = Some(for_engine(credential, server));
                    break;
                }
                Some(Err(why)) => login.problems.push(format!("{} gave no login: {why}", file.display())),
                None => {}
            }
        }
        login.problems.dedup();
        login
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn docker_files() -> Vec<PathBuf> {
    match variable("DOCKER_CONFIG") {
        Some(folder) => vec![folder.join("config.json")],
        None => sudo::homes().map(|home| home.join(".docker/config.json")).collect(),
    }
}

fn podman_files() -> Vec<PathBuf> {
    if let Some(file) = variable("REGISTRY_AUTH_FILE") {
        return vec![file];
    }
    let runtime = sudo::invoker().map(|user| format!("/run/user/{}", user.uid).into());
    let folders = runtime.into_iter().chain(variable("XDG_RUNTIME_DIR")).chain(variable("XDG_CONFIG_HOME"));
    let folders = folders.chain(sudo::homes().map(|home| home.join(".config")));
    folders
        .map(|folder| folder.join("containers/auth.json"))
        .chain(["/run/containers/0/auth.json".into()])
        .collect()
}

fn look_up(file: &[u8], server: &str) -> Result<Option<DockerCredential>, String> {
    use CredentialRetrievalError::*;
    match get_credential_from_reader(file, server) {
        Ok(credential) => Ok(Some(credential)),
        Err(NoCredentialConfigured) => Ok(None),
        Err(HelperFailure { stdout, .. }) if stdout.contains(NOT_FOUND) => Ok(None),
        Err(HelperFailure { helper, stdout, stderr }) => {
            let words: Vec<&str> = stdout.split_whitespace().chain(stderr.split_whitespace()).collect();
            Err(format!("{helper} failed with \"{:.500}\"", words.join(" ")))
        }
        Err(HelperCommunicationError) => {
            let config: serde_json::Value = serde_json::from_slice(file).unwrap_or_default();
            let helper = config["credHelpers"][server].as_str().or(config["credsStore"].as_str());
            Err(format!(
                "docker-credential-{} could not be run, or ended unasked; is it on PATH?",
                helper.unwrap_or("*")
            ))
        }
        Err(error) => Err(error.to_string().to_lowercase()),
    }
}

fn for_engine(credential: DockerCredential, server: &str) -> DockerCredentials {
    let base = DockerCredentials { serveraddress: Some(server.to_owned()), ..Default::default() };
    match credential {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..base },
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..base }
        }
    }
}
