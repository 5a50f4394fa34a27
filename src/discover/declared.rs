//! Chooses the resources, so that each of Kueue's objects is declared once and means what it does now.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::inventory::Inventory;
use crate::cluster::{Live, ObjectId};
use crate::diagnostic::Diagnostics;
use crate::fleet::{Fleet, Role};
use crate::kueue::lifecycle::GROUP;
use crate::resources::imported::{Imported, own_metadata, plain};
use crate::resources::kept::{self, importable};
use crate::resources::{self, Context, Rendering, Resource};
use crate::schema::Schema;
use crate::syntax::json::{Lookup, drop_nulls, remove, set};
use crate::syntax::prose::listed;
use crate::syntax::yaml;

pub const KUEUE: &str = "kueue_config";
pub const JOBSET: &str = "kueue_jobset_install";
pub const MANIFESTS: &str = "kueue_manifests";

pub struct Declared {
    pub schema: Schema,
    /// For its import block.
    pub id: String,
    pub attributes: Json,
}

/// The objects that are declared so far, each with its cluster.
type Claims = BTreeSet<(String, ObjectId)>;

pub async fn all(
    context: &Context,
    inventory: &Inventory,
    progress: &dyn Fn(String),
) -> Result<(Vec<Declared>, Vec<String>), Diagnostics> {
    let (mut declared, mut remarks, mut claims) = (Vec::<Declared>::new(), Vec::new(), Claims::new());
    let types = resources::all();
    for resource in &types {
        let (schema, imports) = (resource.schema(), resource.import_all(context).await?);
        let before = declared.len();
        remarks.extend(imports.remarks);
        for Imported { id, mut attributes } in imports.resources {
            let rendering = match render(&**resource, &attributes, context).await {
                Ok(rendering) => rendering,
                Err(found) => {
                    let cause = found.iter().find(|one| one.is_error()).map(|one| one.detail.as_str());
                    remarks.push(format!("`{}` cannot express {id}: {}", schema.name, cause.unwrap_or_default()));
                    continue;
                }
            };
            // `jobset` also adds a framework, so it is set only if every cluster has that already.
            if let Some(jobset) = declared.iter().find(|one| one.schema.name == JOBSET && schema.name == KUEUE) {
                let mut linked = attributes.clone();
                set(&mut linked, &["jobset"], jobset.attributes["version"].clone());
                if render(&**resource, &linked, context).await.is_ok_and(|other| hashes(&other) == hashes(&rendering)) {
                    attributes = linked;
                }
            }
            if let Some(own) = faithful(&rendering, inventory).filter(|own| own.is_disjoint(&claims)) {
                claims.extend(own);
                declared.push(Declared { schema: schema.clone(), id, attributes });
            }
        }
        if declared.len() > before {
            progress(format!("{}: {}", schema.name, declared.len() - before));
        }
    }
    remarks.extend(withheld(inventory));
    let bundles = in_yaml(&context.fleet, inventory, &claims, &mut remarks);
    if let Some(schema) = types.iter().map(|resource| resource.schema()).find(|schema| schema.name == MANIFESTS) {
        let declare = |attributes: Json| Declared {
            schema: schema.clone(),
            id: attributes.text(&["name"]).to_owned(),
            attributes,
        };
        declared.extend(bundles.into_iter().map(declare));
    }
    Ok((declared, remarks))
}

/// Takes the steps of a plan that need no state.
async fn render(resource: &dyn Resource, attributes: &Json, context: &Context) -> Result<Rendering, Diagnostics> {
    let schema = resource.schema();
    let input = schema.check(&schema.value(attributes))?;
    let (mut found, rendering) = (resource.validate(&input), resource.render(&input, context).await?);
    found.extend(rendering.diagnostics.clone());
    if found.has_errors() { Err(found) } else { Ok(rendering) }
}

fn hashes(rendering: &Rendering) -> Vec<String> {
    rendering.clusters.values().map(|desired| desired.hash("")).collect()
}

/// Kueue's objects in a rendering, if each means what the live one does, and no controller makes it.
fn faithful(rendering: &Rendering, inventory: &Inventory) -> Option<Claims> {
    // A stop policy that is not declared stays as it is.
    let meaning = |object: Json| {
        let mut object = plain(object);
        for apart in [&["metadata"][..], &["status"], &["spec", "stopPolicy"]] {
            remove(&mut object, apart);
        }
        object.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, value| *value != json!({})));
        object
    };
    let mut claims = Claims::new();
    for (cluster, desired) in &rendering.clusters {
        for object in desired.objects.iter().filter(|object| object.id().group == GROUP) {
            let live = inventory.get(cluster)?.objects.get(object.id()).filter(|live| !live.is_controlled())?;
            let (live, ours) = (importable(live), object.to_json());
            // A takeover removes the annotations that an installer wrote and the resource does not.
            let is_declared = |key: &String| !ours.at(&["metadata", "annotations", key]).is_null();
            (own_metadata(&live, "annotations").keys().all(is_declared) && meaning(live) == meaning(ours))
                .then_some(())?;
            claims.insert((cluster.clone(), object.id().clone()));
        }
    }
    Some(claims)
}

/// A remark for each place in Kueue's objects whose value is not written.
fn withheld(inventory: &Inventory) -> impl Iterator<Item = String> {
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for live in inventory.values().flat_map(|holdings| holdings.objects.values()).filter(|live| !live.is_controlled()) {
        for place in kept::withhold(&mut plain(live.json())) {
            holders.entry(place).or_default().insert(&live.id);
        }
    }
    holders.into_iter().map(|(place, ids)| format!("{}: the value is withheld of {place}.", listed(ids, 10)))
}

/// The attributes of a `kueue_manifests` for each set of clusters that have the same unclaimed objects.
fn in_yaml(fleet: &Fleet, inventory: &Inventory, claims: &Claims, remarks: &mut Vec<String>) -> Vec<Json> {
    let (mut holders, mut made) = (BTreeMap::<_, BTreeSet<&str>>::new(), BTreeSet::new());
    for (cluster, holdings) in inventory {
        for live in holdings.objects.values().filter(|live| !claims.contains(&(cluster.clone(), live.id.clone()))) {
            match live.is_controlled() {
                true => made.insert(&live.id),
                false => holders.entry((&live.id, exported(live))).or_default().insert(cluster),
            };
        }
    }
    let ids: BTreeSet<_> = holders.keys().map(|(id, _)| *id).collect();
    if !ids.is_empty() {
        remarks
            .push(format!("No typed resource can keep these as they are, so they are in YAML: {}.", listed(ids, 10)));
    }
    if !made.is_empty() {
        remarks.push(format!("A controller makes these, so they are left to it: {}.", listed(made, 10)));
    }
    let mut documents = BTreeMap::<_, Vec<String>>::new();
    holders.into_iter().for_each(|((_, text), clusters)| documents.entry(clusters).or_default().push(text));
    let is_alone = documents.len() == 1;
    let bundle = |(position, (clusters, texts)): (usize, (BTreeSet<&str>, Vec<String>))| {
        let holding = fleet.members().iter().filter(|member| clusters.contains(member.name.as_str()));
        let workers: Vec<_> = holding.filter(|member| member.role == Role::Worker).map(|member| &member.name).collect();
        let mut attributes = json!({
            "name": if is_alone { "objects".to_owned() } else { format!("objects-{}", position + 1) },
            "yaml": texts.join("---\n"),
            "workers": (workers.len() < fleet.workers().count()).then_some(&workers),
            "on_manager": fleet.manager().filter(|one| !clusters.contains(one.name.as_str())).map(|_| false),
        });
        drop_nulls(&mut attributes);
        attributes
    };
    documents.into_iter().enumerate().map(bundle).collect()
}

/// An object as a person would write it.
fn exported(live: &Live) -> String {
    let mut object = importable(live);
    let [labels, annotations] =
        ["labels", "annotations"].map(|map| Some(own_metadata(&object, map)).filter(|own| !own.is_empty()));
    let metadata =
        json!({"name": live.id.name, "namespace": live.id.namespace, "labels": labels, "annotations": annotations});
    set(&mut object, &["metadata"], metadata);
    remove(&mut object, &["status"]);
    drop_nulls(&mut object);
    yaml::to_string(&object)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::Object;
    use crate::discover::inventory::Holdings;
    use crate::fleet::Desired;

    #[test]
    fn a_resource_takes_no_object_from_its_controller_and_drops_no_annotation() {
        let ours =
            json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "MultiKueueConfig", "metadata": {"name": "a"}});
        let desired = Desired::new([Arc::new(Object::new(ours.clone()).unwrap())]);
        let rendering = Rendering { clusters: [("c".to_owned(), Arc::new(desired))].into(), ..Rendering::default() };
        for (metadata, is_taken) in [
            (json!({"annotations": {"meta.helm.sh/release-name": "a"}}), true),
            (json!({"annotations": {"example.com/note": "a"}}), false),
            (json!({"ownerReferences": [{"uid": "1", "controller": true}]}), false),
        ] {
            let mut live = ours.clone();
            json_patch::merge(&mut live, &json!({"metadata": metadata}));
            let live = Arc::new(Live::fake(&live));
            let holdings = Holdings { objects: [(live.id.clone(), live)].into(), controllers: Vec::new() };
            assert_eq!(faithful(&rendering, &[("c".to_owned(), holdings)].into()).is_some(), is_taken, "{metadata}");
        }
    }
}
