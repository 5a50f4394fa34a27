//! Every field of each release's CRDs must have a row in the table.

use std::collections::BTreeSet;

use acceptance::prelude::*;

use super::steps::Table;
use crate::running_jobs::differential::entries;

pub fn every_field_of_every_crd_has_a_row(lab: &Lab) -> Result<()> {
    fn leaves(path: String, schema: &Value, found: &mut BTreeSet<String>) {
        if schema["items"].is_object() {
            return leaves(path, &schema["items"], found);
        }
        let fields = entries(&schema["properties"])
            .filter(|(name, _)| !path.is_empty() || !["apiVersion", "kind", "status"].contains(&name.as_str()));
        fields.for_each(|(name, field)| leaves(format!("{path}.{name}"), field, found));
        found.extend(schema["properties"].is_null().then(|| path.trim_start_matches('.').to_owned()));
    }
    let (table, mut missing, mut count) = (Table::read()?, BTreeSet::new(), 0);
    let rows: Vec<_> = table.rows().map(|(row, _)| row).collect();
    for release in std::fs::read_dir(lab.releases().mirror().join("kueue"))? {
        let text = std::fs::read_to_string(release?.path().join("manifests.yaml"))?;
        // A Workload is a job, whose whole `spec` is one row, and its CRD is most of the file.
        let is_crd =
            |text: &&str| text.contains("\nkind: CustomResourceDefinition") && !text.contains("name: workloads.kueue");
        for crd in text.split("\n---\n").filter(is_crd) {
            let (crd, mut fields) = (yaml(crd)?, BTreeSet::new());
            let versions = crd.items("/spec/versions").iter();
            versions.for_each(|version| leaves(String::new(), version.at("/schema/openAPIV3Schema"), &mut fields));
            count += fields.len();
            let fields = fields.into_iter().map(|path| (crd.text("/spec/names/kind").to_owned(), path));
            missing.extend(fields.filter(|field| !rows.contains(field)));
        }
    }
    ensure!(count > 50 && missing.is_empty(), "of {count} fields, these have no row: {missing:?}");
    Ok(())
}
