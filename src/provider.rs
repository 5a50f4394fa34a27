//! Where Terraform meets the fleet: one life cycle for every resource.

mod apply;
mod config;
mod data_sources;
mod ignore_drift;
mod import;
mod invocation;
mod managed;
mod note;
mod ownership;
mod plan;
mod plan_note;
mod record;
mod refresh;
mod reporting;
mod retirement;
mod session;
mod settings;
mod settle;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use self::managed::{ManagedResource, Operation};
use self::plan_note::PlanNotes;
use self::session::{InCall, Session};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::plugin::{Applied, Change, FunctionError, Instance, Provider, Schemas, Value};
use crate::report::Reporter;
use crate::resources::FormerResource;
use crate::run::{Call, CallKind, Run};
use crate::schema::Schema;
use crate::{functions, resources};

/// The version of every resource's state format.
const STATE_VERSION: i64 = 0;

/// The provider's own schemas, nested keys included.
pub struct OwnSchemas {
    pub provider: Schema,
    pub resources: Vec<Schema>,
    pub data_sources: Vec<Schema>,
}

pub fn schemas() -> OwnSchemas {
    OwnSchemas {
        provider: config::schema(),
        resources: resources::all().into_iter().map(|resource| ManagedResource::new(resource).schema).collect(),
        data_sources: data_sources::schemas(),
    }
}

pub struct KueueProvider {
    resources: BTreeMap<&'static str, ManagedResource>,
    /// Unset until the provider is configured. It then holds `None` if the fleet's members or roles are unknown.
    session: OnceLock<Option<Arc<Session>>>,
    reporter: Arc<Reporter>,
    notes: Arc<PlanNotes>,
    run: Arc<Run>,
    stop: CancellationToken,
}

impl Default for KueueProvider {
    fn default() -> Self {
        let resources =
            resources::all().into_iter().map(ManagedResource::new).map(|managed| (managed.schema.name, managed));
        Self {
            resources: resources.collect(),
            session: OnceLock::new(),
            reporter: Arc::default(),
            notes: Arc::default(),
            run: Arc::default(),
            stop: CancellationToken::new(),
        }
    }
}

impl KueueProvider {
    fn session(&self) -> Option<&Session> {
        self.session.get()?.as_deref()
    }

    /// Nothing if no report is asked for.
    fn reporter(&self) -> Option<&Arc<Reporter>> {
        self.reporter.has_files().then_some(&self.reporter)
    }

    fn reported(&self, diagnostics: Diagnostics) -> Diagnostics {
        self.reporter.note_diagnostics(&diagnostics);
        diagnostics
    }

    fn in_call<'a>(&'a self, call: &'a Call<'a>) -> Option<InCall<'a>> {
        self.session().map(|session| InCall { session, call })
    }

    fn end<T>(&self, call: Call<'_>, (result, mut diagnostics): (T, Diagnostics)) -> (T, Diagnostics) {
        diagnostics.extend(self.reporter.take_failures());
        let diagnostics = self.reported(diagnostics);
        drop(call);
        (result, diagnostics)
    }

    /// Leaves out each warning that another resource has given in the same words, unless it is about an attribute.
    fn said_once(&self, (instance, diagnostics): Applied) -> Applied {
        let reported = &mut self.run.announced().reported;
        let is_new = |found: &Diagnostic| {
            found.is_error() || found.path.is_some() || reported.insert(format!("{}: {}", found.summary, found.detail))
        };
        (instance, diagnostics.into_iter().filter(is_new).collect())
    }

    fn known_session(&self) -> Result<&Session, Diagnostic> {
        self.session().ok_or_else(|| {
            let detail = "`fleet`, `clusters` or a cluster's role is not known yet. Apply what they depend on first.";
            Diagnostic::error("The provider's configuration is not known", detail)
        })
    }

    fn resource(&self, name: &str) -> Result<&ManagedResource, Diagnostic> {
        self.resources.get(name).ok_or_else(|| Diagnostic::error("Unknown resource", format!("There is no {name}.")))
    }

    /// Runs a call that only reads, and so can be dropped at any point.
    async fn interruptible<T>(&self, call: impl Future<Output = Result<T, Diagnostics>>) -> Result<T, Diagnostics> {
        self.stop.run_until_cancelled(Box::pin(call)).await.unwrap_or_else(|| Err(interrupted().into()))
    }
}

fn interrupted() -> Diagnostic {
    Diagnostic::error("Interrupted", "The run was stopped. The next apply goes on from here.")
}

#[async_trait]
impl Provider for KueueProvider {
    fn schemas(&self) -> Schemas {
        let block = |schema: &Schema| (schema.name.to_owned(), schema.block(STATE_VERSION));
        Schemas {
            provider: config::schema().block(0),
            resources: self.resources.values().map(|managed| block(&managed.schema)).collect(),
            data_sources: data_sources::schemas().iter().map(block).collect(),
            functions: functions::all(),
        }
    }

    fn validate_provider(&self, config: &Value) -> Diagnostics {
        self.reporter.set_files(reporting::files(config));
        self.reported(config::schema().conceal(config, config::validate(config).err().unwrap_or_default()))
    }

    fn configure(&self, config: &Value) -> Diagnostics {
        let mut diagnostics = Diagnostics::default();
        self.reporter.set_files(reporting::files(config));
        self.notes.open(config);
        let shared = (self.reporter().cloned(), self.notes.clone());
        let session = config::configure(config, self.run.clone(), shared, &mut diagnostics);
        self.session.get_or_init(|| session.map(Arc::new));
        reporting::start(&self.reporter, &self.notes, self.session(), &mut diagnostics);
        config::schema().conceal(config, diagnostics)
    }

    async fn validate_resource(&self, name: &str, config: &Value) -> Diagnostics {
        let validate = || -> Result<_, Diagnostics> {
            let managed = self.resource(name)?;
            Ok(managed.resource.validate(&managed.schema.check(config)?))
        };
        self.end(self.run.begin(CallKind::Read), ((), validate().unwrap_or_else(|found| found))).1
    }

    fn upgrade(&self, name: &str, version: i64, state: serde_json::Value) -> Result<serde_json::Value, Diagnostics> {
        if version > STATE_VERSION {
            let detail =
                format!("This {name} has state format {version}, from a newer provider. Upgrade the provider.");
            return Err(self.reported(Diagnostic::error("The state is newer than the provider", detail).into()));
        }
        Ok(state)
    }

    async fn read(&self, name: &str, current: Instance) -> Applied {
        let call = self.run.begin(CallKind::Read);
        let read =
            self.interruptible(async { self.resource(name)?.refresh(self.in_call(&call), &current).await }).await;
        self.end(call, self.said_once(read.unwrap_or_else(|found| (current, found))))
    }

    async fn plan(&self, name: &str, change: Change) -> Applied {
        let call = self.run.begin(CallKind::Read);
        let plan = async {
            let (planned, mut diagnostics) = self.resource(name)?.plan(self.in_call(&call), &change).await?;
            if self.notes.note_plan(&change, &planned.state, self.run.is_applying())
                && let Some(session) = self.session()
            {
                diagnostics.extend(plan::design::judge_at_apply(session).await);
            }
            Ok((planned, diagnostics))
        };
        let planned = self.interruptible(plan).await;
        let Change { next: state, private, .. } = change;
        self.end(call, self.said_once(planned.unwrap_or_else(|found| (Instance { state, private }, found))))
    }

    async fn apply(&self, name: &str, change: Change) -> Applied {
        let call = self.run.begin(CallKind::Apply);
        if let Some((reporter, Some(session))) = self.reporter().zip(self.session.get()) {
            reporting::start_apply(reporter, session);
        }
        let applied = Box::pin(async {
            let session = InCall { session: self.known_session()?, call: &call };
            let (managed, reporter) = (self.resource(name)?, self.reporter().map(Arc::as_ref));
            let applied = managed.apply(session, &change, &self.stop, reporter).await;
            if let (Err(_), Some(reporter)) = (&applied, reporter) {
                reporting::note_not_applied(reporter, &managed.label(&change), &session.context.fleet);
            }
            let (instance, mut diagnostics) = applied?;
            let uninstalled = retirement::uninstall(session, Operation::of(&change), &self.resources);
            diagnostics.extend(self.stop.run_until_cancelled(uninstalled).await.unwrap_or_default());
            Ok::<_, Diagnostics>((instance, diagnostics))
        });
        let (applied, Change { prior: state, private, .. }) = (applied.await, change);
        self.end(call, self.said_once(applied.unwrap_or_else(|found| (Instance { state, private }, found))))
    }

    async fn import(&self, name: &str, id: &str) -> Applied {
        let call = self.run.begin(CallKind::Read);
        let imported = self.interruptible(async { self.resource(name)?.import(self.known_session()?, id).await }).await;
        let imported = imported.map(|instance| (instance, Diagnostics::default()));
        self.end(call, imported.unwrap_or_else(|found| (Instance::default(), found)))
    }

    fn move_state(&self, name: &str, type_name: &str, state: &serde_json::Value) -> Result<Instance, Diagnostics> {
        let moved = self.resource(name).and_then(|managed| managed.moved_from(&FormerResource { type_name, state }));
        moved.map_err(|refusal| self.reported(refusal.into()))
    }

    fn validate_data_source(&self, name: &str, config: &Value) -> Diagnostics {
        self.reported(data_sources::validate(name, config))
    }

    async fn read_data_source(&self, name: &str, config: &Value) -> (Value, Diagnostics) {
        let call = self.run.begin(CallKind::Read);
        let read = self.interruptible(data_sources::read(name, config, self.known_session())).await;
        self.end(call, read.unwrap_or_else(|found| (Value::Null, found)))
    }

    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
        functions::call(name, arguments)
    }

    fn stop(&self) {
        self.stop.cancel();
    }

    async fn finish(&self) {
        if self.run.is_applying() {
            self.notes.forget();
        } else if self.session.get().is_some() && self.run.is_idle() {
            let held = plan::design::leave_to_apply(self.session(), &self.notes, self.reporter.warnings()).await;
            // A run that is cut short has left out resources that might have mended the design.
            if !self.stop.is_cancelled() && !self.reporter.has_errors() {
                self.reporter.note_diagnostics(&held);
            }
        }
        // Terraform validates with a process of its own, which has something to report only if the run ends there.
        let has_news = self.session.get().is_some() || self.reporter.has_errors();
        if has_news && self.reporter.has_files() && self.run.is_idle() {
            reporting::finish(&self.reporter, self.session(), self.stop.is_cancelled()).await;
        }
    }
}
