//! A cluster made by `kind`, and deleted when this process lets go of it or ends.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::json;

use crate::json::{Object, yaml};
use crate::sandbox::{Sandbox, output};
use crate::tools::on_path;
use crate::workspace::setting;

/// Waits for its input to close, and then deletes the cluster.
const JANITOR: &str = r#"read _; exec "$1" delete cluster --name "$2" --kubeconfig "$3""#;

pub(super) struct KindCluster {
    /// The API server's URL on the container network, where other clusters reach it.
    pub peer_host: String,
    janitor: Child,
    files: Sandbox,
}

impl KindCluster {
    pub fn create() -> Result<Self> {
        let kind = on_path("kind").context("ACCEPTANCE_BACKEND is kind, and kind is not on PATH")?;
        let files = Sandbox::new()?;
        let name = format!("kueue-lab-{:08x}", fastrand::u32(..));
        let config = json!({
            "apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster",
            "featureGates": { "MutatingAdmissionPolicy": true },
            "runtimeConfig": { "admissionregistration.k8s.io/v1beta1": "true" },
        });
        let config = files.write("kind.yaml", config.to_string())?;
        // Every command names this file, so that kind leaves the user's own kubeconfig alone.
        let kubeconfig = files.dir().join("kubeconfig");
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", JANITOR, "lab"]).arg(&kind).arg(&name).arg(&kubeconfig).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut cluster = Self { peer_host: String::new(), janitor, files };

        let image = setting("ACCEPTANCE_KIND_IMAGE").unwrap_or_else(|| "kindest/node:v1.34.0".to_owned());
        let mut create = Command::new(&kind);
        create.args(["create", "cluster", "--name", &name, "--image", &image, "--wait", "5m"]);
        output(create.arg("--config").arg(config).arg("--kubeconfig").arg(kubeconfig))?;
        let internal = yaml(&output(Command::new(&kind).args(["get", "kubeconfig", "--internal", "--name", &name]))?)?;
        cluster.peer_host = internal.text("/clusters/0/cluster/server").to_owned();
        Ok(cluster)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.files.dir().join("kubeconfig")
    }
}

impl Drop for KindCluster {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}
