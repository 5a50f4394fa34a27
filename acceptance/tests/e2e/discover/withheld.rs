//! An install and queues with a credential in every place that takes free text.

use acceptance::prelude::*;

use super::{empty_folder, expect_adoption, run, written};
use crate::common::*;

const CREDENTIAL: &str = "n3v3rWritten";

const OBJECTS: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: gpu, labels: {id: n3v3rWritten-1}, annotations: {example.com/api-token: n3v3rWritten-2}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: nodes, annotations: {example.com/note: n3v3rWritten-3}}
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: nodes}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: nodes}
spec: {provisioningClassName: a.example.com, parameters: {apiToken: n3v3rWritten-4, maxRunDurationSeconds: '600'}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: spare}
spec: {provisioningClassName: a.example.com, parameters: {account: n3v3rWritten-5}}
";

/// Installs Kueue as a chart would whose objects have other names.
fn install(lab: &Lab, cluster: &Cluster) -> Result<()> {
    let mut objects = documents(&std::fs::read_to_string(lab.releases().manifest(Kueue, Kueue.version()))?)?;
    for object in &mut objects {
        if let Some(file) = object.pointer_mut(&format!("/data/{CONFIG_KEY}")) {
            let mut config = yaml(file.text(""))?;
            let plugin = json!({
                "apiVersion": "client.authentication.k8s.io/v1", "command": "/plugin", "interactiveMode": "Never",
                "env": [{ "name": "LOGIN", "value": format!("{CREDENTIAL}-6") }],
            });
            config["multiKueue"]["clusterProfile"]["accessProviders"] = json!([{ "name": "a", "execConfig": plugin }]);
            *file = config.to_string().into();
        } else if object["kind"] == "ServiceAccount" {
            object["metadata"]["annotations"]["example.com/login"] = format!("{CREDENTIAL}-7").into();
        } else if object["kind"] == "Deployment" {
            object["metadata"]["name"] = "batch-kueue".into();
            let container = &mut object["spec"]["template"]["spec"]["containers"][0];
            container["env"] = json!([
                { "name": "BASIC_AUTH", "value": format!("{CREDENTIAL}-8") },
                { "name": "NOTIFY", "value": format!("https://hooks.example.com/{CREDENTIAL}-9") },
            ]);
            let more = [format!("--dsn={CREDENTIAL}-10"), "--feature-gates=PartialAdmission=false".to_owned()];
            container["args"] = container.items("/args").iter().cloned().chain(more.map(Value::from)).collect();
        }
    }
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string();
    for (name, text) in [("install.json", list.as_str()), ("objects.yaml", OBJECTS)] {
        let file = lab.files().write(name, text)?;
        let apply = ["apply", "--server-side", "--validate=false", "-f", &file.to_string_lossy()];
        eventually("the objects are taken", || cluster.kubectl(&apply).map(|_| true))?;
    }
    Ok(())
}

/// Each credential that the cluster holds.
fn held(cluster: &Cluster) -> Result<Vec<usize>> {
    let kinds = "resourceflavors,admissionchecks,provisioningrequestconfigs,configmaps,serviceaccounts,deployments";
    let text = cluster.kubectl(&["get", kinds, "-n", "kueue-system", "-o=json"])?;
    let numbers = text.split(CREDENTIAL).skip(1).map(|rest| rest.split(['-', '"', '\\']).nth(1)?.parse().ok());
    let mut numbers: Vec<_> = numbers.flatten().collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub fn no_credential_is_written_or_lost_and_no_owner_is_robbed(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    install(lab, cluster)?;
    an_install_that_an_operator_keeps_is_left_to_it(lab, cluster)?;

    let tf = empty_folder(lab)?;
    let said = run(lab, &tf, |_| false, &[])?;
    let names =
        ["id", "example.com/api-token", "apiToken", "account", "LOGIN", "example.com/login", "BASIC_AUTH", "--dsn"];
    mentions(&said, &names.map(|name| format!("`{name}` in `")).each_ref().map(String::as_str))?;
    let files = written(&tf)?;
    mentions(&files, &["KEPT_FROM_CLUSTER", "provisioning_request", "600"])?;
    let plan = tf.run(&["plan"])?.succeeded()?.output() + &tf.plan()?.json()?.to_string();

    expect_adoption(lab, &tf)?;
    for text in [said, files, plan, tf.state()] {
        assert_eq!(text.lines().find(|line| line.contains(CREDENTIAL)), None);
    }
    assert_eq!(held(cluster)?, Vec::from_iter(1..=10));

    refuse_pods_with(cluster, "BASIC_AUTH")?;
    let (main, start) = (tf.read("main.tf")?, "resource \"kueue_config\" \"this\" {");
    tf.replace("main.tf", start, &format!("{start}\ntriggers = {{ again = 1 }}\ntimeouts = {{ update = \"8s\" }}"))?;
    let failed = tf.apply_fails(&["weak: (hidden)"])?.output() + &tf.state();
    assert_eq!(failed.lines().find(|line| line.contains(CREDENTIAL)), None);
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "no-variable"])?;
    tf.main(&main)?;

    cluster.patch(
        "ResourceFlavor",
        "gpu",
        json!({ "metadata": { "annotations": { "example.com/api-token": null } } }),
    )?;
    tf.apply_fails(&["ResourceFlavor gpu", "`example.com/api-token`", "no value there to keep"]).map(drop)
}

fn an_install_that_an_operator_keeps_is_left_to_it(lab: &Lab, cluster: &Cluster) -> Result<()> {
    let uid = cluster.get("Namespace", "default")?.uid().to_owned();
    let own = |owners: Value| {
        cluster.patch("Deployment", "kueue-system/batch-kueue", json!({ "metadata": { "ownerReferences": owners } }))
    };
    own(json!([{ "apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": uid }]))?;
    let tf = empty_folder(lab)?;
    mentions(&run(lab, &tf, |_| false, &[])?, &["Kueue is left out", "belongs to Namespace default"])?;
    let files = written(&tf)?;
    ensure!(files.contains("kueue_resource_flavor") && !files.contains("kueue_config"), "{files}");
    lab.terraform(&kueue("adopt = true"))?.apply_fails(&["An operator keeps Kueue", "Namespace default"])?;
    own(Value::Null).map(drop)
}
