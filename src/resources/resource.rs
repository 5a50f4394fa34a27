//! What a resource tells the engine. Refresh, plan, apply and destroy are the engine's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value as Json;

use super::imported::Imports;
use super::{Context, FormerResource};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Desired, Objects, Strategy};
use crate::schema::{Format, Input, Schema};

/// Computed attributes by name. One that is absent is unknown, which only unknown input excuses.
pub type Computed = BTreeMap<&'static str, Json>;

/// The attribute that has a hash for each file of `files`.
pub const FILE_HASHES: &str = "file_hashes";

#[derive(Debug, Default)]
pub struct Rendering {
    /// By cluster name, paused clusters included. Clusters that want the same should share one value.
    pub clusters: BTreeMap<String, Arc<Desired>>,
    pub computed: Computed,
    /// Errors here fail a plan. A refresh passes over them, since it renders old state, which may name a cluster
    /// that has left.
    pub diagnostics: Diagnostics,
}

impl Rendering {
    /// Each distinct set of objects, with the clusters that get it.
    pub fn variants(&self) -> Vec<(&Desired, Vec<&str>)> {
        let mut variants = BTreeMap::new();
        for (cluster, desired) in &self.clusters {
            variants.entry(Arc::as_ptr(desired)).or_insert((&**desired, Vec::new())).1.push(cluster.as_str());
        }
        variants.into_values().collect()
    }
}

/// A planned create or update.
pub struct Review<'a> {
    pub prior: Option<&'a Input>,
    pub input: &'a Input,
    pub rendering: &'a Rendering,
    /// The clusters that the plan changes. An empty plan has none, and must cost no request.
    pub changed: Vec<&'a str>,
    /// No attribute causes the change: it mends the clusters, or follows an edit of a file.
    pub is_repair: bool,
}

impl Review<'_> {
    /// Reports that a cluster would refuse the change. `terraform destroy` begins with an ordinary plan, so an error
    /// that no change of the configuration caused is only a warning.
    pub fn refusal(&self, found: Diagnostic) -> Diagnostic {
        if self.is_repair { found.into_forecast() } else { found }
    }
}

#[async_trait]
pub trait Resource: Send + Sync {
    /// Its own attributes. The engine adds those that all resources share, such as `adopt` and `applied`.
    fn schema(&self) -> Schema;

    /// Checks what is known, with no provider block and no network.
    fn validate(&self, input: &Input) -> Diagnostics;

    /// The computed attributes that do not depend on the fleet.
    fn computed(&self, _input: &Input) -> Computed {
        Computed::new()
    }

    /// What every cluster should hold. Its hashes must follow from the input, the fleet and release files alone.
    /// While some input is unknown, the engine takes only the computed attributes and the diagnostics.
    ///
    /// An error means that nothing could be rendered.
    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics>;

    /// How its changes reach the clusters.
    fn strategy(&self, _input: &Input) -> Box<dyn Strategy> {
        Box::new(Objects { waits: true, ..Objects::default() })
    }

    /// Whether it holds any objects at all under a `name` of its own, and does not stand for one named object.
    fn is_bundle(&self) -> bool {
        false
    }

    /// Whether a plan should show no more than its attributes and `applied`. It then has no `content_hash`, and its id is
    /// the attribute `instance`, since Terraform prints an `id` even when that stays the same.
    fn has_short_plans(&self) -> bool {
        false
    }

    /// Whether [`Resource::render`] reads files, and so can fail though the configuration has not changed.
    fn reads_files(&self) -> bool {
        false
    }

    /// Whether the objects come from the user's own files, and so can change though the attributes do not.
    fn has_own_files(&self, _input: &Input) -> bool {
        false
    }

    /// The attribute that tells apart the resources of this type, where a fleet has several that own many objects.
    fn key(&self) -> Option<&'static str> {
        self.is_bundle().then_some("name")
    }

    /// The kinds, among Kueue's and CRDs, of which the rendering may lack objects because some input is unknown.
    fn unknown_kinds(&self, _input: &Input) -> Vec<&'static str> {
        Vec::new()
    }

    /// Plan-time checks that need the prior state or a look at the clusters.
    async fn review(&self, _review: &Review<'_>, _context: &Context) -> Diagnostics {
        Diagnostics::default()
    }

    /// The attributes of the thing that `id` names, read from the clusters.
    async fn import(&self, id: &str, context: &Context) -> Result<Json, Diagnostics>;

    /// The attributes that name the thing which another provider's resource stands for. It contacts no cluster.
    fn moved_from(&self, former: &FormerResource<'_>) -> Result<Json, Diagnostic> {
        Err(former.unsupported(self.schema().name))
    }

    /// Every resource of this type that the clusters call for, as [`Resource::import`] would give it.
    async fn import_all(&self, _context: &Context) -> Result<Imports, Diagnostics> {
        Ok(Imports::default())
    }
}

/// The import of a resource of which only the name can be told.
pub(super) fn import_by_name(id: &str, format: Format) -> Result<Json, Diagnostics> {
    format(id).map_err(|problem| Diagnostic::error("Invalid import id", format!("The id is the `name`. {problem}")))?;
    Ok(serde_json::json!({"name": id}))
}
