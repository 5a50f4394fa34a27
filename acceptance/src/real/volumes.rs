//! A real controller's files: its pod's volumes, its service account and its auth plugins.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::settings::Settings;
use crate::auth_plugin::print_credential;
use crate::component::ConfigSource;
use crate::json::Object;
use crate::node::{Container, Node};
use crate::profiles;
use crate::sandbox::Sandbox;

/// Writes the files, and returns each mount's source and its path in the container.
pub(super) async fn prepare(
    node: &Node,
    container: &Container,
    settings: &Settings,
    files: &Sandbox,
) -> Result<Vec<(PathBuf, String)>> {
    let pod = &container.pod;
    let namespace = format!("/api/v1/namespaces/{}", pod.namespace());
    let source = ConfigSource::of(pod);
    for volume in pod.items("/spec/volumes") {
        let dir = folder(volume);
        fs::create_dir_all(files.dir().join(&dir))?;
        if let Some(name) = volume.at("/configMap/name").as_str() {
            let map = node.api.get(&format!("{namespace}/configmaps/{name}")).await.unwrap_or_default();
            for (key, text) in map["data"].as_object().into_iter().flatten() {
                files.write(dir.join(key), text.as_str().unwrap_or_default())?;
            }
            if let Some(source) = source.as_ref().filter(|source| source.config_map == name) {
                files.write(dir.join(&source.key), settings.config.to_string())?;
            }
        }
        if volume.items("/projected/sources").iter().any(|source| !source["serviceAccountToken"].is_null()) {
            let path = format!("{namespace}/serviceaccounts/{}/token", pod.text("/spec/serviceAccountName"));
            let issued = node.api.post(&path, &json!({ "spec": { "expirationSeconds": 30 * 24 * 3600 } })).await?;
            files.write(dir.join("token"), issued.text("/status/token"))?;
            files.write(dir.join("ca.crt"), node.api.ca())?;
            files.write(dir.join("namespace"), pod.namespace())?;
        }
    }
    refresh_secrets(node, pod, files)?;

    let mount = |mount: &Value| {
        let source = files.dir().join(folder(mount)).join(mount.text("/subPath"));
        (source, mount.text("/mountPath").to_owned())
    };
    let mut mounts: Vec<_> = container.spec.items("/volumeMounts").iter().map(mount).collect();
    // No init container runs, so the lab's plugin is put wherever the Configuration expects one.
    for (index, provider) in profiles::providers(&settings.config).enumerate() {
        let exec = &provider["execConfig"];
        let script = print_credential(exec.text("/apiVersion"), json!({ "token": node.site.profile_token }));
        if exec.text("/command").starts_with('/') {
            mounts.push((files.script(format!("plugin-{index}"), &script)?, exec.text("/command").to_owned()));
        }
    }
    Ok(mounts)
}

/// Brings the files of Secret volumes up to date.
pub(super) fn refresh_secrets(node: &Node, pod: &Value, files: &Sandbox) -> Result<()> {
    for volume in pod.items("/spec/volumes") {
        let id = format!("{}/{}", pod.namespace(), volume.text("/secret/secretName"));
        let Some(secret) = node.secrets.get(&id) else { continue };
        // In reverse, since the controller takes `tls.crt` as the sign that `tls.key` is there too.
        for key in secret["data"].as_object().into_iter().flat_map(|data| data.keys().rev()) {
            let (path, text) = (folder(volume).join(key), secret.decoded(&format!("/data/{key}")).unwrap_or_default());
            if fs::read_to_string(files.dir().join(&path)).ok().as_ref() != Some(&text) {
                files.replace(path, &text)?;
            }
        }
    }
    Ok(())
}

/// The folder of a volume, or of a mount's volume.
fn folder(volume: &Value) -> PathBuf {
    Path::new("volumes").join(volume.text("/name"))
}
