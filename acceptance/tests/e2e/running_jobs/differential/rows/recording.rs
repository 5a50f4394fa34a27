//! Keeps what the real Kueue did, for the provider's unit tests to replay. `docs/testing.md` gives the form.

use std::collections::BTreeMap;
use std::path::PathBuf;

use acceptance::prelude::*;

use super::steps::entries;

/// All that the provider reads of the cluster, by kind and name.
pub struct Scene(Value);

pub struct Recording {
    file: PathBuf,
    text: String,
    last: Value,
}

/// Takes out what the provider does not read, at any depth.
fn trim(json: &mut Value) {
    const UNREAD: &str = "apiVersion dnsPolicy finalizers generation imagePullPolicy managedFields message \
                          observedGeneration resourceVersion schedulerName securityContext terminationGracePeriodSeconds \
                          terminationMessagePath terminationMessagePolicy volumeMounts volumes schedulingStats";
    let is_owner = !json["uid"].is_null() && !json["kind"].is_null();
    match json {
        Value::Object(fields) => {
            let is_unread = |key: &str| UNREAD.split(' ').any(|unread| unread == key) || key.contains("terraform");
            fields.retain(|key, value| (is_owner && key == "apiVersion") || !(is_unread(key) || value.is_null()));
            fields.values_mut().for_each(trim);
        }
        Value::Array(items) => items.iter_mut().for_each(trim),
        _ => {}
    }
}

/// The merge patch from one value to another.
fn patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let changed = entries(from).chain(entries(to)).map(|(key, _)| key).filter(|key| from[key] != to[key]);
    changed.map(|key| (key.clone(), patch(&from[key], &to[key]))).collect()
}

impl Scene {
    /// `declared` has the keys of the objects, as the world's base has.
    pub fn take(cluster: &Cluster, declared: &Value) -> Result<Self> {
        let mut objects = Vec::new();
        for (kind, name) in entries(declared).filter_map(|(key, _)| key.split_once(' ')) {
            let mut object = cluster.get(kind, &super::id_of(kind, name))?;
            object["status"].take();
            object["metadata"]["creationTimestamp"].take();
            objects.push((format!("{kind} {name}"), object));
        }
        objects.extend(cluster.list("Workload")?.into_iter().map(|one| (format!("Workload {}", one.name()), one)));
        let mut scene: Value = objects.into_iter().collect();
        trim(&mut scene);
        scene["Configuration"] = cluster.loaded_config(Kueue)?;
        Ok(Self(scene))
    }
}

impl Recording {
    /// Nothing unless `ACCEPTANCE_RECORD` names a file.
    pub fn start() -> Option<Self> {
        Some(Self { file: std::env::var_os("ACCEPTANCE_RECORD")?.into(), text: String::new(), last: json!({}) })
    }

    pub fn add(&mut self, now: &str, before: Scene, after: Scene, harmed: &BTreeMap<String, &str>) -> Result<()> {
        let change = patch(&before.0, &after.0);
        let change: Value = entries(&change)
            .filter(|(key, _)| !key.starts_with("Workload "))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let line = json!({ "now": now, "scene": patch(&self.last, &before.0), "change": change, "harmed": harmed });
        self.text += &format!("{line}\n");
        self.last = before.0;
        Ok(std::fs::write(&self.file, &self.text)?)
    }
}
