//! The way to the API server, and the words for what goes wrong on it.

use std::{env, error::Error};

use anyhow::{Context, Result, anyhow};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, KubeconfigError},
    core::Status,
};

/// Reads the configuration, and sends nothing yet. Unlike `Config::infer`, it never passes over a broken
/// `KUBECONFIG` for another cluster.
pub async fn configured() -> Result<Client> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let mut config = if is_set("KUBERNETES_SERVICE_HOST") && !is_set("KUBECONFIG") {
        Config::incluster().map_err(|cause| {
            anyhow!("cannot use this pod's service account: {cause}; set automountServiceAccountToken")
        })?
    } else {
        Config::from_kubeconfig(&KubeConfigOptions::default()).await.map_err(|error| {
            // The parser quotes the lines around its error, which may hold a token.
            let cause = match error {
                KubeconfigError::Parse(_) => "the kubeconfig is malformed".into(),
                other => other.to_string(),
            };
            anyhow!("cannot select pods: {cause}; run in a pod, or set KUBECONFIG")
        })?
    };
    // The watcher tries again itself, and says so.
    config.default_retry = false;
    // `HTTPS_PROXY` is meant for the exports, and a node reaches its own API server directly.
    config.proxy_url = None;
    Client::try_from(config).map_err(|error| anyhow!(reason(&error))).context("cannot select pods")
}

/// It never quotes a pod or a credential.
pub fn reason(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => refusal(status),
        kube::Error::SerdeError(_) => "the API server's answer is not about pods".into(),
        kube::Error::Auth(_) => "the token cannot be read, or the kubeconfig's command gives none".into(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}

pub fn refusal(status: &Status) -> String {
    let message: String = status.message.chars().filter(|letter| !letter.is_control()).take(300).collect();
    match status.code {
        401 => "the API server does not accept the credentials (401); check the token or certificate".into(),
        403 => format!("{message} (403); bind a ClusterRole that may list and watch pods"),
        code => format!("{message} ({code})"),
    }
}
