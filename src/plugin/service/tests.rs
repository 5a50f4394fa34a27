use wire::attribute_path::step::Selector;
use wire::provider_server::Provider as _;

use super::*;
use crate::diagnostic::Path;
use crate::plugin::{BlockAttribute, Presence};

/// Has one resource, `faulty`, that fails in a different way in each call.
struct Faulty;

fn state(size: Value) -> Value {
    Value::Map([("size".to_owned(), size)].into())
}

fn refusal() -> Diagnostics {
    Diagnostic::error("Refused", "").at(Path::root("size").attribute("a").index(0)).into()
}

#[async_trait::async_trait]
impl Provider for Faulty {
    fn schemas(&self) -> Schemas {
        let size = BlockAttribute {
            name: "size".into(),
            description: String::new(),
            value_type: Type::Number,
            presence: Presence::Optional,
            sensitive: false,
        };
        let block = Block { version: 0, description: String::new(), attributes: vec![size] };
        let resources = [("faulty".to_owned(), block.clone())].into();
        Schemas { provider: block, resources, data_sources: BTreeMap::new(), functions: BTreeMap::new() }
    }
    fn validate_provider(&self, _: &Value) -> Diagnostics {
        refusal()
    }
    fn configure(&self, _: &Value) -> Diagnostics {
        refusal()
    }
    async fn validate_resource(&self, _: &str, _: &Value) -> Diagnostics {
        refusal()
    }
    fn upgrade(&self, _: &str, _: i64, state: serde_json::Value) -> Result<serde_json::Value, Diagnostics> {
        Ok(state)
    }
    async fn read(&self, _: &str, _: Instance) -> Applied {
        panic!("read")
    }
    async fn plan(&self, _: &str, change: Change) -> Applied {
        let size = if change.keeps_private { Value::Null } else { Value::Bool(true) };
        (Instance { state: state(size), private: change.private }, Diagnostics::default())
    }
    async fn apply(&self, _: &str, change: Change) -> Applied {
        (Instance { state: change.next, private: change.private }, refusal())
    }
    async fn import(&self, _: &str, _: &str) -> Applied {
        (stateless(state(Value::Null)), refusal())
    }
    fn move_state(&self, _: &str, _: &str, _: &serde_json::Value) -> Result<Instance, Diagnostics> {
        Ok(Instance { state: state(Value::Null), private: b"id".to_vec() })
    }
    fn validate_data_source(&self, _: &str, _: &Value) -> Diagnostics {
        refusal()
    }
    async fn read_data_source(&self, _: &str, _: &Value) -> (Value, Diagnostics) {
        (Value::Null, refusal())
    }
    fn call(&self, _: &str, _: &[Value]) -> Result<Value, FunctionError> {
        Ok(Value::Null)
    }
    fn stop(&self) {}
}

fn service() -> Service {
    Service::new(Arc::new(Faulty))
}

fn summaries(diagnostics: &[wire::Diagnostic]) -> Vec<&str> {
    diagnostics.iter().map(|found| found.summary.as_str()).collect()
}

#[tokio::test]
async fn a_panic_or_an_unknown_type_is_a_diagnostic() {
    for (name, summary) in [("faulty", "The provider failed"), ("other", "Unknown type")] {
        let request = read_resource::Request { type_name: name.into(), ..Default::default() };
        let response = service().read_resource(Request::new(request)).await.unwrap().into_inner();
        assert_eq!(summaries(&response.diagnostics), [summary]);
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_the_schema_is_a_diagnostic() {
    let request = plan_resource_change::Request { type_name: "faulty".into(), ..Default::default() };
    let response = service().plan_resource_change(Request::new(request)).await.unwrap().into_inner();
    assert_eq!(summaries(&response.diagnostics), ["The provider made a value that does not fit its schema"]);
}

#[tokio::test]
async fn a_create_that_is_planned_again_gets_the_bytes_of_its_first_plan() {
    let request = plan_resource_change::Request {
        type_name: "faulty".into(),
        planned_private: b"id".to_vec(),
        client_capabilities: Some(wire::ClientCapabilities { store_planned_private: true }),
        ..Default::default()
    };
    assert_eq!(
        service().plan_resource_change(Request::new(request)).await.unwrap().into_inner().planned_private,
        b"id"
    );
}

#[tokio::test]
async fn a_failed_apply_returns_its_state_and_a_path_that_core_can_find() {
    let planned = encode(&state(Value::Number("8".into())), &Faulty.schemas().provider.object_type()).ok();
    let request = apply_resource_change::Request {
        type_name: "faulty".into(),
        prior_state: None,
        planned_state: planned.clone(),
        planned_private: b"id".to_vec(),
    };
    let response = service().apply_resource_change(Request::new(request)).await.unwrap().into_inner();
    assert_eq!((response.new_state, response.private), (planned, b"id".to_vec()));
    let steps = response.diagnostics[0].attribute.clone().unwrap().steps;
    assert_eq!(
        steps.into_iter().filter_map(|step| step.selector).collect::<Vec<_>>(),
        [Selector::AttributeName("size".into()), Selector::ElementKeyString("a".into())],
    );
}

#[tokio::test]
async fn a_failed_import_returns_no_resource() {
    let request = import_resource_state::Request { type_name: "faulty".into(), id: "a".into() };
    let response = service().import_resource_state(Request::new(request)).await.unwrap().into_inner();
    assert_eq!((summaries(&response.diagnostics), response.imported_resources), (vec!["Refused"], vec![]));
}

#[tokio::test]
async fn a_move_returns_private_bytes_and_never_repeats_a_state_that_it_cannot_read() {
    let moved = async |json: &str| {
        let request = move_resource_state::Request {
            source_type_name: "other".into(),
            source_state: Some(wire::RawState { json: json.into() }),
            target_type_name: "faulty".into(),
        };
        service().move_resource_state(Request::new(request)).await.unwrap().into_inner()
    };
    let response = moved(r#"{"password": "hunter2"}"#).await;
    assert_eq!((response.target_state.is_some(), response.target_private), (true, b"id".to_vec()));
    let response = moved(r#"{"password": hunter2}"#).await;
    assert_eq!(summaries(&response.diagnostics), ["Cannot read the stored state"]);
    assert!(response.target_state.is_none() && !format!("{response:?}").contains("hunter2"));
}
