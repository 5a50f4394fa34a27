//! Seeded organisations side by side. In each round one more team of each asks for more than it could ever get.

use acceptance::prelude::*;
use fastrand::Rng;

use super::{TURNED_AWAY, job, remember_kinds, side_door, stray};
use crate::common::job::GPU;
use crate::common::sighting::{Seen, Sighting};
use crate::common::{KUEUE, kueue};

const ORGANISATIONS: u64 = 4;
const TEAMS: usize = 3;
const WORKERS: [&str; 2] = ["worker1", "worker2"];
const FLAVORS: [&str; 2] = ["reserved", "spot"];

/// One pool on one worker.
type Place = (&'static str, &'static str);

/// The attributes of a `kueue_teams`.
struct Organisation(Value);

pub fn random_teams_get_their_guarantees_and_no_more_than_their_maximum(lab: &Lab) -> Result<()> {
    let first = std::env::var("ACCEPTANCE_FIRST_ROUND").map_or(Ok(0), |text| text.parse::<u64>())?;
    let all: Vec<_> = (first..first + ORGANISATIONS).map(Organisation::new).collect();
    // Kueue has one way to preempt under fair sharing and another without, so each worker takes one.
    let mut main = kueue(
        r#"config = "integrations: {frameworks: [batch/job]}"
        cluster_overrides = { worker1 = { config = "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}" } }"#,
    );
    main += &format!(
        r#"resource "kueue_multikueue" "this" {{ depends_on = [{KUEUE}] }}
        resource "kueue_resource_flavor" "this" {{
          for_each    = toset({})
          name        = each.key
          node_labels = {{ pool = each.key }}
          depends_on  = [{KUEUE}]
        }}
        "#,
        hcl(json!(FLAVORS))
    );
    all.iter().for_each(|organisation| main += &organisation.hcl());
    lab.terraform(&main)?.apply()?;
    remember_kinds(lab)?;

    no_team_can_use_the_next_ones_queue(lab, &all)?;

    let (mut jobs, mut safe) = (Vec::<(String, String)>::new(), Vec::<(String, Seen)>::new());
    let mut spared = 0;
    for round in 0..TEAMS {
        for organisation in &all {
            let team = organisation.team(round);
            let most: u64 = organisation.places().map(|place| organisation.maximum(&team, place)).sum();
            for name in (0..=most).map(|number| format!("{team}-{number}")) {
                lab["manager"].apply(&job(&format!("{team}/{name}"), GPU, 1))?;
                jobs.push((team.clone(), name));
            }
        }
        let settled = eventually_some(&format!("round {round} has settled"), || {
            let now = Sighting::take(lab)?;
            for organisation in &all {
                organisation.check(round, &jobs, &now).with_context(|| organisation.describe(&jobs, &now))?;
            }
            Ok(Some(now))
        })?;
        spared += safe.len();
        for (name, earlier) in safe.drain(..) {
            ensure!(!settled.of(&name).was_stopped_since(&earlier), "{name} was preempted within its guarantee");
        }
        for organisation in &all {
            for (team, place) in
                (0..=round).flat_map(|it| organisation.places().map(move |at| (organisation.team(it), at)))
            {
                let running = running(&team, place, &jobs, &settled);
                if running.len() as u64 <= organisation.guarantee(&team, place) {
                    safe.extend(running.into_iter().map(|name| (name.to_owned(), settled.of(name).clone())));
                }
            }
        }
        println!("round {round}: {} jobs, {} of them in a team that is within its guarantee", jobs.len(), safe.len());
    }
    ensure!(spared > 0, "no job ran within a guarantee while others came");
    Ok(())
}

/// Not even through a LocalQueue that an administrator has made, and while every pool is idle.
fn no_team_can_use_the_next_ones_queue(lab: &Lab, all: &[Organisation]) -> Result<()> {
    let pairs = all.iter().flat_map(|it| (0..TEAMS).map(|number| (it.team(number), it.team((number + 1) % TEAMS))));
    let mut strays = Vec::new();
    for (team, next) in pairs {
        lab["manager"].apply(&side_door(&team, &next))?;
        lab["manager"].apply(&stray(&format!("{team}/{team}-stray")))?;
        strays.push((format!("{team}-stray"), team));
    }
    eventually("every other team's queue turns the job away", || {
        let now = Sighting::take(lab)?;
        strays.iter().try_for_each(|(name, _)| mentions(&now.of(name).describe(), &[TURNED_AWAY])).map(|()| true)
    })?;
    strays.iter().try_for_each(|(name, team)| lab["manager"].delete("Job", &format!("{team}/{name}")))
}

/// The jobs of a team that have pods in a pool of a worker, and nowhere else.
fn running<'a>(team: &str, (worker, flavor): Place, jobs: &'a [(String, String)], now: &Sighting) -> Vec<&'a str> {
    let is_there = |seen: &Seen| {
        // The worker's word counts, since a manager may never learn that a preempted job was admitted again.
        seen.workloads.get(worker).is_some_and(|workload| workload.is("Admitted"))
            && matches!(&seen.pods[..], [(cluster, pod)] if cluster == worker && pod.text("/spec/nodeSelector/pool") == flavor)
    };
    jobs.iter().filter(|(its, name)| its == team && is_there(now.of(name))).map(|(_, name)| name.as_str()).collect()
}

impl Organisation {
    fn new(seed: u64) -> Self {
        let (rng, name) = (&mut Rng::with_seed(seed), format!("o{seed}"));
        let mut config = json!({ "name": name, "departments": { format!("{name}-x"): {}, format!("{name}-y"): {} } });
        let teams: Vec<_> = (0..TEAMS).map(|number| format!("{name}t{number}")).collect();
        for team in &teams {
            let department = rng.choice([None, Some("x"), Some("y")]).flatten().map(|it| format!("{name}-{it}"));
            config["teams"][team] =
                json!({ "department": department, "borrow": rng.u8(..6) > 0, "lend": rng.u8(..4) > 0 });
        }
        let mut pools = FLAVORS.map(|flavor| json!({ "flavor": flavor, "resource": GPU }));
        // The second worker has no spot pool.
        for (pool, worker) in [(0, WORKERS[0]), (0, WORKERS[1]), (1, WORKERS[0])] {
            let mut capacity = rng.u64(..2);
            for team in &teams {
                let (team, guaranteed) = (&mut config["teams"][team], rng.u64(..2));
                team["cluster_guaranteed"][worker][FLAVORS[pool]] = guaranteed.into();
                if team["borrow"] == true && rng.u8(..3) == 0 {
                    team["cluster_maximum"][worker][FLAVORS[pool]] = (guaranteed + rng.u64(..2)).into();
                }
                capacity += guaranteed;
            }
            pools[pool]["cluster_capacity"][worker] = capacity.into();
        }
        config["pools"] = json!(pools);
        Self(config)
    }

    fn hcl(&self) -> String {
        let attributes =
            ["name", "pools", "departments", "teams"].map(|name| format!("{name} = {}\n", hcl(self.0[name].clone())));
        format!(
            "resource \"kueue_teams\" {} {{\n{}multikueue = kueue_multikueue.this.checks[\"multikueue\"]\n\
             depends_on = [kueue_resource_flavor.this]\n}}\n",
            self.0["name"],
            attributes.concat()
        )
    }

    fn team(&self, number: usize) -> String {
        format!("{}t{number}", self.0.text("/name"))
    }

    fn places(&self) -> impl Iterator<Item = Place> + use<> {
        [(WORKERS[0], FLAVORS[0]), (WORKERS[1], FLAVORS[0]), (WORKERS[0], FLAVORS[1])].into_iter()
    }

    fn capacity(&self, (worker, flavor): Place) -> u64 {
        let pool = self.0.items("/pools").iter().find(|pool| pool["flavor"] == flavor);
        pool.and_then(|pool| pool["cluster_capacity"][worker].as_u64()).unwrap_or_default()
    }

    fn guarantee(&self, team: &str, (worker, flavor): Place) -> u64 {
        self.0["teams"][team]["cluster_guaranteed"][worker][flavor].as_u64().unwrap_or_default()
    }

    fn maximum(&self, team: &str, place @ (worker, flavor): Place) -> u64 {
        let own = &self.0["teams"][team];
        if own["borrow"] == false {
            return self.guarantee(team, place);
        }
        own["cluster_maximum"][worker][flavor].as_u64().unwrap_or(self.capacity(place))
    }

    /// A line for each of its jobs.
    fn describe(&self, jobs: &[(String, String)], now: &Sighting) -> String {
        let own = jobs.iter().filter(|(team, _)| !self.0["teams"][team].is_null());
        Vec::from_iter(own.map(|(_, name)| format!("{name}: {}", now.of(name).describe()))).join("\n")
    }

    /// Every team that has come holds its guarantee, and each pool is as full as the teams' limits allow.
    fn check(&self, round: usize, jobs: &[(String, String)], now: &Sighting) -> Result<()> {
        for place in self.places() {
            let (mut used, mut wanted, mut lent) = (0, 0, self.capacity(place));
            for team in (0..=round).map(|number| self.team(number)) {
                let count = running(&team, place, jobs, now).len() as u64;
                let allowed = self.guarantee(&team, place)..=self.maximum(&team, place);
                ensure!(allowed.contains(&count), "{team} runs {count} in {place:?}, and not {allowed:?}: {}", self.0);
                (used, wanted) = (used + count, wanted + allowed.end());
            }
            for team in (round + 1..TEAMS).map(|number| self.team(number)) {
                lent -= if self.0["teams"][&team]["lend"] == false { self.guarantee(&team, place) } else { 0 };
            }
            ensure!(used == lent.min(wanted), "{used} run in {place:?}, and not {}: {}", lent.min(wanted), self.0);
        }
        Ok(())
    }
}
