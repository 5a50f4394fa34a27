//! What the wire asks of a provider, in decoded values.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Type, Value};
use crate::diagnostic::Diagnostics;

/// Who sets an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    Computed,
    OptionalComputed,
}

#[derive(Clone, Debug)]
pub struct BlockAttribute {
    pub name: String,
    pub description: String,
    pub value_type: Type,
    pub presence: Presence,
    pub sensitive: bool,
}

/// The schema of the provider block, a resource or a data source, as Terraform sees it.
#[derive(Clone, Debug)]
pub struct Block {
    /// The version of the state format.
    pub version: i64,
    pub description: String,
    pub attributes: Vec<BlockAttribute>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub description: String,
    pub value_type: Type,
    pub allows_null: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub summary: String,
    pub description: String,
    pub parameters: Vec<Parameter>,
    pub variadic: Option<Parameter>,
    pub returns: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionError {
    pub text: String,
    /// The position of the argument at fault.
    pub argument: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Schemas {
    pub provider: Block,
    pub resources: BTreeMap<String, Block>,
    pub data_sources: BTreeMap<String, Block>,
    pub functions: BTreeMap<String, Function>,
}

/// A resource's state, null when there is none, and the private bytes that go with it.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub state: Value,
    pub private: Vec<u8>,
}

/// A change to plan or to apply. `prior` is null for a create, and `next` for a delete.
#[derive(Clone, Debug)]
pub struct Change {
    pub prior: Value,
    /// The configuration when planning; the planned state when applying.
    pub next: Value,
    /// A create has those of the instance that it replaces, or those that its own first plan returned.
    pub private: Vec<u8>,
    /// Whether Terraform gives a plan's private bytes to the plan that it makes again at apply, as 1.16 does.
    pub keeps_private: bool,
}

/// What a call leaves in state or in the plan, even when it also has errors.
pub type Applied = (Instance, Diagnostics);

/// The wire passes only names that [`Provider::schemas`] lists.
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    fn schemas(&self) -> Schemas;

    fn validate_provider(&self, config: &Value) -> Diagnostics;
    fn configure(&self, config: &Value) -> Diagnostics;

    async fn validate_resource(&self, name: &str, config: &Value) -> Diagnostics;
    /// Rewrites stored state from an older `version` of the format. Absent attributes become null afterwards.
    fn upgrade(&self, name: &str, version: i64, state: serde_json::Value) -> Result<serde_json::Value, Diagnostics>;
    async fn read(&self, name: &str, current: Instance) -> Applied;
    async fn plan(&self, name: &str, change: Change) -> Applied;
    async fn apply(&self, name: &str, change: Change) -> Applied;
    async fn import(&self, name: &str, id: &str) -> Applied;
    /// Makes a `name` of the stored state of a resource of another type. The provider may not be configured yet.
    fn move_state(&self, name: &str, type_name: &str, state: &serde_json::Value) -> Result<Instance, Diagnostics>;

    fn validate_data_source(&self, name: &str, config: &Value) -> Diagnostics;
    async fn read_data_source(&self, name: &str, config: &Value) -> (Value, Diagnostics);

    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError>;

    /// Ctrl-C: running calls must return soon, with the state that they reached.
    fn stop(&self);

    /// Terraform will make no more calls, and waits for this. It does not come if Terraform is killed.
    async fn finish(&self) {}
}
