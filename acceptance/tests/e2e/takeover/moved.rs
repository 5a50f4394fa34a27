//! `moved` from the real `helm_release` and `kubernetes_manifest`.

use std::collections::BTreeMap;

use acceptance::prelude::*;
use acceptance::tools::conda_prefix;

use super::chart;
use crate::common::*;

const PROVIDERS: [(&str, &str); 2] = [("helm", "3.1.2"), ("kubernetes", "3.1.0")];
const SECRET: &str = "correct-horse-battery";

/// The address in the old configuration and in the new one. The guide's recipe has the first two.
const MOVES: [(&str, &str); 4] = [
    ("helm_release.kueue", KUEUE),
    ("kubernetes_manifest.queue", "kueue_cluster_queue.this"),
    ("kubernetes_manifest.flavor", FLAVOR),
    ("kubernetes_manifest.local", "kueue_local_queue.this"),
];

fn use_other_providers(tf: &Terraform, cluster: &Cluster) -> Result<()> {
    let (mut required, mut mirrors) = (String::new(), Vec::new());
    for (name, version) in PROVIDERS {
        required += &format!("{name} = {{ source = \"registry.terraform.io/hashicorp/{name}\" }}\n");
        mirrors.push(conda_prefix(&format!("terraform-provider-{name}={version}"))?.join("plugins"));
    }
    tf.use_mirrors(&mirrors.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    tf.write("others_override.tf", format!("terraform {{\nrequired_providers {{\n{required}}}\n}}\n"))?;
    let path = hcl(cluster.kubeconfig().to_string_lossy());
    let helm = format!("provider \"helm\" {{\nkubernetes = {{ config_path = {path} }}\n}}\n");
    tf.write("others.tf", format!("{helm}provider \"kubernetes\" {{\nconfig_path = {path}\n}}\n")).map(drop)
}

fn manifest(label: &str, kind: &str, mut metadata: Value, spec: Value) -> String {
    metadata["annotations"] = json!({ "example.com/token": SECRET });
    let object = json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec });
    format!("resource \"kubernetes_manifest\" \"{label}\" {{\nmanifest = {}\n}}\n", hcl(object))
}

/// The UID of each object of the release, and of each queue and workload.
fn uids(lab: &Lab, cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let mut all = users_objects(cluster, "v1beta2")?;
    for object in documents(&std::fs::read_to_string(lab.releases().manifest(Kueue, Kueue.version()))?)? {
        let (kind, id) = (object.text("/kind"), object.id());
        all.insert(format!("{kind} {id}"), cluster.get(kind, &id)?.uid().to_owned());
    }
    Ok(all)
}

pub fn other_providers_resources_are_moved_in_place(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform("")?);
    use_other_providers(&tf, cluster)?;
    let release = format!(
        r#"resource "helm_release" "kueue" {{
  name             = "kueue"
  namespace        = "kueue-system"
  create_namespace = true
  chart            = {}
  values           = ["plain: {SECRET}"]
  set_sensitive    = [{{ name = "password", value = "{SECRET}" }}]
}}
"#,
        hcl(chart(lab, &tf, Kueue)?)
    );
    tf.main(&release)?;
    tf.apply()?;
    cluster.wait_until_ready(Kueue)?;
    let quota = json!([{ "name": "default", "resources": [{ "name": "cpu", "nominalQuota": "8" }] }]);
    let queue =
        json!({ "namespaceSelector": {}, "resourceGroups": [{ "coveredResources": ["cpu"], "flavors": quota }] });
    let local = json!({ "name": "main", "namespace": "default" });
    let manifests = [
        manifest("flavor", "ResourceFlavor", json!({ "name": "default" }), json!({ "nodeLabels": { "pool": "a" } })),
        manifest("queue", "ClusterQueue", json!({ "name": "main" }), queue),
        manifest("local", "LocalQueue", local, json!({ "clusterQueue": "main" })),
    ];
    tf.main(&(release + &manifests.concat()))?;
    tf.apply()?;
    cluster.admit_workload("default/training", "main")?;
    let before = uids(lab, cluster)?;
    assert!(tf.state().contains(SECRET));

    let ours = |more: &str| kueue(more) + &flavor(&format!("node_labels = {{ pool = \"a\" }}\n{more}")) + &queues(more);
    let block = |(from, to): &(&str, &str)| format!("moved {{\n  from = {from}\n  to   = {to}\n}}\n");
    let recipe = recipes("migrating", "terraform")?.into_iter().find(|recipe| recipe.contains("moved {"));
    let moves = recipe.context("the guide moves a resource")? + &MOVES[2..].iter().map(block).collect::<String>();

    // Without `moved`, the plan would destroy the old resources.
    let adopting = ours("adopt = true").replace("namespace     =", "adopt = true\nnamespace =");
    tf.main(&adopting)?;
    tf.plan()?.expect_warning(&[
        "If a `helm_release` made",
        "If a `kubernetes_manifest` or",
        "`moved`",
        "`removed`",
    ])?;
    tf.main(&(adopting + &block(&(MOVES[1].0, FLAVOR))))?;
    let refused = tf.plan_fails(&["stands for a ResourceFlavor", "another kind"])?;

    tf.main(&(ours("").replace("namespace     = \"default\"", "namespace = \"other\"") + &moves))?;
    tf.plan_fails(&["stood for another object", "`namespace = \"default\"`"])?;

    tf.main(&(ours("") + &moves))?;
    tf.env("TF_LOG", "trace");
    let plan = tf.plan()?;
    let applied = plan.apply()?;
    tf.unset_env("TF_LOG");
    assert_eq!(plan.resources().len(), MOVES.len());
    for (_, to) in MOVES {
        assert_eq!(plan.actions(to), ["update"], "{to}");
    }
    assert_eq!(plan.before(KUEUE)["version"], Kueue.version(), "the plan starts from what runs");
    assert_eq!(plan.before("kueue_local_queue.this")["cluster_queue"], "main");
    assert!(!plan.warnings().contains("`removed`"), "{}", plan.warnings());

    let log = [&*plan, &applied].into_iter().flat_map(|run| run.stderr.lines());
    let log: Vec<_> = log.filter(|line| line.contains("provider.terraform-provider-kueue")).collect();
    assert!(log.iter().any(|line| line.contains("MoveResourceState")), "the move is logged");
    let shown =
        [log.concat(), plan.stdout.clone(), plan.json()?.to_string(), applied.stdout, refused.stdout, tf.state()];
    assert_eq!(shown.map(|text| text.contains(SECRET)), [false; 6]);

    assert_eq!(uids(lab, cluster)?, before);
    println!("{} objects have kept their UIDs", before.len());
    assert!(cluster.ids("Secret")?.iter().all(|id| !id.contains("sh.helm.release")));
    tf.write("others.tf", "")?;
    tf.main(&ours(""))?;
    tf.expect_empty_plan().map(drop)
}

pub fn opentofu_moves_them_too(lab: &Lab) -> Result<()> {
    other_providers_resources_are_moved_in_place(lab)
}
