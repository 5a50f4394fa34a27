//! Reads the version of an install that is already there.

use futures::future::join_all;
use serde_json::{Value as Json, json};

use crate::cluster::{Detail, Kind, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::release::{Product, Version};
use crate::resources::Context;

/// Where clusters differ, the oldest version, so that the plan warns of all that the upgrade changes.
pub async fn import(product: Product, id: &str, context: &Context) -> Result<Json, Diagnostics> {
    let fleet = context.roster.fleet();
    if id != fleet {
        let detail = format!("An install is imported by the fleet's name, which is {fleet:?}, not {id:?}.");
        return Err(Diagnostic::error("Invalid import id", detail).into());
    }
    let query = Query::new(Kind::deployment(), Detail::Full).in_namespace(Some(&product.namespace()));
    let active = context.roster.members().iter().filter(|member| !member.paused);
    let clusters: Vec<_> = active.filter_map(|member| context.cluster(&member.name)).collect();
    let answers = join_all(clusters.iter().map(|cluster| cluster.list(&query, View::Fresh))).await;
    let (mut versions, mut obstacles) = (Vec::new(), Vec::new());
    for (cluster, answer) in clusters.iter().zip(answers) {
        let image =
            answer.map(|found| found.iter().find_map(|deployment| controller_image(product, &deployment.json())));
        let obstacle = match image.as_ref().map(|image| image.as_deref().map(|image| (image, version_of(image)))) {
            Ok(Some((_, Some(version)))) if version >= product.oldest() => {
                versions.push(version);
                continue;
            }
            Ok(Some((image, _))) => {
                format!("the image {image} is not tagged as release {} or a later one", product.oldest())
            }
            Ok(None) => format!("no controller is in the namespace {}", product.namespace()),
            Err(error) => error.to_string(),
        };
        obstacles.push(format!("\n- {}: {obstacle}", cluster.name()));
    }
    let version = versions.into_iter().min().ok_or_else(|| {
        let detail = format!(
            "No cluster shows which release of {product} it runs. Create the resource instead, with `adopt = true` if \
             {product} is there.{}",
            obstacles.concat()
        );
        Diagnostic::error(format!("No {product} to import"), detail)
    })?;
    Ok(json!({"version": version.to_string()}))
}

/// Helm names the Deployment after its release, and a mirror may rename the image, so either name will do.
fn controller_image(product: Product, deployment: &Json) -> Option<String> {
    let containers = deployment.pointer("/spec/template/spec/containers")?.as_array()?;
    let is_controller = |container: &&Json| {
        let image_name =
            container["image"].as_str().and_then(|image| image.rsplit('/').next()?.split([':', '@']).next());
        image_name == Some(product.slug())
            || (deployment["metadata"]["name"] == product.deployment() && container["name"] == Product::CONTAINER)
    };
    containers.iter().find(is_controller)?["image"].as_str().map(str::to_owned)
}

fn version_of(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    tag.split('-').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_version_whatever_the_installer_named_things() {
        let version = |name: &str, container: &str, image: &str| {
            let pod = json!({"containers": [{"name": "proxy", "image": "proxy:v9.9.9"}, {"name": container, "image": image}]});
            let deployment = json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}});
            version_of(&controller_image(Product::JobSet, &deployment)?).map(|version| version.to_string())
        };
        assert_eq!(version("ci-jobset-controller", "controller", "example.com:5000/jobset:v0.11.1").unwrap(), "0.11.1");
        assert_eq!(
            version("jobset-controller-manager", "manager", "mirror/own:v0.12.0-fips@sha256:00").unwrap(),
            "0.12.0"
        );
        assert_eq!(version("jobset-controller-manager", "manager", "example.com:5000/jobset:main"), None);
        assert_eq!(version("dashboard", "manager", "example.com/dashboard:v1.0.0"), None);
    }
}
