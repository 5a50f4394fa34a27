//! The back ends that reuse clusters. This program runs itself on them, with a cluster of the local lab behind each.

use std::path::Path;
use std::process::Command;

use acceptance::Backend;
use acceptance::prelude::*;

use crate::lab::install;

const REUSE: &str = "backends::a_reused_cluster_starts_empty";

pub fn tests() -> Vec<Test> {
    if Backend::from_env().ok() == Some(Backend::Local) {
        return vec![Test::new(kind_and_named_kubeconfigs_serve_the_same_tests, Needs::one().stand_ins())];
    }
    let twice = ["first", "second"].into_iter();
    twice.map(|turn| Test::named(&format!("{REUSE}_{turn}"), a_reused_cluster_starts_empty, Needs::one())).collect()
}

/// Checks that the cluster is empty, and leaves it as hard to clean as a failed test might.
fn a_reused_cluster_starts_empty(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    assert!(!cluster.serves("ClusterQueue")? && !cluster.has("Namespace", "kueue-system")?);
    assert!(!cluster.has("Pod", "default/left")?);
    if let Some(host) = cluster.peer_host() {
        let tf = lab.terraform(r#"resource "kueue_multikueue" "this" {}"#)?;
        tf.validate()?;
        mentions(&tf.read("lab_override.tf")?, &["worker1", host, "-control-plane:6443"])?;
    }
    install(lab, cluster, Kueue)?;
    assert_eq!(cluster.loaded_config(Kueue)?["kind"], "Configuration");
    let queue = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": { "name": "busy" }, "spec": {} });
    eventually("the webhook answers", || cluster.apply(&queue).map(|_| true))?;
    cluster.admit_workload("default/running", "busy")?;
    cluster.create_pod("default/left")?;
    cluster.delete("Deployment", &Kueue.deployment())
}

fn kind_and_named_kubeconfigs_serve_the_same_tests(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let kind = lab.files().script(
        "bin/kind",
        r#"echo "$*" >> "$KIND_LOG"
        for last; do :; done
        case $1 in
          create) cp "$ACCEPTANCE_KUBECONFIGS" "$last" ;;
          get) echo "clusters: [{cluster: {server: 'https://$last-control-plane:6443'}}]" ;;
        esac"#,
    )?;
    let log = lab.files().write("kind.log", "")?;
    let path = format!("{}:{}", kind.parent().unwrap_or(Path::new("/")).display(), std::env::var("PATH")?);
    let run = |backend: &str, filter: &str, wipe: &str| -> Result<String> {
        let mut tests = Command::new(std::env::current_exe()?);
        tests.arg(filter).env("PATH", &path).env("KIND_LOG", &log).env("ACCEPTANCE_KUBECONFIGS", cluster.kubeconfig());
        tests.env("KUEUE_PROVIDER_BIN", acceptance::workspace::provider_binary()?);
        tests.env("ACCEPTANCE_BACKEND", backend).env("ACCEPTANCE_WIPE", wipe);
        let output = tests.env("ACCEPTANCE_SMALL_RELEASE", "1").env_remove("ACCEPTANCE_REQUIRE_RELEASES").output()?;
        Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
    };

    mentions(&run("kind", REUSE, "0")?, &["2 passed; 0 failed", "a small release written by this project"])?;
    let log = std::fs::read_to_string(&log)?;
    let name = log.split(' ').nth(3).context("kind was not run")?;
    let calls: Vec<_> = log.lines().filter_map(|call| call.split(name).next()).collect();
    assert_eq!(calls, ["create cluster --name ", "get kubeconfig --internal --name ", "delete cluster --name "]);
    assert_eq!(log.matches(" --kubeconfig ").count(), 2, "kind must leave the user's kubeconfig alone: {log}");

    // The recording kind deleted nothing, so the cluster now has Kueue on it.
    let first = format!("{REUSE}_first");
    mentions(&run("kubeconfigs", &first, "0")?, &["1 failed", "set ACCEPTANCE_WIPE=1"])?;
    assert!(cluster.has("Workload", "default/running")?);
    mentions(&run("kubeconfigs", "lab::users_are_audited", "1")?, &["0 passed; 0 failed; 1 ignored", "the local lab"])?;
    cluster.delete("Pod", "default/left")?;
    cluster.create_namespace("theirs")?;
    mentions(&run("kubeconfigs", &first, "1")?, &["1 passed; 0 failed"])?;
    assert!(cluster.has("Namespace", "theirs")?);
    assert!(!cluster.serves("Workload")? && !cluster.has("Namespace", "kueue-system")?);
    Ok(())
}
