//! Reads the live objects that a typed resource stands for.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::describe::{describe_most, variants};
use super::{Found, Typed, attributes};
use crate::cluster::{self, Cluster, Detail, Live, Query, View};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::Member;
use crate::kueue::{lifecycle, objects};
use crate::resources::attributes::on_clusters;
use crate::resources::imported::{Imported, Imports};
use crate::resources::kept::importable;
use crate::resources::{Context, Review};
use crate::syntax::json::Lookup;
use crate::syntax::names;

/// An id that ends in `@<cluster>` takes the object as that cluster has it, with the clusters that agree.
pub async fn import<T: Typed>(id: &str, context: &Context) -> Result<Json, Diagnostics> {
    let (id, cluster) = id.split_once('@').map_or((id, None), |(id, cluster)| (id, Some(cluster)));
    let (namespace, name) = read_id::<T>(id)?;
    let found = read::<T>(context, Some((namespace, name))).await?;
    let missing = |place: String| {
        let detail = format!("{place} {} {id} at {}. Check the id.", T::KIND, objects::API_VERSION);
        Diagnostics::from(Diagnostic::error("Nothing to import", detail))
    };
    if let Some(cluster) = cluster {
        let mut all = variants::<T>(found, &context.fleet)?.into_iter();
        let own = all.find(|variant| variant.clusters.iter().any(|name| name == cluster));
        return own.map(|variant| variant.attributes).ok_or_else(|| missing(format!("Cluster {cluster:?} has no")));
    }
    if found.is_empty() {
        return Err(missing("No cluster has".to_owned()));
    }
    let (attributes, others) = describe_most::<T>(found, &context.fleet)?;
    let key = (T::NAME, namespace.unwrap_or_default().to_owned(), name.to_owned());
    context.run.announced().left_out.insert(key, others);
    Ok(attributes)
}

pub async fn import_all<T: Typed>(context: &Context) -> Result<Imports, Diagnostics> {
    let mut by_id = BTreeMap::<_, Vec<Found>>::new();
    for found in read::<T>(context, None).await? {
        let [namespace, name] = ["namespace", "name"].map(|key| found.object.text(&["metadata", key]));
        let id = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") };
        by_id.entry(id).or_default().push(found);
    }
    let mut imports = Imports::default();
    for (id, found) in by_id {
        let variants = variants::<T>(found, &context.fleet)?;
        let holds = |name: &String| variants.iter().any(|variant| variant.clusters.contains(name));
        let (having, lacking): (Vec<_>, Vec<_>) =
            context.fleet.workers().map(|worker| &worker.name).partition(|name| holds(name));
        if !having.is_empty() && !lacking.is_empty() {
            imports.remarks.push(format!("{} {id} is missing {}, and stays so.", T::KIND, on_clusters(&lacking)));
        }
        let is_split = variants.len() > 1;
        if is_split {
            let forms: Vec<_> = variants.iter().map(|variant| on_clusters(&variant.clusters)).collect();
            let forms = forms.join(", and another ");
            imports.remarks.push(format!("{} {id} has one form {forms}. Each form is a resource.", T::KIND));
        }
        imports.resources.extend(variants.into_iter().map(|variant| {
            let cluster = variant.clusters.first().filter(|_| is_split);
            let id = cluster.map_or_else(|| id.clone(), |cluster| format!("{id}@{cluster}"));
            Imported { id, attributes: variant.attributes }
        }));
    }
    Ok(imports)
}

/// An import cannot warn, so the plan that follows it does.
pub fn left_out<T: Typed>(review: &Review, context: &Context) -> Option<Diagnostic> {
    let [namespace, name] = ["namespace", "name"].map(|key| review.input.json.text(&[key]).to_owned());
    let clusters = context.run.announced().left_out.remove(&(T::NAME, namespace, name.clone()))?;
    let detail = format!(
        "{} {name} differs {} in a way that one resource cannot say, so the import left it out there. It stays as it \
         is unless `workers` or `on_manager` takes it in, and then it is overwritten. To keep it in a second resource, \
         add `@<cluster>` to the id of that resource's import.",
        T::KIND,
        on_clusters(&clusters)
    );
    (!clusters.is_empty()).then(|| Diagnostic::warning("The imported object differs between clusters", detail))
}

fn read_id<T: Typed>(id: &str) -> Result<(Option<&str>, &str), Diagnostic> {
    let is_namespaced = attributes::<T>().iter().any(|attribute| attribute.name == "namespace");
    let (namespace, name) = id.split_once('/').map_or((None, id), |(namespace, name)| (Some(namespace), name));
    let is_valid = names::dns_subdomain(name).and(namespace.map_or(Ok(()), names::dns_label)).is_ok();
    if is_valid && namespace.is_some() == is_namespaced {
        return Ok((namespace, name));
    }
    let form = if is_namespaced { "namespace/name" } else { "name" };
    Err(Diagnostic::error("Invalid import id", format!("{id:?} names no {}. Write its `{form}`.", T::KIND)))
}

/// An object's namespace and name. None stands for every object of the kind.
type Choice<'a> = Option<(Option<&'a str>, &'a str)>;

async fn read<'a, T: Typed>(context: &'a Context, choice: Choice<'_>) -> Result<Vec<Found<'a>>, Diagnostics> {
    let reads = context.fleet.staying().filter(|member| !member.paused).map(|member| async move {
        let cause = match context.cluster(&member.name) {
            Some(cluster) => match look::<T>(member, cluster, choice).await {
                Ok(found) => return Ok(found),
                Err(cause) => format!("{cause:#}"),
            },
            None => "its connection is not known yet".to_owned(),
        };
        let (kind, cluster) = (T::KIND, &member.name);
        let detail = format!("Cannot read {kind} on {cluster:?}: {cause}. Mend that, or mark the cluster `paused`.");
        Err(Diagnostic::error("Cannot import", detail))
    });
    let (answers, mut problems) = (each(reads.collect::<Vec<_>>()).await, Diagnostics::default());
    let found = answers.into_iter().filter_map(|read| problems.take(read)).flatten().collect();
    if problems.has_errors() { Err(problems) } else { Ok(found) }
}

/// The lists are shared, so a fleet's imports cost one request for each kind and cluster.
async fn look<'a, T: Typed>(
    member: &'a Member,
    cluster: &Cluster,
    choice: Choice<'_>,
) -> Result<Vec<Found<'a>>, cluster::Error> {
    let listing = match cluster.list(&lifecycle::query(T::KIND), View::Shared).await {
        Err(cluster::Error::NotServed(_)) => return Ok(Vec::new()),
        listing => listing?,
    };
    let is_chosen = |live: &Live| match choice {
        Some(id) => (live.id.namespace.as_deref(), live.id.name.as_str()) == id,
        None => !live.is_terminating() && !live.is_controlled(),
    };
    let chosen: Vec<_> = listing.iter().filter(|live| is_chosen(live)).map(|live| importable(live)).collect();
    let mut found = Vec::new();
    for object in chosen {
        let mut companion = None;
        if let Some((kind, name)) = T::companion_of(&object) {
            let all = cluster.list_any_version(&Query::new(kind, Detail::Full), View::Shared).await?;
            companion = all.iter().find(|live| live.id.name == name).map(|live| importable(live));
        }
        found.push(Found { member, object, companion });
    }
    Ok(found)
}
