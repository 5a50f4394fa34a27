//! The id on a resource's objects: making it, and finding it again when Terraform has dropped the private bytes.
//!
//! It drops them when the provider is killed during an update, and withholds them from a tainted resource's destroy.

use super::config::Session;
use super::record::Private;
use super::served::{Served, kinds};
use crate::diagnostic::Diagnostics;
use crate::fleet::{Owner, random_id};
use crate::plugin::Value;
use crate::syntax::digest;

impl Served {
    /// Tells this resource's id from that of another which has taken one of its objects over.
    fn id_prefix(&self, state: &Value) -> String {
        let is_bundle = self.resource.policy(&Default::default()).is_bundle;
        digest::of_json(&(self.schema.name, state.get("name").as_str().filter(|_| is_bundle)), 6)
    }

    pub fn new_id(&self, state: &Value) -> String {
        self.id_prefix(state) + &random_id()
    }

    /// The private bytes of a resource that exists. The id stays empty if no object of its state bears one.
    pub async fn recall(&self, session: &Session, state: &Value, bytes: &[u8]) -> Result<Private, Diagnostics> {
        let mut private = Private::decode(bytes)?;
        if private.instance.is_empty() {
            let input = self.schema.check(state)?;
            let rendering = self.resource.render(&input, &session.context).await?;
            let existing = self.job(session, &input, &rendering, &private, "read").existing().await;
            let prefix = self.id_prefix(state);
            let found = existing.iter().filter_map(|live| Owner::instance_of(live)).find(|id| id.starts_with(&prefix));
            private.instance = found.unwrap_or_default().to_owned();
            private.kinds.extend(kinds(&rendering));
        }
        Ok(private)
    }
}
