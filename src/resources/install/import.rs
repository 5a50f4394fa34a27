//! Reads the version of an install that is already there.

use serde_json::{Value as Json, json};

use crate::cluster::View;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{each, running};
use crate::release::Product;
use crate::resources::Context;

/// Where clusters differ, the oldest version, so that the plan warns of all that the upgrade changes.
pub async fn import(product: Product, id: &str, context: &Context) -> Result<Json, Diagnostics> {
    let clusters = &context.require_fleet_id(id)?.clusters;
    let answers = each(clusters.iter().map(|cluster| running::find(cluster, product, View::Fresh))).await;
    let (mut versions, mut obstacles) = (Vec::new(), Vec::new());
    for (cluster, answer) in clusters.iter().zip(answers) {
        let obstacle = match answer.as_ref().map(|all| all.first().map(|running| (&running.image, running.version()))) {
            Ok(Some((_, Some(version)))) if version >= product.oldest() => {
                versions.push(version);
                continue;
            }
            Ok(Some((image, _))) => {
                format!("the image {image} is not tagged as release {} or a later one", product.oldest())
            }
            Ok(None) => "it runs no controller".to_owned(),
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
