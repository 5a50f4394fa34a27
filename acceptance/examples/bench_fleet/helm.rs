//! Upstream's charts under Terraform: by `helm_release`, and by a `null_resource` that runs `helm`.

use std::path::PathBuf;

use acceptance::Component;
use acceptance::prelude::*;
use acceptance::tools::{Tool, conda_prefix};

use crate::contender::Target;
use crate::kubectl::Manifest;

/// One of HashiCorp's providers, and its version.
pub type Plugin = (&'static str, &'static str);

const HELM: Plugin = ("helm", "3.1.2");
pub const NULL: Plugin = ("null", "3.3.0");

/// Each chart's folder or archive, in the order of installation.
pub fn charts() -> Result<Vec<(Component, PathBuf)>> {
    let chart = |component: Component| {
        let variable = format!("{}_CHART", component.name().to_uppercase());
        let path = std::env::var_os(&variable).filter(|path| !path.is_empty());
        let path = PathBuf::from(path.context("set KUEUE_CHART and JOBSET_CHART to upstream's charts")?);
        Ok((component, path.canonicalize().with_context(|| format!("{variable} names {}", path.display()))?))
    };
    Component::ALL.into_iter().map(chart).collect()
}

/// Replaces the lab's provider block with a configuration for another provider.
pub fn use_instead(tf: &Terraform, (name, version): Plugin, configuration: &str) -> Result<()> {
    // A conda prefix keeps providers under `plugins`, as a filesystem mirror.
    let beside_terraform = Tool::Terraform.path()?.ancestors().nth(2).map(|prefix| prefix.join("plugins"));
    let folder = format!("registry.terraform.io/hashicorp/{name}/{version}");
    let mirror = match beside_terraform.filter(|mirror| mirror.join(&folder).is_dir()) {
        Some(mirror) => mirror,
        None => conda_prefix(&format!("terraform-provider-{name}={version}"))?.join("plugins"),
    };
    tf.use_mirrors(&[&mirror])?;
    let required = format!("{name} = {{ source = \"hashicorp/{name}\", version = \"{version}\" }}");
    tf.write("lab.tf", format!("terraform {{\n  required_providers {{\n    {required}\n  }}\n}}\n{configuration}\n"))
        .map(drop)
}

pub fn with_releases(tf: &Terraform, targets: &[Target]) -> Result<()> {
    let mut text = "variable \"detect_drift\" { default = false }\n".to_owned();
    for Target { name: cluster, kubeconfig } in targets {
        let kubeconfig = hcl(kubeconfig.to_string_lossy());
        text += &format!(
            r#"
            provider "helm" {{
              alias       = "{cluster}"
              kubernetes  = {{ config_path = {kubeconfig} }}
              experiments = {{ manifest = var.detect_drift }}
            }}
            "#
        );
        for (component, chart) in charts()? {
            let (name, chart) = (component.name(), hcl(chart.to_string_lossy()));
            let after = after("helm_release", component, cluster);
            text += &format!(
                r#"
                resource "helm_release" "{name}_{cluster}" {{
                  provider         = helm.{cluster}
                  name             = "{name}"
                  namespace        = "{name}-system"
                  create_namespace = true
                  chart            = {chart}
                  values           = [file("{name}.json")]
                  timeout          = 900
                  depends_on       = [{after}]
                }}
                "#
            );
        }
    }
    use_instead(tf, HELM, &text)
}

pub fn with_commands(tf: &Terraform, targets: &[Target]) -> Result<()> {
    let mut text = String::new();
    for Target { name: cluster, kubeconfig } in targets {
        for (component, chart) in charts()? {
            let (name, after) = (component.name(), after("null_resource", component, cluster));
            let environment = hcl(json!({ "HELM": Tool::Helm.path()?, "KUBECONFIG": kubeconfig, "CHART": chart }));
            let command = hcl(format!(
                r#""$HELM" upgrade --install {name} "$CHART" -n {name}-system --create-namespace -f {name}.json --wait"#
            ));
            text += &format!(
                r#"
                resource "null_resource" "{name}_{cluster}" {{
                  triggers   = {{ values = file("{name}.json") }}
                  depends_on = [{after}]
                  provisioner "local-exec" {{
                    command     = {command}
                    environment = {environment}
                  }}
                }}
                "#
            );
        }
    }
    use_instead(tf, NULL, &text)
}

/// Kueue looks for JobSet's CRD when it starts.
fn after(kind: &str, component: Component, cluster: &str) -> String {
    if component == Kueue { format!("{kind}.jobset_{cluster}") } else { String::new() }
}

/// Values that give the charts the images and the Configuration of the release's manifests.
pub fn write_values(tf: &Terraform, lab: &Lab, timeout: &str) -> Result<()> {
    let image = |of: Component| json!({ "repository": format!("registry.k8s.io/{0}/{0}", of.name()), "tag": format!("v{}", of.version()) });
    let kueue = json!({
        "controllerManager": { "manager": { "image": image(Kueue) } },
        "managerConfig": { "controllerManagerConfigYaml": Manifest::read(lab)?.configuration(timeout)? },
    });
    tf.write("kueue.json", kueue.to_string())?;
    tf.write("jobset.json", json!({ "image": image(JobSet) }).to_string()).map(drop)
}
