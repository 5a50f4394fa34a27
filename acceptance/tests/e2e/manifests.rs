//! Any objects, from YAML.

mod refusals;

use acceptance::prelude::*;

use crate::common::*;

const OBJECTS: &str = "kueue_manifests.objects";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(files_stay_out_of_plan_and_state_and_never_block_a_destroy, Needs::one()),
        Test::new(objects_are_ordered_pruned_and_watched_for_drift, Needs::one().all_apis().local()),
        Test::new(every_real_queue_file_applies_or_names_its_fault, Needs::one().corpus().upstream()),
    ]
}

/// Each comes before what it needs.
const WIDGETS: [&str; 5] = [
    "{apiVersion: example.test/v1, kind: Widget, metadata: {name: a, namespace: shop}, spec: {size: {width: 1}}}",
    "{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}, stringData: {key: hunter22}}",
    "{apiVersion: batch/v1, kind: Job, metadata: {name: a, namespace: shop}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: none}]}}}}",
    "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}",
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.test}, spec: {
      group: example.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
      {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
];

fn objects_are_ordered_pruned_and_watched_for_drift(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let neighbour =
        manifests("neighbour", "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {floor: '2'}}}", "");
    let main = |documents: &[&str]| manifests("objects", &documents.join("\n---\n"), "") + &neighbour;
    let tf = lab.terraform(&main(&WIDGETS))?;
    tf.apply()?;
    tf.expect_empty_plan()?;

    cluster.patch("Widget", "shop/a", json!({ "spec": { "size": { "width": 2 } } }))?;
    cluster.patch("Secret", "shop/a", json!({ "stringData": { "key": "edited" } }))?;
    cluster.patch("Namespace", "shop", json!({ "metadata": { "labels": { "tier": null } } }))?;
    let plan = tf.plan()?;
    mentions(plan.found(OBJECTS, "worker1"), &["Widget shop/a", "Secret shop/a", "Namespace shop"])?;
    plan.apply()?;
    assert_eq!(cluster.get("Widget", "shop/a")?.at("/spec/size/width"), 1);
    assert_eq!(cluster.get("Secret", "shop/a")?.decoded("/data/key").as_deref(), Some("hunter22"));

    tf.main(&main(&WIDGETS[1..]))?;
    let plan = tf.plan()?;
    assert!(
        plan.before(OBJECTS)["objects"]["Widget shop/a"].is_string()
            && plan.after(OBJECTS)["objects"]["Widget shop/a"].is_null()
    );
    plan.apply()?;
    assert!(!cluster.has("Widget", "shop/a")?);

    tf.main(&main(&[WIDGETS[3], "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}"]))?;
    tf.apply_fails(&["worker1", "ConfigMap a (document 2, line 3)", "date"])?;

    tf.destroy()?.expect_warning(&["Job shop/a", "no longer managed"])?;
    assert!(!cluster.has("Secret", "shop/a")?);
    assert!(cluster.has("Job", "shop/a")? && cluster.has("Namespace", "shop")? && cluster.serves("Widget")?);
    a_priority_level_is_written_before_its_flow_schema(lab)?;
    a_misspelt_kind_fails_the_plan(lab)?;
    a_crd_that_outlives_its_conversion_webhook_is_named(lab)
}

fn a_misspelt_kind_fails_the_plan(lab: &Lab) -> Result<()> {
    let yaml = "{apiVersion: v1, kind: configmap, metadata: {name: a}}\n---\n\
                {apiVersion: example.test/v1, kind: widgets, metadata: {name: a}}";
    let tf = lab.terraform(&manifests("misspelt", yaml, ""))?;
    tf.plan_fails(&["document 1", "Did you mean \"ConfigMap\"?", "Did you mean \"Widget\"?"]).map(drop)
}

/// GKE refuses a FlowSchema whose priority level does not exist.
fn a_priority_level_is_written_before_its_flow_schema(lab: &Lab) -> Result<()> {
    let yaml = "
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: batch}, spec: {
  priorityLevelConfiguration: {name: batch}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: batch}, spec: {
  type: Limited, limited: {limitResponse: {type: Reject}}}}";
    let (tf, proxy) = (lab.terraform(&manifests("flow", yaml, ""))?, lab["worker1"].proxy()?);
    tf.connect("worker1", proxy.access())?;
    proxy.reject(500, |call| call.is_write() && call.path.contains("/prioritylevelconfigurations/"))?;
    let refused = tf.apply_fails(&["PriorityLevelConfiguration batch", "HTTP 500"])?;
    assert!(!refused.errors().contains("paused"), "a server that is well has no outage: {}", refused.errors());
    assert!(!lab["worker1"].has("FlowSchema", "batch")?);
    proxy.pass()?;
    tf.apply()?;
    assert!(lab["worker1"].has("FlowSchema", "batch")?);
    tf.expect_empty_plan().map(drop)
}

fn a_crd_that_outlives_its_conversion_webhook_is_named(lab: &Lab) -> Result<()> {
    let yaml = "
{apiVersion: v1, kind: Service, metadata: {name: converter}, spec: {ports: [{port: 443}]}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gears.example.test}, spec: {
  group: example.test, scope: Namespaced, names: {kind: Gear, plural: gears}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
    {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}],
  conversion: {strategy: Webhook, webhook: {
    conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: converter}}}}}}";
    let tf = lab.terraform(&manifests("gears", yaml, ""))?;
    tf.apply()?.expect_no_warnings()?;
    tf.plan_with(&["-destroy"])?.expect_warning(&["gears.example.test", "Service default/converter", "strategy: None"])
}

fn every_real_queue_file_applies_or_names_its_fault(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    lab.terraform(&kueue(""))?.apply()?;

    // The server rewrites this value, and stores the queue at another version.
    let queue =
        QUEUES_BY_HAND.replace("cohort: all", "flavorFungibility: {whenCanBorrow: Borrow}").replace("'4'", "4000m");
    let tf = lab.terraform(&manifests("objects", &queue, "wait = true"))?;
    tf.apply()?;
    assert!(cluster.get("ClusterQueue", "by-hand")?.is("Active"));
    tf.expect_empty_plan()?;
    cluster.patch("kueue.x-k8s.io/v1beta2/ClusterQueue", "by-hand", json!({ "spec": { "cohortName": "added" } }))?;
    tf.apply()?;
    assert!(cluster.get("kueue.x-k8s.io/v1beta2/ClusterQueue", "by-hand")?.at("/spec/cohortName").is_null());
    tf.expect_empty_plan()?;

    tf.main(&manifests("objects", "", "").replace("\"\"", "file(\"objects.yaml\")"))?;
    let mut files: Vec<_> =
        std::fs::read_dir(lab.shared("corpus/queues")?)?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    let mut refused = Vec::new();
    for file in &files {
        let text = std::fs::read_to_string(file)?;
        tf.write("objects.yaml", &text)?;
        let objects = documents(&text)?;
        let is_declared =
            |name: &str| objects.iter().any(|object| object["kind"] == "Namespace" && object.name() == name);
        let mut run = tf.run(&["apply", "-auto-approve", "-json"])?;
        if run.code != Some(0) {
            // What the cluster lacks, kubectl could not apply either.
            mentions(&run.errors(), &["(document "]).with_context(|| format!("{file:?}"))?;
            ensure!(
                cluster
                    .kubectl(&[
                        "apply",
                        "--server-side",
                        "--dry-run=server",
                        "--force-conflicts",
                        "-f",
                        &file.to_string_lossy()
                    ])
                    .is_err()
            );
            refused.push(format!("{:?}: {:.200}", file.file_name().unwrap_or_default(), run.errors()));
            for object in &objects {
                if !cluster.serves(object.text("/kind"))? {
                    cluster.install_crd(object.text("/apiVersion"), object.text("/kind"))?;
                }
                if !object.namespace().is_empty() && !is_declared(object.namespace()) {
                    cluster.create_namespace(object.namespace())?;
                }
            }
            run = tf.run(&["apply", "-auto-approve", "-json"])?;
        }
        if run.code == Some(0) {
            tf.expect_empty_plan().with_context(|| format!("{file:?}"))?;
        } else {
            let kubectl = cluster.kubectl(&[
                "apply",
                "--server-side",
                "--dry-run=server",
                "--force-conflicts",
                "-f",
                &file.to_string_lossy(),
            ]);
            ensure!(kubectl.is_err(), "only the provider refuses {file:?}: {}", run.errors());
        }
        // The files share names, and some of them immutable fields.
        tf.destroy()?;
    }
    eprintln!("{} files; refused at first, as by kubectl:\n{}", files.len(), refused.join("\n"));
    Ok(())
}

fn files_stay_out_of_plan_and_state_and_never_block_a_destroy(lab: &Lab) -> Result<()> {
    let resource =
        "resource \"kueue_manifests\" \"files\" {\n  name = \"files\"\n  files = [\"a.yaml\", \"b.yaml\"]\n}\n";
    let (cluster, tf) = (&lab["worker1"], lab.terraform(resource)?);
    let secret =
        |text: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, stringData: {{key: {text}}}}}");
    let held = || anyhow::Ok(cluster.get("Secret", "default/a")?.decoded("/data/key").unwrap_or_default());
    tf.write("a.yaml", secret("first-hidden"))?;
    tf.write("b.yaml", "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: b}\r\n")?;
    // No refresh comes before a create, so only Terraform can tell, by the attribute that names the file.
    let plan = tf.plan()?;
    tf.write("a.yaml", secret("unreviewed"))?;
    plan.apply_fails(&["a.yaml"])?;
    tf.write("a.yaml", secret("first-hidden"))?;
    tf.apply()?.expect_no_warnings()?;
    tf.expect_empty_plan()?;

    tf.write("a.yaml", secret("second-hidden"))?;
    let plan = tf.plan()?;
    mentions(&plan.text()?, &["Secret a"])?;
    let seen = format!("{}{}{}", plan.json()?, plan.warnings(), tf.state());
    let forms = ["first-hidden", "second-hidden"]
        .into_iter()
        .flat_map(|text| [text.to_owned(), acceptance::json::encoded(text)]);
    assert!(forms.into_iter().all(|form| !seen.contains(&form)));
    tf.write("a.yaml", secret("unreviewed"))?;
    let refused = plan.apply_fails(&["A file has changed since the plan", "a.yaml"])?;
    assert!(!refused.errors().contains("bug in the provider"), "{}", refused.errors());
    assert_eq!(held()?, "first-hidden", "a saved plan applies only what it showed");
    tf.apply()?;
    assert_eq!(held()?, "unreviewed");

    cluster.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: default}}")?;
    tf.write("b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}")?;
    tf.set_provider("report_file", "report.json")?;
    tf.plan()?.expect_warning(&["an apply will fail", "theirs"])?;
    let report = report(&tf)?;
    mentions(report.text("/errors/0"), &["an apply will fail"])?;

    tf.write("b.yaml", "kind: [")?;
    tf.plan()?.expect_warning(&["an apply will fail", "b.yaml", "line 1"])?;
    std::fs::remove_file(tf.dir().join("b.yaml"))?;
    tf.apply_fails(&["b.yaml"])?;
    assert!(cluster.has("ConfigMap", "default/b")?);
    tf.destroy()?;
    assert!(!cluster.has("ConfigMap", "default/b")? && !cluster.has("Secret", "default/a")?);
    refusals::they_come_at_once_and_quote_no_value(cluster, &tf)
}
