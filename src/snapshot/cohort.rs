//! What decides the fate of one LocalQueue's jobs on one cluster, as far as the user may read it.
//!
//! It reads the Workloads of that queue's cohort tree, and no others. Where a list is forbidden it gets the objects by
//! name, or lists them in the one namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value as Json;

use super::objects::{get, if_permitted, list};
use super::reading::{Needs, Part, Reading, SEPARATE_LISTS};
use super::recorder::Recorder;
use crate::cluster::{Cluster, Detail, Error, Kind, ObjectId, Query};
use crate::kueue::lifecycle;
use crate::scheduler::queues::{CheckController, Load};
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::Workload;
use crate::syntax::json::Lookup;

/// What the user may not read. Each is something that an answer would rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    LocalQueue,
    Namespace,
    /// The ClusterQueue, or a flavor, Topology or check that it names.
    Queue,
    /// The other queues and the Cohorts of its tree.
    Cohort,
    Workloads,
    /// The workers to which its MultiKueue check leads.
    Connections,
    LimitRanges,
    Configuration,
}

#[derive(Clone, Default)]
pub struct CohortView {
    pub setup: Setup,
    pub loads: Loads,
    pub workloads: Vec<Arc<Workload>>,
    /// As served, by kind and name: the namespace, its LocalQueues, the ClusterQueue and its flavors.
    pub objects: BTreeMap<(String, String), Arc<Json>>,
    pub hidden: BTreeSet<Hidden>,
}

impl CohortView {
    /// `choose` names the LocalQueue, once the namespace's are known. `wanted` is the one to get if they cannot be listed.
    pub async fn read(
        cluster: &Cluster,
        namespace: &str,
        wanted: &str,
        choose: impl FnOnce(&Setup) -> Option<String>,
    ) -> Result<Self, Error> {
        let (mut reader, mut reading) = (CohortReader { cluster, view: Self::default() }, Reading::default());
        let (own, settings) =
            futures::join!(reader.namespace(namespace, wanted), reading.read(cluster, Part::Controller));
        own?;
        reader.hide_unless(if_permitted(settings)?.is_some() && reading.setup.kueue.is_some(), Hidden::Configuration);
        reader.view.setup.kueue = reading.setup.kueue.clone();
        let local = choose(&reader.view.setup).and_then(|name| {
            reader
                .view
                .setup
                .local_queues
                .get(&(namespace.into(), name.into()))
                .map(|local| local.cluster_queue.clone())
        });
        if let Some(queue) = local {
            reader.queues(&queue).await?;
            reader.workloads(&mut reading, namespace, &queue).await?;
        }
        Ok(reader.view)
    }

    pub fn object(&self, kind: &str, name: &str) -> Option<&Json> {
        self.objects.get(&(kind.to_owned(), name.to_owned())).map(|object| &**object)
    }

    /// Adds an object to the model, and keeps it as served if asked to.
    pub fn set(&mut self, kind: &Kind, object: Json, is_kept: bool) {
        let id = ObjectId::of_served(kind, &object);
        Edit::of(&id, Some(&object)).iter().for_each(|edit| self.setup.set(edit));
        if kind.name == "ClusterQueue" {
            self.loads.insert(id.name.clone(), Load::read(&object));
        }
        if is_kept {
            self.objects.insert((kind.name.clone(), id.name), object.into());
        }
    }

    /// The queues of one queue's cohort tree.
    pub fn members(&self, queue: &str) -> Vec<&str> {
        self.setup.trees().into_values().find(|members| members.contains(&queue)).unwrap_or_default()
    }

    pub fn sees(&self, part: Hidden) -> bool {
        !self.hidden.contains(&part)
    }
}

struct CohortReader<'a> {
    cluster: &'a Cluster,
    view: CohortView,
}

impl CohortReader<'_> {
    fn hide_unless(&mut self, is_read: bool, part: Hidden) {
        if !is_read {
            self.view.hidden.insert(part);
        }
    }

    /// Whether all of these objects could be asked for.
    async fn get_each(&mut self, kind: &Kind, namespace: Option<&str>, names: &[String]) -> Result<bool, Error> {
        let cluster = self.cluster;
        let gets = names.iter().map(|name| async move { if_permitted(get(cluster, kind, namespace, name).await) });
        let found = try_join_all(gets).await?;
        let is_whole = found.iter().all(Option::is_some);
        found.into_iter().flatten().flatten().for_each(|object| self.view.set(kind, object, true));
        Ok(is_whole)
    }

    /// Whether the kind could be listed. It keeps the named objects as served.
    async fn list_all(&mut self, query: Query, kept: &[String]) -> Result<bool, Error> {
        let visit = |object: Json| {
            let is_kept = kept.iter().any(|name| name == object.text(&["metadata", "name"]));
            self.view.set(&query.kind, object, is_kept);
        };
        Ok(if_permitted(self.cluster.scan(&query, visit).await)?.is_some())
    }

    /// Whether the named objects could be read, by a list of their kind or else one by one.
    async fn named(&mut self, kind: &str, names: &[String]) -> Result<bool, Error> {
        Ok(self.list_all(lifecycle::query(kind), names).await?
            || self.get_each(&lifecycle::kind(kind), None, names).await?)
    }

    async fn namespace(&mut self, namespace: &str, wanted: &str) -> Result<(), Error> {
        let (queues, ranges) =
            (lifecycle::query("LocalQueue"), Query::new(Kind::new("v1", "LimitRange"), Detail::Full));
        let is_read = match list(self.cluster, queues.clone().in_namespace(Some(namespace))).await? {
            Some(all) => {
                all.into_iter().for_each(|object| self.view.set(&queues.kind, object, true));
                true
            }
            None => self.get_each(&queues.kind, Some(namespace), &[wanted.to_owned()]).await?,
        };
        self.hide_unless(is_read, Hidden::LocalQueue);
        let is_read = self.get_each(&Kind::namespace(), None, &[namespace.to_owned()]).await?;
        self.hide_unless(is_read, Hidden::Namespace);
        let is_read = self.list_all(ranges.in_namespace(Some(namespace)), &[]).await?;
        self.hide_unless(is_read, Hidden::LimitRanges);
        Ok(())
    }

    async fn queues(&mut self, name: &str) -> Result<(), Error> {
        let own = [name.to_owned()];
        let has_all = self.list_all(lifecycle::query("ClusterQueue"), &own).await?;
        let has_own = has_all || self.get_each(&lifecycle::kind("ClusterQueue"), None, &own).await?;
        self.hide_unless(has_own, Hidden::Queue);
        let Some(queue) = self.view.setup.queues.get(name).cloned() else { return Ok(()) };
        if queue.share.parent.is_some() {
            let has_cohorts = self.list_all(lifecycle::query("Cohort"), &[]).await?;
            self.hide_unless(has_all && has_cohorts, Hidden::Cohort);
        }
        let setup = &self.view.setup;
        let members: Vec<_> =
            self.view.members(name).into_iter().filter_map(|it| setup.queues.get(it)).cloned().collect();
        let mut is_whole = self.named("ResourceFlavor", &Vec::from_iter(queue.flavors().map(str::to_owned))).await?;
        let flavors = members.iter().flat_map(|it| it.flavors()).filter_map(|it| self.view.setup.flavors.get(it));
        let topologies: BTreeSet<_> = flavors.filter_map(|flavor| flavor.topology_name.clone()).collect();
        if !topologies.is_empty() {
            is_whole &= self.named("Topology", &Vec::from_iter(topologies)).await?;
        }
        if members.iter().any(|member| !member.checks.is_empty()) {
            is_whole &= self.named("AdmissionCheck", &Vec::from_iter(queue.checks.keys().cloned())).await?;
        }
        self.hide_unless(is_whole, Hidden::Queue);
        if members.iter().any(|member| self.view.setup.multikueue_check(member).is_some()) {
            self.connections().await?;
        }
        Ok(())
    }

    async fn connections(&mut self) -> Result<(), Error> {
        let is_read = self.list_all(lifecycle::query("MultiKueueConfig"), &[]).await?
            && self.list_all(lifecycle::query("MultiKueueCluster"), &[]).await?;
        self.hide_unless(is_read, Hidden::Connections);
        // The model works out from the connections whether a MultiKueue check is active. Without them, it must go by the
        // check's status, as it does for any other controller's.
        for check in self.view.setup.checks.values_mut() {
            if !is_read && matches!(check.controller, CheckController::MultiKueue(_)) {
                check.controller = CheckController::Other;
            }
        }
        Ok(())
    }

    async fn workloads(&mut self, reading: &mut Reading, namespace: &str, queue: &str) -> Result<(), Error> {
        let members: BTreeSet<_> = self.view.members(queue).into_iter().map(str::to_owned).collect();
        if members.is_empty() {
            return Ok(());
        }
        let having = |test: fn(&Load) -> bool| -> BTreeSet<String> {
            members.iter().filter(|name| self.view.loads.get(*name).is_none_or(test)).cloned().collect()
        };
        let (mut reserved_in, pending) = (having(Load::may_have_reserving), having(Load::may_have_pending));
        reserved_in.insert(queue.to_owned());
        let has_all = self.list_all(lifecycle::query("LocalQueue"), &[]).await?;
        let waiting_in = self.view.setup.local_queues.iter().filter(|(name, local)| {
            pending.contains(&local.cluster_queue) || (*name.0 == *namespace && members.contains(&local.cluster_queue))
        });
        let mut needs =
            Needs { reserved_in, waiting_in: waiting_in.map(|(name, _)| name.clone()).collect(), ..Needs::default() };
        // With `blockAdmission`, one job whose pods are not ready holds up every queue.
        needs.everything = self.view.setup.blocks_admission();
        let is_most = members.len() * 2 > self.view.setup.queues.len();
        let found = if has_all { if_permitted(self.in_batches(reading, needs, is_most).await)? } else { None };
        self.hide_unless(found.is_some(), Hidden::Workloads);
        self.view.workloads = match found {
            Some(found) => found,
            None => self.in_namespace(namespace).await?,
        };
        let others: BTreeSet<_> =
            self.view.workloads.iter().map(|it| it.namespace()).filter(|it| *it != namespace).collect();
        let others: Vec<_> = others.into_iter().map(str::to_owned).collect();
        let is_read = match others.len() > SEPARATE_LISTS {
            true => self.list_all(Query::new(Kind::namespace(), Detail::Metadata), &[]).await?,
            false => self.get_each(&Kind::namespace(), None, &others).await?,
        };
        self.hide_unless(is_read, Hidden::Workloads);
        Ok(())
    }

    async fn in_namespace(&self, namespace: &str) -> Result<Vec<Arc<Workload>>, Error> {
        let (mut recorder, mut found) = (Recorder::default(), Vec::new());
        let keep = |served| found.extend(recorder.record(served).filter(|it| !it.is_parked()).map(Arc::new));
        if_permitted(self.cluster.scan(&lifecycle::query("Workload").in_namespace(Some(namespace)), keep).await)?;
        Ok(found)
    }

    /// A [`Reading`] that is asked for many queues at once lists the whole cluster, which suits only a large cohort.
    async fn in_batches(
        &self,
        reading: &mut Reading,
        needs: Needs,
        is_most: bool,
    ) -> Result<Vec<Arc<Workload>>, Error> {
        if is_most || needs.everything {
            return reading.workloads(self.cluster, &needs).await;
        }
        let (waiting, reserved) = (Vec::from_iter(needs.waiting_in), Vec::from_iter(needs.reserved_in));
        let waiting = waiting
            .chunks(SEPARATE_LISTS)
            .map(|some| Needs { waiting_in: some.iter().cloned().collect(), ..Needs::default() });
        let reserved = reserved
            .chunks(SEPARATE_LISTS)
            .map(|some| Needs { reserved_in: some.iter().cloned().collect(), ..Needs::default() });
        let mut found = BTreeMap::new();
        for batch in waiting.chain(reserved) {
            let some = reading.workloads(self.cluster, &batch).await?;
            found.extend(some.into_iter().map(|it| ((it.local_queue.0.clone(), it.name.clone()), it)));
        }
        Ok(found.into_values().collect())
    }
}
