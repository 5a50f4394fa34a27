//! The Secret that holds a controller's last working form for as long as a change to it is unproven.
//!
//! Terraform's state cannot hold that form, since a killed apply writes no state. The Secret bears our labels and is never
//! desired, so while it is there the plan is not empty, and any apply that succeeds prunes it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cluster::{FIELD_MANAGER, Kind, Live, ObjectId};
use crate::reconcile::write::prune;
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure};
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// Later releases must go on reading this key, and the Secret's name.
const KEY: &str = "rollback.json";

/// The record's name, beside the Deployment with this name.
pub fn name(deployment: &str) -> String {
    format!("{deployment}-rollback")
}

fn id(operator: &Operator) -> ObjectId {
    ObjectId::new(&Kind::secret(), Some(&operator.namespace), &name(&operator.deployment))
}

/// The record of an earlier apply that neither succeeded nor rolled back.
pub fn left_over<'a>(operator: &Operator, changes: &'a ChangeSet) -> Option<&'a Arc<Live>> {
    let id = id(operator);
    changes.to_prune().iter().find(|live| live.id == id)
}

/// `None` if there is no record, it has no form, or someone has damaged it.
pub async fn read<T: DeserializeOwned>(
    on: &ClusterReconciler<'_>,
    operator: &Operator,
    changes: &ChangeSet,
) -> Result<Option<T>, Failure> {
    let Some(live) = left_over(operator, changes) else { return Ok(None) };
    let secret = on.cluster.get_again(live).await.map_err(|error| on.failed(&live.id, error))?;
    let Some(secret) = secret else { return Ok(None) };
    let bytes = BASE64_STANDARD.decode(secret.json().text(&["data", KEY])).ok();
    let record = bytes.and_then(|bytes| serde_json::from_slice::<Option<T>>(&bytes).ok());
    if record.is_none() {
        let detail = format!("{} is damaged, so a rollback can return only to the form before this apply.", live.id);
        on.warn(&format!("The last working form of {operator} is lost"), detail);
    }
    Ok(record.flatten())
}

/// Tells whether the record was stored. A cluster that refuses it still gets the change, and its rollback from memory.
pub async fn write(on: &ClusterReconciler<'_>, operator: &Operator, record: &impl Serialize) -> Result<bool, Failure> {
    let id = id(operator);
    let data = json!({KEY: BASE64_STANDARD.encode(json!(record).to_string())});
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let mut body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
    on.owner.add_labels(&mut body);
    match on.cluster.apply(&Kind::secret(), &id, &body, FIELD_MANAGER).await {
        Ok(_) => Ok(true),
        Err(error) if error.is_outage() => Err(on.failed(&id, error)),
        Err(error) => {
            let detail = format!(
                "{id} could not be written: {error}\n\nHad this apply been killed, the next could not have rolled it back."
            );
            on.warn(&format!("The last working form of {operator} was not recorded"), detail);
            Ok(false)
        }
    }
}

/// A record with no form, for a change that has no way back. It makes the next apply watch the change again.
pub async fn mark(on: &ClusterReconciler<'_>, operator: &Operator) -> Result<bool, Failure> {
    write(on, operator, &()).await
}

pub async fn delete(on: &ClusterReconciler<'_>, operator: &Operator) -> Result<(), Failure> {
    let id = id(operator);
    let secret = on.cluster.get_by_id(&Kind::secret(), &id).await;
    let ours = secret.map_err(|error| on.failed(&id, error))?.filter(|live| on.owner.owns(live));
    prune::objects(on, ours.map(Arc::new).as_slice()).await
}
