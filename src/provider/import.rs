//! Brings existing objects into state, by an import or by a `moved` block from another provider's resource.

use super::managed::ManagedResource;
use super::record::Private;
use super::session::Session;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::plugin::{Change, Instance, Value};
use crate::resources::FormerResource;

impl ManagedResource {
    /// The state has no entry in `applied`, so the next plan shows every cluster being taken over.
    pub async fn import(&self, session: &Session, id: &str) -> Result<Instance, Diagnostics> {
        Ok(self.imported(&self.resource.import(id, &session.context).await?, false))
    }

    /// An import of which only the name is known, since Terraform moves a resource before it configures the provider.
    pub fn moved_from(&self, former: &FormerResource<'_>) -> Result<Instance, Diagnostic> {
        Ok(self.imported(&self.resource.moved_from(former)?, true))
    }

    /// A `moved` block consents to the takeover of what the old resource stood for, and of nothing else.
    pub fn require_moved_object(&self, change: &Change) -> Result<(), Diagnostic> {
        let naming = if change.prior.get("name").is_null() {
            Vec::from_iter(self.resource.key())
        } else {
            vec!["name", "namespace"]
        };
        for attribute in naming {
            if let (Some(was), Some(is)) = (change.prior.get(attribute).as_str(), change.next.get(attribute).as_str())
                && was != is
            {
                let detail = format!(
                    "`{attribute}` is {is:?}, and the resource that is moved here stood for {was:?}, which nothing would \
                     manage any more. Set `{attribute} = {was:?}`, or correct the `moved` block."
                );
                return Err(
                    Diagnostic::error("The moved resource stood for another object", detail).at(Path::root(attribute))
                );
            }
        }
        Ok(())
    }

    fn imported(&self, attributes: &serde_json::Value, moved: bool) -> Instance {
        let state = self.schema.value(attributes);
        let private = Private { instance: self.new_id(&state), imported: true, moved, ..Private::default() };
        Instance { state: self.with_id(state, &private), private: private.encode() }
    }

    /// The live attributes of a resource that was moved, so that the plan shows only those that change. The plan needs
    /// none of them, and itself reports a cluster that cannot be read.
    pub async fn import_moved(&self, session: &Session, state: &Value) -> Option<Value> {
        let text = |attribute| state.get(attribute).as_str();
        let id = match (self.resource.key(), text("name"), text("namespace")) {
            (Some(key), ..) => text(key)?.to_owned(),
            (None, Some(name), Some(namespace)) => format!("{namespace}/{name}"),
            (None, Some(name), None) => name.to_owned(),
            (None, None, _) => session.context.fleet.name().to_owned(),
        };
        Some(self.schema.value(&self.resource.import(&id, &session.context).await.ok()?))
    }
}
