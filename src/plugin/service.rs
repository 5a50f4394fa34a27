//! The `Provider` service. Each call decodes, asks the provider and encodes; every failure becomes a diagnostic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tonic::{Request, Response, Status};
use tracing::Instrument;

use super::codec::json;
use super::messages::{self, decode, encode};
use super::proto::tfplugin6::{
    self as wire, apply_resource_change, call_function, configure_provider, get_functions, get_provider_schema,
    import_resource_state, move_resource_state, plan_resource_change, read_data_source, read_resource, stop_provider,
    upgrade_resource_state, validate_data_resource_config, validate_provider_config, validate_resource_config,
};
use super::{Applied, Block, Change, FunctionError, Instance, Provider, Schemas, Type, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    provider: Arc<dyn Provider>,
    schemas: Schemas,
}

/// What most calls come to, ready to send. With no value, core keeps the state that it had.
#[derive(Default)]
struct Handled {
    value: Option<wire::DynamicValue>,
    private: Vec<u8>,
    diagnostics: Vec<wire::Diagnostic>,
}

impl Service {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self { schemas: provider.schemas(), provider }
    }

    /// Runs a call about the block `name`, whose values have the type `of`.
    async fn run<F>(
        &self,
        rpc: &'static str,
        (name, of): (String, Result<Type, Diagnostic>),
        call: impl FnOnce(Arc<dyn Provider>, String, Type) -> F,
    ) -> Handled
    where
        F: Future<Output = Result<Applied, Diagnostics>> + Send + 'static,
    {
        let finished = async {
            let of = of?;
            let work = call(Arc::clone(&self.provider), name.clone(), of.clone());
            let (instance, mut diagnostics) = isolated(rpc, &name, work).await??;
            let value = diagnostics.take(encode(&instance.state, &of));
            Ok(Handled { value, private: instance.private, diagnostics: messages::diagnostics(diagnostics) })
        };
        finished
            .await
            .unwrap_or_else(|found| Handled { diagnostics: messages::diagnostics(found), ..Handled::default() })
    }

    fn provider_block(&self) -> (String, Result<Type, Diagnostic>) {
        (String::new(), Ok(self.schemas.provider.object_type()))
    }

    fn resource(&self, name: String) -> (String, Result<Type, Diagnostic>) {
        look_up(&self.schemas.resources, name)
    }

    fn data_source(&self, name: String) -> (String, Result<Type, Diagnostic>) {
        look_up(&self.schemas.data_sources, name)
    }

    async fn call(&self, request: call_function::Request) -> Result<wire::DynamicValue, FunctionError> {
        let failed = |found: Diagnostic| FunctionError { text: found.detail, argument: None };
        let name = request.name;
        let function = self.schemas.functions.get(&name).ok_or_else(|| failed(unknown(&name)))?;
        let parameters = function.parameters.iter().chain(function.variadic.iter().cycle());
        let arguments = request.arguments.into_iter().zip(parameters);
        let arguments: Result<Vec<_>, _> = arguments.map(|(value, to)| decode(Some(value), &to.value_type)).collect();
        let (provider, called, arguments) = (Arc::clone(&self.provider), name.clone(), arguments.map_err(failed)?);
        let result = isolated("CallFunction", &name, async move { provider.call(&called, &arguments) }).await;
        encode(&result.map_err(failed)??, &function.returns).map_err(failed)
    }
}

/// A task of its own keeps a panic from the other calls, and lets an apply finish if its caller hangs up.
async fn isolated<T: Send + 'static>(
    rpc: &'static str,
    name: &str,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Diagnostic> {
    let span = tracing::error_span!("rpc", tf_rpc = rpc, tf_resource_type = name);
    let started = Instant::now();
    let result = tokio::spawn(work.instrument(span.clone())).await;
    tracing::debug!(parent: &span, tf_req_duration_ms = started.elapsed().as_millis(), "answered");
    result.map_err(|_| {
        let detail =
            format!("It panicked in {rpc}. This is a fault in the provider; please report it with this output.");
        Diagnostic::error("The provider failed", detail)
    })
}

fn look_up(blocks: &BTreeMap<String, Block>, name: String) -> (String, Result<Type, Diagnostic>) {
    let of = blocks.get(&name).map(Block::object_type).ok_or_else(|| unknown(&name));
    (name, of)
}

fn unknown(name: &str) -> Diagnostic {
    Diagnostic::error("Unknown type", format!("This version of the provider has no {name:?}. Upgrade the provider."))
}

/// The result of a call that has only diagnostics to give.
fn checked(diagnostics: Diagnostics) -> Result<Applied, Diagnostics> {
    Ok((Instance::default(), diagnostics))
}

fn stateless(state: Value) -> Instance {
    Instance { state, private: Vec::new() }
}

#[tonic::async_trait]
impl wire::provider_server::Provider for Service {
    async fn get_provider_schema(
        &self,
        _: Request<get_provider_schema::Request>,
    ) -> Reply<get_provider_schema::Response> {
        Ok(messages::schemas(&self.schemas).into())
    }

    async fn validate_provider_config(
        &self,
        request: Request<validate_provider_config::Request>,
    ) -> Reply<validate_provider_config::Response> {
        let config = request.into_inner().config;
        let outcome = self.run("ValidateProviderConfig", self.provider_block(), |provider, _, of| async move {
            checked(provider.validate_provider(&decode(config, &of)?))
        });
        Ok(validate_provider_config::Response { diagnostics: outcome.await.diagnostics }.into())
    }

    async fn configure_provider(
        &self,
        request: Request<configure_provider::Request>,
    ) -> Reply<configure_provider::Response> {
        let config = request.into_inner().config;
        let outcome = self.run("ConfigureProvider", self.provider_block(), |provider, _, of| async move {
            checked(provider.configure(&decode(config, &of)?))
        });
        Ok(configure_provider::Response { diagnostics: outcome.await.diagnostics }.into())
    }

    async fn stop_provider(&self, _: Request<stop_provider::Request>) -> Reply<stop_provider::Response> {
        self.provider.stop();
        Ok(stop_provider::Response {}.into())
    }

    async fn validate_resource_config(
        &self,
        request: Request<validate_resource_config::Request>,
    ) -> Reply<validate_resource_config::Response> {
        let validate_resource_config::Request { type_name, config } = request.into_inner();
        let outcome = self.run("ValidateResourceConfig", self.resource(type_name), |provider, name, of| async move {
            checked(provider.validate_resource(&name, &decode(config, &of)?).await)
        });
        Ok(validate_resource_config::Response { diagnostics: outcome.await.diagnostics }.into())
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<upgrade_resource_state::Request>,
    ) -> Reply<upgrade_resource_state::Response> {
        let upgrade_resource_state::Request { type_name, version, raw_state } = request.into_inner();
        let outcome = self.run("UpgradeResourceState", self.resource(type_name), |provider, name, of| async move {
            let stored = json::parse(&raw_state.unwrap_or_default().json).map_err(messages::unreadable_state)?;
            let upgraded = provider.upgrade(&name, version, stored)?;
            let state = json::decode(&upgraded, &of).map_err(messages::unreadable_state)?;
            Ok((stateless(state), Diagnostics::default()))
        });
        let Handled { value, diagnostics, .. } = outcome.await;
        Ok(upgrade_resource_state::Response { upgraded_state: value, diagnostics }.into())
    }

    async fn read_resource(&self, request: Request<read_resource::Request>) -> Reply<read_resource::Response> {
        let read_resource::Request { type_name, current_state, private } = request.into_inner();
        let outcome = self.run("ReadResource", self.resource(type_name), |provider, name, of| async move {
            Ok(provider.read(&name, Instance { state: decode(current_state, &of)?, private }).await)
        });
        let Handled { value, private, diagnostics } = outcome.await;
        Ok(read_resource::Response { new_state: value, private, diagnostics }.into())
    }

    async fn plan_resource_change(
        &self,
        request: Request<plan_resource_change::Request>,
    ) -> Reply<plan_resource_change::Response> {
        let request = request.into_inner();
        let keeps_private = request.client_capabilities.is_some_and(|client| client.store_planned_private);
        let resource = self.resource(request.type_name);
        let outcome = self.run("PlanResourceChange", resource, |provider, name, of| async move {
            let (prior, next) = (decode(request.prior_state, &of)?, decode(request.config, &of)?);
            let is_new = prior.is_null() && request.prior_private.is_empty();
            let private = if is_new { request.planned_private } else { request.prior_private };
            Ok(provider.plan(&name, Change { prior, next, private, keeps_private }).await)
        });
        let Handled { value, private, diagnostics } = outcome.await;
        Ok(plan_resource_change::Response { planned_state: value, planned_private: private, diagnostics }.into())
    }

    async fn apply_resource_change(
        &self,
        request: Request<apply_resource_change::Request>,
    ) -> Reply<apply_resource_change::Response> {
        let apply_resource_change::Request { type_name, prior_state, planned_state, planned_private } =
            request.into_inner();
        let outcome = self.run("ApplyResourceChange", self.resource(type_name), |provider, name, of| async move {
            let (prior, next) = (decode(prior_state, &of)?, decode(planned_state, &of)?);
            Ok(provider.apply(&name, Change { prior, next, private: planned_private, keeps_private: false }).await)
        });
        let Handled { value, private, diagnostics } = outcome.await;
        Ok(apply_resource_change::Response { new_state: value, private, diagnostics }.into())
    }

    async fn import_resource_state(
        &self,
        request: Request<import_resource_state::Request>,
    ) -> Reply<import_resource_state::Response> {
        let import_resource_state::Request { type_name, id } = request.into_inner();
        let resource = self.resource(type_name.clone());
        let outcome = self.run("ImportResourceState", resource, |provider, name, _| async move {
            let (instance, diagnostics) = provider.import(&name, &id).await;
            if diagnostics.has_errors() { Err(diagnostics) } else { Ok((instance, diagnostics)) }
        });
        let Handled { value, private, diagnostics } = outcome.await;
        let imported =
            value.map(|state| import_resource_state::ImportedResource { type_name, state: Some(state), private });
        Ok(import_resource_state::Response { imported_resources: imported.into_iter().collect(), diagnostics }.into())
    }

    async fn move_resource_state(
        &self,
        request: Request<move_resource_state::Request>,
    ) -> Reply<move_resource_state::Response> {
        let move_resource_state::Request { source_type_name, source_state, target_type_name } = request.into_inner();
        let outcome = self.run("MoveResourceState", self.resource(target_type_name), |provider, name, _| async move {
            let stored = json::parse(&source_state.unwrap_or_default().json).map_err(messages::unreadable_state)?;
            Ok((provider.move_state(&name, &source_type_name, &stored)?, Diagnostics::default()))
        });
        let Handled { value, private, diagnostics } = outcome.await;
        Ok(move_resource_state::Response { target_state: value, target_private: private, diagnostics }.into())
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<validate_data_resource_config::Request>,
    ) -> Reply<validate_data_resource_config::Response> {
        let validate_data_resource_config::Request { type_name, config } = request.into_inner();
        let source = self.data_source(type_name);
        let outcome = self.run("ValidateDataResourceConfig", source, |provider, name, of| async move {
            checked(provider.validate_data_source(&name, &decode(config, &of)?))
        });
        Ok(validate_data_resource_config::Response { diagnostics: outcome.await.diagnostics }.into())
    }

    async fn read_data_source(&self, request: Request<read_data_source::Request>) -> Reply<read_data_source::Response> {
        let read_data_source::Request { type_name, config } = request.into_inner();
        let outcome = self.run("ReadDataSource", self.data_source(type_name), |provider, name, of| async move {
            let (state, diagnostics) = provider.read_data_source(&name, &decode(config, &of)?).await;
            Ok((stateless(state), diagnostics))
        });
        let Handled { value, diagnostics, .. } = outcome.await;
        Ok(read_data_source::Response { state: value, diagnostics }.into())
    }

    async fn get_functions(&self, _: Request<get_functions::Request>) -> Reply<get_functions::Response> {
        Ok(get_functions::Response { functions: messages::functions(&self.schemas) }.into())
    }

    async fn call_function(&self, request: Request<call_function::Request>) -> Reply<call_function::Response> {
        let response = match self.call(request.into_inner()).await {
            Ok(result) => call_function::Response { result: Some(result), error: None },
            Err(FunctionError { text, argument }) => {
                let function_argument = argument.and_then(|position| i64::try_from(position).ok());
                call_function::Response { result: None, error: Some(wire::FunctionError { text, function_argument }) }
            }
        };
        Ok(response.into())
    }
}

#[cfg(test)]
mod tests;
