# Each case starts from a worker `w1` with Kueue 0.19.2, the flavor `gpu`, and a ClusterQueue `a` of 16 GPUs. Every
# ClusterQueue has a LocalQueue of its name in the namespace `ml`.
#
#   multikueue   adds `w2` and a `manager`, which has twice the quota and dispatches `a`
#   objects      merge patches for specs, by kind and name; a cluster's name in front limits one to that cluster
#   jobs         the oldest first; each `runs`, `waits`, or `reserves` while checks are open, with 4 GPUs by default
#                `pod`, `pod_set` and `workload` are merge patches; `unqueued` gives the job itself
#   change       more patches; null deletes
#   effects      the jobs expected, by effect
#   because      words of every reason
#   above_quota  the queues left with more in use than they are entitled to
#   reads        the Workloads that are read
#   warns        words of the warning that admission is blocked

# Quota and policy

quota below usage stops nothing, and strands what can never fit:
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: small, waits: a}, {names: large, waits: a, gpus: 8}]
  change: {ClusterQueue a: {quota: 4}}
  effects: {stranded: large}
  because: more nvidia.com/gpu than the 4
  above_quota: a
a job that never fitted is not stranded by the change:
  jobs: [{names: huge, waits: a, gpus: 32}]
  change: {ClusterQueue a: {quota: 8}}
  above_quota: ""
partial admission saves a job from a lower quota:
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a, gpus: 8, pod_set: {minCount: 2}}]
  change: {ClusterQueue a: {quota: 4}}
a stranded head blocks a StrictFIFO queue:
  objects: {ClusterQueue a: {queueingStrategy: StrictFIFO}}
  jobs:
    - {names: r, runs: a, gpus: 16}
    - {names: ahead, waits: a}
    - {names: head, waits: a, gpus: 12}
    - {names: behind, waits: a}
  change: {ClusterQueue a: {quota: 8}}
  effects: {stranded: behind head}
a newcomer's victims also cover the excess:
  objects: {ClusterQueue a: {quota: 8}}
  jobs: [{names: r1 r2 r3 r4, runs: a, gpus: 2}, {names: w, waits: a, gpus: 2, priority: 9}]
  change: {ClusterQueue a: {quota: 4, preemption: {withinClusterQueue: LowerPriority}}}
  effects: {at_risk: r2 r3 r4}
a cut makes usage borrowed, and a sibling reclaims the newest:
  objects: &cohort
    ClusterQueue a: {cohortName: c}
    ClusterQueue b: {cohortName: c, quota: 12, preemption: {reclaimWithinCohort: Any}}
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: w, waits: b, gpus: 8}]
  change: {ClusterQueue a: {quota: 4}}
  effects: {at_risk: r3 r4}
  because: waits in ClusterQueue b
  above_quota: a
a sibling reclaims no further than the borrower's own quota:
  objects: *cohort
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: w1 w2 w3 w4 w5 w6, waits: b}]
  change: {ClusterQueue a: {quota: 4}}
  effects: {at_risk: r2 r3 r4}
with nothing waiting, borrowed usage is not at risk and the sibling's jobs are not read:
  objects: *cohort
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: other, runs: b}]
  change: {ClusterQueue a: {quota: 4}}
  above_quota: a
  reads: r1 r2 r3 r4
a sibling at its own quota cannot reclaim:
  objects: *cohort
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: full, runs: b, gpus: 12}, {names: w, waits: b}]
  change: {ClusterQueue a: {quota: 4}}
a sibling that reclaims only lower priorities spares the higher:
  objects:
    ClusterQueue a: {cohortName: c}
    ClusterQueue b: {cohortName: c, quota: 12, preemption: {reclaimWithinCohort: LowerPriority}}
  jobs: [{names: low, runs: a}, {names: h1 h2 h3, runs: a, priority: 9}, {names: w1 w2, waits: b, priority: 5}]
  change: {ClusterQueue a: {quota: 4}}
  effects: {at_risk: low}
moving quota to a queue that reclaims puts the giver at risk:
  objects:
    ClusterQueue a: {cohortName: c}
    ClusterQueue b: {cohortName: c, quota: 0, preemption: {reclaimWithinCohort: Any}}
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: w, waits: b}]
  change: {ClusterQueue a: {quota: 12}, ClusterQueue b: {quota: 4}}
  effects: {at_risk: r4}
a queue that cannot borrow is safe, however many of its jobs wait:
  objects:
    ClusterQueue a: {cohortName: c, preemption: {reclaimWithinCohort: Any}}
    ClusterQueue b: {cohortName: c, quota: 0, preemption: {reclaimWithinCohort: Any}}
    ClusterQueue safe: {cohortName: c, quota: 4, borrowingLimit: 0}
  jobs:
    - {names: r1 r2 r3 r4, runs: a}
    - {names: kept, runs: safe}
    - {names: more, waits: safe}
    - {names: w, waits: b}
  change: {ClusterQueue a: {quota: 12}, ClusterQueue b: {quota: 4}}
  effects: {at_risk: r4}
  because: waits in ClusterQueue b
a raise that lets the waiting jobs fit preempts nothing:
  objects: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs:
    - {names: high, runs: a, gpus: 14, priority: 9}
    - {names: low, runs: a, gpus: 2}
    - {names: w1 w2, waits: a, gpus: 8, priority: 9}
  change: {ClusterQueue a: {quota: 24}}
a raise that nearly lets a second job fit makes it preempt:
  objects: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs:
    - {names: high, runs: a, gpus: 14, priority: 9}
    - {names: low, runs: a, gpus: 2}
    - {names: w1 w2, waits: a, gpus: 8, priority: 9}
  change: {ClusterQueue a: {quota: 30}}
  effects: {at_risk: low}
a preempted job preempts in its turn:
  objects:
    ClusterQueue a: {cohortName: c, quota: {gpu: 8, spare: 4}, preemption: {withinClusterQueue: LowerPriority}}
    ClusterQueue b: {cohortName: c, quota: 4, preemption: {reclaimWithinCohort: Any}}
    ResourceFlavor gpu: {nodeLabels: {pool: x}}
    ResourceFlavor spare: {nodeLabels: {pool: z}}
  jobs:
    - {names: low, runs: a, flavor: spare, pod: {nodeSelector: {pool: z}}}
    - {names: r1 r2, runs: a, priority: 5}
    - {names: w, waits: b}
  change: {ClusterQueue a: {quota: {gpu: 4}}}
  effects: {at_risk: low r2}
removing a resource strands the jobs that ask for it:
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a}]
  change: {ClusterQueue a: &cpu_only {resourceGroups: [{coveredResources: [cpu], flavors: [{name: gpu, resources: [{name: cpu}]}]}]}}
  effects: {stranded: w}
  because: no quota for nvidia.com/gpu
a removed resource has no limit where undeclared ones are ignored:
  objects: {Kueue: {resources: {quotaCheckStrategy: IgnoreUndeclared}}}
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a}]
  change: {ClusterQueue a: *cpu_only}
a transformation of resources can strand:
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a}]
  change: {Kueue: {resources: {transformations: [{input: nvidia.com/gpu, outputs: {example.com/credits: 2}}]}}}
  effects: {stranded: w}
  because: example.com/credits
a lower borrowing limit strands what is above it:
  objects: *cohort
  jobs: [{names: r, runs: a, gpus: 24}, {names: w, waits: a, gpus: 20}, {names: fits, waits: a, gpus: 18}]
  change: {ClusterQueue a: {borrowingLimit: 2}}
  effects: {stranded: w}
  above_quota: a
a lower lending limit lowers every sibling's ceiling:
  objects: *cohort
  jobs: [{names: r, runs: a, gpus: 24}, {names: w, waits: a, gpus: 20}]
  change: {ClusterQueue b: {lendingLimit: 2}}
  effects: {stranded: w}
  above_quota: a
leaving a cohort lowers the ceilings on both sides:
  objects: *cohort
  jobs: [{names: r, runs: a, gpus: 16}, {names: w1, waits: a, gpus: 20}, {names: w2, waits: b, gpus: 20}]
  change: {ClusterQueue a: {cohortName: null}}
  effects: {stranded: w1 w2}
in a new cohort the excess can be reclaimed:
  objects:
    ClusterQueue a: {quota: 8}
    ClusterQueue b: {cohortName: c, quota: 8, preemption: {reclaimWithinCohort: Any}}
  jobs: [{names: r1 r2 r3 r4, runs: a}, {names: w, waits: b}]
  change: {ClusterQueue a: {cohortName: c}}
  effects: {at_risk: r4}
deleting a Cohort takes its own quota away:
  objects: {ClusterQueue a: {cohortName: c}, Cohort c: {quota: 8}}
  jobs: [{names: r, runs: a, gpus: 8}, {names: w, waits: a, gpus: 20}]
  change: {Cohort c: null}
  effects: {stranded: w}
a cycle stops all admission beneath it:
  objects: {ClusterQueue a: {cohortName: c}, Cohort c: {parentName: d}, Cohort d: {}}
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a}]
  change: {Cohort d: {parentName: c}}
  effects: {stranded: w}
  because: its own ancestor
a queue reclaims its cohort's quota from another branch of the tree:
  objects:
    ClusterQueue a: {cohortName: left, quota: 0}
    ClusterQueue b: {cohortName: right, quota: 0}
    Cohort left: {parentName: root}
    Cohort right: {parentName: root, quota: 8}
  jobs: [{names: r1 r2, runs: a}, {names: w, waits: b}]
  change: {ClusterQueue b: {preemption: {reclaimWithinCohort: Any}}}
  effects: {at_risk: r2}
wider preemption does nothing while nothing waits:
  jobs: [{names: r, runs: a, gpus: 16}]
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
wider preemption takes the lowest priority first:
  jobs: [{names: low, runs: a, gpus: 8}, {names: mid, runs: a, gpus: 8, priority: 5}, {names: w, waits: a, priority: 9}]
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  effects: {at_risk: low}
a job of equal priority is taken only if it is newer:
  jobs: [{names: older, runs: a, gpus: 8}, {names: w, waits: a}, {names: newer, runs: a, gpus: 8}]
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerOrNewerEqualPriority}}}
  effects: {at_risk: newer}
a borrower preempts only up to the threshold:
  objects: &borrowers
    ClusterQueue a: {cohortName: c, quota: 0}
    ClusterQueue b: {cohortName: c, quota: 0, preemption: {reclaimWithinCohort: Any}}
    Cohort c: {quota: 16}
  jobs: &borrowing [{names: r1 r2 r3 r4, runs: a, priority: 5}, {names: w, waits: b, priority: 9}]
  change: {ClusterQueue b: {preemption: {borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 4}}}}
a borrower preempts a lower priority:
  objects: *borrowers
  jobs: *borrowing
  change: {ClusterQueue b: {preemption: {borrowWithinCohort: {policy: LowerPriority}}}}
  effects: {at_risk: r4}
turning fair sharing on takes from the queue that borrows most:
  objects: *borrowers
  jobs: *borrowing
  change: {Kueue: {fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}}}
  effects: {at_risk: r4}
a greater weight lets a queue preempt:
  objects: &fair
    Kueue: {fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}}
    ClusterQueue a: {cohortName: c, quota: 0}
    ClusterQueue b: {cohortName: c, quota: 0, preemption: {reclaimWithinCohort: Any}}
    Cohort c: {quota: 16}
  jobs: &even [{names: r1 r2, runs: a}, {names: s1 s2, runs: b}, {names: w, waits: b}]
  change: {ClusterQueue b: {fairSharing: {weight: 3}}}
  effects: {at_risk: r2}
a weight that leaves the shares in order does not:
  objects: *fair
  jobs: *even
  change: {ClusterQueue b: {fairSharing: {weight: 2}}}
a job takes a free flavor before it preempts:
  objects: {ResourceFlavor spare: {}}
  jobs: &outranked [{names: r, runs: a, gpus: 16}, {names: w, waits: a, priority: 9}]
  change: {ClusterQueue a: {quota: {gpu: 16, spare: 4}, preemption: {withinClusterQueue: LowerPriority}}}
unless the queue stops at the first flavor on which it can preempt:
  objects: {ResourceFlavor spare: {}}
  jobs: *outranked
  change:
    ClusterQueue a:
      quota: {gpu: 16, spare: 4}
      preemption: {withinClusterQueue: LowerPriority}
      flavorFungibility: {whenCanPreempt: MayStopSearch}
  effects: {at_risk: r}
a job that waits for nodes and not for quota may preempt for them:
  objects: {ResourceFlavor gpu: {topologyName: racks}, Topology racks: {}}
  jobs: &unplaced [{names: r, runs: a}, {names: w, waits: a, priority: 9}]
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  effects: {at_risk: r}
a change is not blamed for a preemption that was possible before it:
  objects:
    ResourceFlavor gpu: {topologyName: racks}
    Topology racks: {}
    ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}
  jobs: *unplaced
  change: {ClusterQueue a: {quota: 20}}
a narrower namespace selector strands:
  jobs: &full [{names: r, runs: a, gpus: 16}, {names: w, waits: a}]
  change: {ClusterQueue a: {namespaceSelector: {matchLabels: {team: web}}}}
  effects: {stranded: w}
  because: namespace ml
so does a new label on the namespace:
  objects: {ClusterQueue a: {namespaceSelector: {matchLabels: {team: ml}}}}
  jobs: *full
  change: {Namespace ml: {team: web}}
  effects: {stranded: w}
a queue outside the change is not read:
  objects: {ClusterQueue b: {quota: 4}}
  jobs: *full
  change: {ClusterQueue b: {stopPolicy: HoldAndDrain}}
  reads: ""

# Stopping and deleting

Hold cancels reservations and strands what waits:
  jobs: &busy [{names: r, runs: a, gpus: 12}, {names: reserved, reserves: a}, {names: w, waits: a}]
  change: {ClusterQueue a: {stopPolicy: Hold}}
  effects: {stranded: reserved w}
  because: is held
nobody reclaims from a held queue:
  objects: *cohort
  jobs: &borrowed [{names: r1 r2 r3 r4, runs: a}, {names: w, waits: b}]
  change: {ClusterQueue a: {quota: 4, stopPolicy: Hold}}
lifting the hold lets them:
  objects:
    ClusterQueue a: {cohortName: c, quota: 4, stopPolicy: Hold}
    ClusterQueue b: {cohortName: c, quota: 12, preemption: {reclaimWithinCohort: Any}}
  jobs: *borrowed
  change: {ClusterQueue a: {stopPolicy: null}}
  effects: {at_risk: r4}
HoldAndDrain evicts:
  jobs: *busy
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: r, stranded: reserved w}
HoldAndDrain misses the jobs of a held LocalQueue:
  objects: {LocalQueue a: {stopPolicy: Hold}}
  jobs: *full
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}
HoldAndDrain misses the jobs of a deleted LocalQueue:
  objects: {LocalQueue a: null}
  jobs: *full
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}
HoldAndDrain reaches them when the LocalQueue is made again:
  objects: {LocalQueue a: null, ClusterQueue a: {stopPolicy: HoldAndDrain}}
  jobs: *full
  change: {LocalQueue a: {clusterQueue: a}}
  effects: {stopped: r}
HoldAndDrain and the LocalQueue's deletion race in one run:
  jobs: *full
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}, LocalQueue a: null}
  effects: {at_risk: r, stranded: w}
draining one queue can let a sibling preempt its own jobs:
  objects:
    ClusterQueue a: {cohortName: c, quota: 4}
    ClusterQueue b: {cohortName: c, quota: 8, preemption: {withinClusterQueue: LowerPriority}}
  jobs: [{names: r1 r2, runs: a}, {names: low, runs: b}, {names: w, waits: b, gpus: 8, priority: 9}]
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: r1 r2, at_risk: low}
a LocalQueue on Hold strands:
  jobs: *busy
  change: {LocalQueue a: {stopPolicy: Hold}}
  effects: {stranded: reserved w}
a LocalQueue on HoldAndDrain evicts:
  jobs: *full
  change: {LocalQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: r, stranded: w}
  because: LocalQueue ml/a
opening a LocalQueue lets in jobs that no status counted:
  objects: {LocalQueue a: {stopPolicy: Hold}, ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: *outranked
  change: {LocalQueue a: {stopPolicy: null}}
  effects: {at_risk: r}
deleting a LocalQueue strands:
  jobs: *busy
  change: {LocalQueue a: null}
  effects: {stranded: reserved w}
  because: without LocalQueue ml/a
deleting a ClusterQueue strands:
  jobs: *busy
  change: {ClusterQueue a: null}
  effects: {stranded: reserved w}
a waiting job follows its LocalQueue to a renamed ClusterQueue:
  jobs: *full
  change: {ClusterQueue a: null, ClusterQueue b: {quota: 16}, LocalQueue a: {clusterQueue: b}}
  effects: {lost: r}
  because: offers the same nodes again
a renamed ClusterQueue that starts with no quota loses nothing:
  jobs: [{names: r, runs: a}]
  change: {ClusterQueue a: null, ClusterQueue b: {quota: 0}, LocalQueue a: {clusterQueue: b}}
a flavor, a topology and a check stay while they are listed:
  objects:
    ResourceFlavor gpu: {topologyName: racks}
    Topology racks: {}
    AdmissionCheck k: {controllerName: example.com/k}
    ClusterQueue a: {admissionChecks: [k]}
  jobs: *full
  change: {ResourceFlavor gpu: null, Topology racks: null, AdmissionCheck k: null}
one missing flavor makes the whole queue inactive:
  jobs: *full
  change: {ClusterQueue a: {quota: {gpu: 16, misspelt: 4}}}
  effects: {stranded: w}
  because: ResourceFlavor misspelt
so does a missing topology:
  jobs: *full
  change: {ResourceFlavor gpu: {topologyName: racks}}
  effects: {stranded: w}
  because: Topology racks
deleting a priority class affects no job that exists:
  objects: {WorkloadPriorityClass low: {value: 0}, ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: [{names: r, runs: a, gpus: 16, class: low}, {names: w, waits: a, class: low}]
  change: {WorkloadPriorityClass low: null}

# Priorities, checks and flavors

a lower value reaches the running jobs of the class:
  objects: {WorkloadPriorityClass p: {value: 9}, ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: &classed [{names: r, runs: a, gpus: 16, class: p, priority: 9}, {names: w, waits: a, priority: 5}]
  change: {WorkloadPriorityClass p: {value: 1}}
  effects: {at_risk: r}
before 0.16 it does not:
  objects:
    Kueue: {version: 0.15.3}
    WorkloadPriorityClass p: {value: 9}
    ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}
  jobs: *classed
  change: {WorkloadPriorityClass p: {value: 1}}
without preemption a new value reads nothing:
  objects: {WorkloadPriorityClass p: {value: 9}}
  jobs: *classed
  change: {WorkloadPriorityClass p: {value: 1}}
  reads: ""
a new check may evict running jobs:
  objects: {AdmissionCheck k: {controllerName: example.com/k}}
  jobs: *full
  change: {ClusterQueue a: {admissionChecks: [k]}}
  effects: {at_risk: r}
  because: AdmissionCheck k
removing a check harms nothing:
  objects: {AdmissionCheck k: {controllerName: example.com/k}, ClusterQueue a: {admissionChecks: [k]}}
  jobs: *busy
  change: {ClusterQueue a: {admissionChecks: null}}
a taint strands the jobs that do not tolerate it:
  jobs:
    - {names: r, runs: a, gpus: 16}
    - {names: w, waits: a}
    - {names: tolerant, waits: a, pod: {tolerations: [{key: spot, operator: Exists}]}}
  change: {ResourceFlavor gpu: {nodeTaints: [{key: spot, value: "true", effect: NoSchedule}]}}
  effects: {stranded: w}
  because: No flavor
a label strands the jobs that ask for another value:
  jobs:
    - {names: r, runs: a, gpus: 16}
    - {names: selects, waits: a, pod: {nodeSelector: {pool: x}}}
    - {names: elsewhere, waits: a, pod: {nodeSelector: {zone: x}}}
    - names: avoids
      waits: a
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: NotIn, values: [z]}]}]
  change: {ResourceFlavor gpu: {nodeLabels: {pool: z}}}
  effects: {stranded: avoids selects}
renaming a flavor forgets its usage:
  jobs: *full
  change: {ResourceFlavor gpu: null, ResourceFlavor new: {}, ClusterQueue a: {quota: {new: 16}}}
  effects: {lost: r}
  because: offers the same nodes again as the flavor new
so does offering the nodes again in a later run:
  objects: {ResourceFlavor new: {}, ClusterQueue a: {quota: {new: 0}}}
  jobs: [{names: r, runs: a}]
  change: {ClusterQueue a: {quota: {new: 16}}}
  effects: {lost: r}
a flavor with other nodes may take its place:
  objects: {ResourceFlavor gpu: {nodeLabels: {pool: x}}, ResourceFlavor new: {nodeLabels: {pool: z}}}
  jobs: *full
  change: {ClusterQueue a: {quota: {new: 16}}}
  above_quota: a
keeping the old flavor at zero loses nothing:
  objects: {ResourceFlavor new: {}}
  jobs: [{names: r, runs: a}]
  change: {ClusterQueue a: {quota: {gpu: 0, new: 12}}}
moving more than is free gives the nodes out twice:
  objects: {ResourceFlavor new: {}}
  jobs: [{names: r, runs: a}]
  change: {ClusterQueue a: {quota: {gpu: 2, new: 14}}}
  effects: {lost: r}
so does moving idle quota that a sibling has borrowed:
  objects: &lent
    ResourceFlavor new: {}
    ClusterQueue a: {cohortName: c}
    ClusterQueue b: {cohortName: c, quota: 16}
  jobs: &borrower [{names: own, runs: a}, {names: borrower, runs: b, gpus: 24}]
  change: {ClusterQueue a: {quota: {gpu: 4, new: 12}}}
  effects: {lost: borrower}
  because: have borrowed it
what the whole cohort leaves free can move:
  objects: *lent
  jobs: *borrower
  change: {ClusterQueue a: {quota: {gpu: 12, new: 4}}}
but not what a sibling keeps for itself:
  objects: {ResourceFlavor new: {}, ClusterQueue a: {cohortName: c}, ClusterQueue b: {cohortName: c, quota: 16, lendingLimit: 0}}
  jobs: [{names: r, runs: a, gpus: 16}]
  change: {ClusterQueue a: {quota: {gpu: 8, new: 8}}}
  effects: {lost: r}
quota may move to a flavor of other nodes:
  objects: {ResourceFlavor gpu: {nodeLabels: {pool: x}}, ResourceFlavor new: {nodeLabels: {pool: z}}}
  jobs: [{names: r, runs: a, gpus: 16}]
  change: {ClusterQueue a: {quota: {gpu: 8, new: 8}}}

# MultiKueue

a job that the manager and a worker both stop counts once:
  multikueue: true
  jobs: [{names: r1, runs: a}, {names: r2, runs: a, "on": w2}]
  change: {ClusterQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: r1 r2}
jobs of one name on two workers are two jobs:
  multikueue: true
  jobs: [{names: r, runs: a, local: true}, {names: s, runs: a, local: true, "on": w2}]
  change: {w2 ClusterQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: s}
draining a worker strands nothing that another could take:
  multikueue: true
  jobs: &queued [{names: r1, runs: a, gpus: 12}, {names: r2, runs: a, gpus: 12, "on": w2}, {names: w, reserves: a, gpus: 8}]
  change: {w1 ClusterQueue a: {stopPolicy: Hold}}
draining the only worker that could hold a job strands it:
  multikueue: true
  objects: {w2 ClusterQueue a: {quota: 4}}
  jobs: [{names: r, runs: a, gpus: 12}, {names: w, reserves: a, gpus: 8}]
  change: {w1 ClusterQueue a: {stopPolicy: Hold}}
  effects: {stranded: w}
  because: No worker can admit the job. ClusterQueue a is held
a job must fit one worker, and not their sum:
  multikueue: true
  jobs: [{names: r1, runs: a, gpus: 16}, {names: r2, runs: a, gpus: 16, "on": w2}, {names: w, waits: a, gpus: 12}]
  change: {ClusterQueue a: {quota: 8}}
  effects: {stranded: w}
a job that is evicted on one worker may preempt on another:
  multikueue: true
  objects: {w2 ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: [{names: high, runs: a, priority: 9}, {names: low, runs: a, gpus: 16, "on": w2}]
  change: {w1 ClusterQueue a: {stopPolicy: HoldAndDrain}}
  effects: {stopped: high, at_risk: low}
more quota on the manager sends a job that preempts on a worker:
  multikueue: true
  objects: {w1 ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: [{names: r1, runs: a, gpus: 16}, {names: r2, runs: a, gpus: 16, "on": w2}, {names: w, waits: a, priority: 9}]
  change: {manager ClusterQueue a: {quota: 20}}
  effects: {at_risk: r1}
a worker that leaves its group runs its jobs twice:
  multikueue: true
  jobs: *queued
  change: {manager MultiKueueConfig all: {clusters: [w1]}}
  effects: {lost: r2}
  because: disconnected from "w2"
an idle worker may leave:
  multikueue: true
  jobs: [{names: r, runs: a}]
  change: {manager MultiKueueConfig all: {clusters: [w1]}, manager MultiKueueCluster w2: null}
deleting a connection that stays listed loses its jobs:
  multikueue: true
  jobs: *queued
  change: {manager MultiKueueCluster w2: null}
  effects: {lost: r2}
so does deleting its credential:
  multikueue: true
  jobs: *queued
  change: {manager Secret kueue-system/w2: null}
  effects: {lost: r2}
a Secret of that name in another namespace is not the credential:
  multikueue: true
  jobs: *queued
  change: {manager Secret ml/w2: null}
nor is the one that Kueue leaves behind when it moves:
  multikueue: true
  jobs: *queued
  change: {manager Kueue: {namespace: batch}, manager Secret kueue-system/w2: null}
with no worker left, what waits is stranded:
  multikueue: true
  jobs: *queued
  change: {manager MultiKueueConfig all: {clusters: []}}
  effects: {lost: r1 r2, stranded: w}
MultiKueue's check deactivates the jobs of a busy queue:
  multikueue: true
  objects: {manager ClusterQueue a: {admissionChecks: null, quota: 2}}
  jobs: [{names: r, runs: a, local: true, "on": manager}, {names: w, waits: a, local: true, "on": manager}]
  change: {manager ClusterQueue a: {admissionChecks: [mk]}}
  effects: {lost: r, stranded: w}
  because: gets a MultiKueue check
removing MultiKueue's check orphans them:
  multikueue: true
  jobs: *queued
  change: {manager ClusterQueue a: {admissionChecks: null}}
  effects: {lost: r1 r2 w}
  because: loses its MultiKueue check
so does removing their flavor on the manager:
  multikueue: true
  objects: {ResourceFlavor gpu: {nodeLabels: {pool: x}}, ResourceFlavor new: {nodeLabels: {pool: z}}}
  jobs: [{names: r, runs: a}]
  change: {ClusterQueue a: {quota: {new: 16}}}
  effects: {lost: r}
  because: The flavor gpu leaves
a provisioning check beside MultiKueue's makes the queue inactive:
  multikueue: true
  objects: {AdmissionCheck p: {controllerName: kueue.x-k8s.io/provisioning-request}}
  jobs: [{names: w, reserves: a}]
  change: {manager ClusterQueue a: {admissionChecks: [mk, p]}}
  effects: {stranded: w}
a new framework cuts off the worker that lacks its CRD:
  multikueue: true
  objects: {w2 CRD rayjobs.ray.io: null}
  jobs: *queued
  change: {Kueue: {integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, ray.io/rayjob]}}}
  effects: {lost: r2}
  because: lacks the CRD rayjobs.ray.io
deleting a framework's CRD on a worker loses its jobs of every kind:
  multikueue: true
  jobs: *queued
  change: {w1 CRD jobsets.jobset.x-k8s.io: null}
  effects: {lost: r1}

# The controller

removing a framework orphans its jobs:
  jobs: &mixed
    - {names: job, runs: a, gpus: 8}
    - {names: set, runs: a, gpus: 8, kind: jobset.x-k8s.io/jobset}
    - {names: w, waits: a, kind: jobset.x-k8s.io/jobset}
  change: {Kueue: {integrations: {frameworks: [batch/job]}}}
  effects: {lost: set w}
  because: stops managing jobset.x-k8s.io/jobset
uninstalling JobSet orphans them too:
  jobs: *mixed
  change: {JobSet: null}
  effects: {lost: set w}
uninstalling Kueue loses what runs and strands what waits:
  jobs: *mixed
  change: {Kueue: null}
  effects: {lost: job set, stranded: w}
a narrower selector of managed namespaces orphans:
  jobs: *full
  change: {Kueue: &narrower {managedJobsNamespaceSelector: {matchLabels: {team: web}}}}
  effects: {lost: r w}
on one worker, it also orphans what may yet be sent there:
  multikueue: true
  jobs: &unsent
    - {names: r1, runs: a, gpus: 16}
    - {names: r2, runs: a, gpus: 12, "on": w2}
    - {names: offered, reserves: a, gpus: 4}
    - {names: w, waits: a}
  change: {w1 Kueue: *narrower}
  effects: {lost: offered r1 w}
also if that worker is idle:
  multikueue: true
  jobs: [{names: r2, runs: a, gpus: 12, "on": w2}, {names: w, waits: a}]
  change: {w1 Kueue: *narrower}
  effects: {lost: w}
but not if it is drained:
  multikueue: true
  objects: {w1 ClusterQueue a: {stopPolicy: Hold}}
  jobs: *unsent
  change: {w1 Kueue: *narrower}
  effects: {lost: r1}
and so does a framework that one worker drops:
  multikueue: true
  jobs: [{names: job, waits: a}, {names: set, waits: a, kind: jobset.x-k8s.io/jobset}]
  change: {w1 Kueue: {integrations: {frameworks: [batch/job]}}}
  effects: {lost: set}
also if it uninstalls the operator:
  multikueue: true
  jobs: [{names: job, waits: a}, {names: set, waits: a, kind: jobset.x-k8s.io/jobset}]
  change: {w1 JobSet: null}
  effects: {lost: set}
a restart affects no job and reads none:
  jobs: *mixed
  change: {Kueue: {clientConnection: {burst: 700}}}
  reads: ""
managing jobs without a queue name suspends those that run:
  jobs:
    - {names: bare, unqueued: {}}
    - {names: set, kind: jobset.x-k8s.io/jobset, unqueued: {}}
    - {names: child, unqueued: {metadata: {ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, controller: true}]}}}
    - {names: cron, unqueued: {metadata: {ownerReferences: [{apiVersion: batch/v1, kind: CronJob, controller: true}]}}}
    - {names: suspended, unqueued: {spec: {suspend: true}}}
    - {names: done, unqueued: {status: {conditions: [{type: Complete, status: "True"}]}}}
    - {names: system, unqueued: {metadata: {namespace: kube-system}}}
  change: {Kueue: {manageJobsWithoutQueueName: true}}
  effects: {stopped: bare cron set}
a new framework suspends its labelled jobs that have no Workload:
  jobs:
    - {names: labelled, kind: ray.io/rayjob, unqueued: &labelled {metadata: {labels: {kueue.x-k8s.io/queue-name: a}}}}
    - {names: admitted, kind: ray.io/rayjob, runs: a, unqueued: *labelled}
    - {names: bare, kind: ray.io/rayjob, unqueued: {}}
  change: {Kueue: {integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, ray.io/rayjob]}}}
  effects: {stopped: labelled}
so does a label that brings a namespace under Kueue:
  objects: {Kueue: {managedJobsNamespaceSelector: {matchLabels: {team: web}}}}
  jobs: [{names: labelled, unqueued: *labelled}]
  change: {Namespace ml: {team: web}}
  effects: {stopped: labelled}
waitForPodsReady counts from admission:
  jobs:
    - {names: unready, runs: a, unqueued: *labelled}
    - {names: healthy, runs: a, unqueued: {metadata: {labels: {kueue.x-k8s.io/queue-name: a}}, status: {ready: 1}}}
    - {names: bare, runs: a, kind: none}
  change: {Kueue: {featureGates: null}}
  effects: {stopped: unready workload-bare, at_risk: healthy}
a timeout above the age of every job evicts none:
  jobs: *full
  change: {Kueue: {featureGates: null, waitForPodsReady: {timeout: 48h}}}
a shorter timeout evicts only the jobs that are not ready:
  objects: {Kueue: {featureGates: null, waitForPodsReady: {timeout: 48h}}}
  jobs: [{names: ready, runs: a, pods_ready: true}, {names: starting, runs: a, pods_ready: false}]
  change: {Kueue: {waitForPodsReady: {timeout: 1h}}}
  effects: {stopped: starting}
0.19 may requeue Ray's jobs:
  objects: {Kueue: {version: 0.18.3, integrations: {frameworks: [batch/job, ray.io/rayjob]}}}
  jobs: [{names: job, runs: a}, {names: ray, runs: a, kind: ray.io/rayjob}]
  change: {Kueue: {version: 0.19.2}}
  effects: {at_risk: ray}

# Pods, serving workloads and external frameworks

a framework that works through pods does not keep plain pods managed:
  objects: {Kueue: {integrations: {frameworks: [pod, deployment, statefulset]}}}
  jobs: &pods
    - {names: plain, runs: a, kind: pod, unqueued: *labelled}
    - {names: gated, waits: a, kind: pod, gpus: 16, unqueued: *labelled}
    - names: replica
      runs: a
      kind: pod
      unqueued: {metadata: {labels: {kueue.x-k8s.io/queue-name: a}, annotations: {kueue.x-k8s.io/pod-suspending-parent: deployment}}}
    - {names: set, runs: a, kind: statefulset}
  change: {Kueue: {integrations: {frameworks: [deployment, statefulset]}}}
  effects: {lost: gated plain}
  because: stops managing pod
nor does an upgrade to a release that skips them:
  objects: {Kueue: {version: 0.15.3, integrations: {frameworks: [deployment, statefulset]}}}
  jobs: *pods
  change: {Kueue: {version: 0.16.0}}
  effects: {lost: gated plain}
the children of an external job are suspended when its kind is dropped:
  objects: {Kueue: {integrations: {externalFrameworks: [Sweep.v1.example.com]}}}
  jobs:
    - &sweep
      names: sweep
      runs: a
      workload: {metadata: {ownerReferences: &of_sweep [{apiVersion: example.com/v1, kind: Sweep, name: sweep, controller: true}]}}
    - {names: labelled, unqueued: {metadata: {labels: {kueue.x-k8s.io/queue-name: a}, ownerReferences: *of_sweep}}}
    - &child {names: bare, unqueued: {metadata: {ownerReferences: *of_sweep}}}
  change: {Kueue: {integrations: {externalFrameworks: null}}}
  effects: {stopped: labelled}
  because: Sweep leaves
managing every job spares the children of an external job that was admitted:
  objects: {Kueue: {integrations: {externalFrameworks: [Sweep.v1.example.com]}}}
  jobs:
    - *sweep
    - *child
    - {names: other, unqueued: {metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Sweep, name: new, controller: true}]}}}
  change: {Kueue: {manageJobsWithoutQueueName: true}}
  effects: {stopped: other}

# Jobs that the scheduler does not see

a job that is gated, on hold or short of pods preempts nobody:
  jobs:
    - {names: r, runs: a, gpus: 16}
    - &gated {names: gated, waits: a, gpus: 12, priority: 9, workload: {metadata: {annotations: {kueue.x-k8s.io/admission-gated-by: example.com/k}}}}
    - &on_hold {names: idle, waits: a, gpus: 12, priority: 9, workload: {status: {conditions: [{type: QuotaReserved, status: "False", reason: OnHold}]}}}
    - {names: group, waits: a, priority: 9, workload: {status: {conditions: [{type: WaitingForReplacementPods, status: "True"}]}}}
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
nor does it block a line, though a gated job can itself be stranded:
  objects: {ClusterQueue a: {queueingStrategy: StrictFIFO}}
  jobs: [{names: r, runs: a, gpus: 16}, *gated, *on_hold, {names: w, waits: a}]
  change: {ClusterQueue a: {quota: 8}}
  effects: {stranded: gated}
switching the gate off lets a gated job preempt:
  objects: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: [{names: r, runs: a, gpus: 16}, *gated]
  change: {Kueue: {featureGates: {AdmissionGatedBy: false}}}
  effects: {at_risk: r}
a retention for deactivated jobs deletes those that Kueue deactivated:
  jobs: &parked
    - names: failed
      waits: a
      workload:
        spec: {active: false}
        status: {conditions: [{type: Evicted, status: "True", reason: DeactivatedDueToAdmissionCheck, lastTransitionTime: "2027-01-14T08:00:00Z"}]}
    - {names: paused, waits: a, workload: {spec: {active: false}, status: {conditions: [{type: Evicted, status: "True", reason: Deactivated}]}}}
  change: {Kueue: &a_week {objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 168h}}}}
  effects: {lost: failed}
  because: Kueue deletes these jobs
a shorter one names the jobs that are past it:
  objects: {Kueue: *a_week}
  jobs: *parked
  change: {Kueue: {objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 12h}}}}
  effects: {lost: failed}
and not those that still have time:
  objects: {Kueue: *a_week}
  jobs: *parked
  change: {Kueue: {objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 48h}}}}
no other change reaches a deactivated job:
  jobs: *parked
  change: {Kueue: *narrower, ClusterQueue a: {quota: 0}}
  reads: ""

# A manager's own settings

a new origin loses every job that the workers have:
  multikueue: true
  jobs: *unsent
  change: {manager Kueue: {multiKueue: {origin: other}}}
  effects: {lost: offered r1 r2}
  because: multiKueue.origin
spelling out the default origin changes nothing:
  multikueue: true
  jobs: *unsent
  change: {Kueue: {multiKueue: {origin: multikueue}}, w1 Kueue: {multiKueue: {origin: other}}}
switching MultiKueue off loses what runs and strands what waits:
  multikueue: true
  jobs: *unsent
  change: {manager Kueue: {featureGates: {MultiKueue: false}}}
  effects: {lost: r1 r2, stranded: offered w}
  because: "`MultiKueue`"
blocking admission warns of a job that awaits a worker:
  multikueue: true
  objects: {Kueue: &patient {featureGates: null, waitForPodsReady: {timeout: 48h}}}
  jobs: *unsent
  change: {manager Kueue: &blocking {waitForPodsReady: {blockAdmission: true}}}
  warns: "admission check: ml/Job offered."
and strands every queue if no worker can take it:
  multikueue: true
  objects: {Kueue: *patient, manager ClusterQueue b: {quota: 2}}
  jobs:
    - {names: huge, reserves: a, gpus: 24}
    - &beside {names: r, runs: b, local: true, "on": manager}
    - &behind {names: w, waits: b, local: true, "on": manager}
  change: {manager Kueue: *blocking}
  effects: {stranded: w}
  because: until the Workload ml/workload-huge runs
  warns: ml/Job huge
so does taking away the last worker that could, while admission is blocked:
  multikueue: true
  objects: {Kueue: *patient, manager Kueue: *blocking, manager ClusterQueue b: {quota: 2}, w2 ClusterQueue a: {quota: 4}}
  jobs: [{names: large, reserves: a, gpus: 12}, *beside, *behind]
  change: {w1 ClusterQueue a: {quota: 8}}
  effects: {stranded: large w}

# Provisioning

a new parameter deletes the requests of the jobs that hold quota:
  objects: &provisioned
    AdmissionCheck p: {controllerName: kueue.x-k8s.io/provisioning-request, parameters: {name: p}}
    ProvisioningRequestConfig p: {provisioningClassName: queued, parameters: {zone: a}}
    ClusterQueue a: {admissionChecks: [p]}
  jobs: &requested
    - {names: r, runs: a, gpus: 12, workload: &has_check {status: {admissionChecks: [{name: p}]}}}
    - {names: asking, reserves: a, workload: *has_check}
    - {names: w, waits: a, workload: *has_check}
  change: {ProvisioningRequestConfig p: {parameters: {zone: b}}}
  effects: {at_risk: asking r}
  because: deletes the ProvisioningRequests
one parameter fewer, or another strategy for retries, deletes none:
  objects: *provisioned
  jobs: *requested
  change: {ProvisioningRequestConfig p: {parameters: null, retryStrategy: {backoffLimitCount: 9}}}
a job that is no longer provisioned loses its request:
  objects: *provisioned
  jobs: *requested
  change: {ProvisioningRequestConfig p: {managedResources: [google.com/tpu]}}
  effects: {at_risk: asking r}
so does one whose queue drops the check:
  objects: *provisioned
  jobs: *requested
  change: {ClusterQueue a: {admissionChecks: null}}
  effects: {at_risk: asking r}
deleting the config also makes the queue inactive:
  objects: *provisioned
  jobs: *requested
  change: {ProvisioningRequestConfig p: null}
  effects: {at_risk: asking r, stranded: w}
renaming the config keeps the requests:
  objects: *provisioned
  jobs: *requested
  change:
    AdmissionCheck p: {parameters: {name: q}}
    ProvisioningRequestConfig p: null
    ProvisioningRequestConfig q: {provisioningClassName: queued, parameters: {zone: a}}

# Topology

a Topology that lacks a level strands the jobs that name it:
  objects:
    Topology old: {levels: [{nodeLabel: block}, {nodeLabel: rack}]}
    Topology new: {levels: [{nodeLabel: block}]}
    ResourceFlavor gpu: {topologyName: old}
    ResourceFlavor next: {topologyName: new}
  jobs:
    - {names: block, waits: a, pod_set: {topologyRequest: {required: block}}}
    - {names: rack, waits: a, pod_set: {topologyRequest: {preferred: rack}}}
    - {names: layers, waits: a, pod_set: {topologyRequest: {podsetSliceRequiredTopologyConstraints: [{topology: rack, size: 2}]}}}
    - {names: any, waits: a}
  change: {ClusterQueue a: {quota: {next: 16}}}
  effects: {stranded: layers rack}
  because: No flavor
a topology job also draws on a flavor that only counts:
  objects:
    Kueue: {resources: {transformations: [{input: nvidia.com/gpu, outputs: {credits: 1}}]}}
    Topology racks: {levels: [{nodeLabel: rack}]}
    ResourceFlavor gpu: {topologyName: racks}
    ResourceFlavor budget: {}
    ClusterQueue a:
      resourceGroups:
        - {coveredResources: [nvidia.com/gpu], flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}
        - {coveredResources: [credits], flavors: [{name: budget, resources: [{name: credits, nominalQuota: 16}]}]}
  jobs: [{names: w, waits: a, pod_set: {topologyRequest: {required: rack}}}]
  change: {LocalQueue a: null}
  effects: {stranded: w}
the pod sets of one group need one flavor that holds them all:
  objects:
    Topology racks: {levels: [{nodeLabel: rack}]}
    ResourceFlavor gpu: {topologyName: racks, nodeLabels: {pool: a}}
    ResourceFlavor more: {topologyName: racks, nodeLabels: {pool: b}}
    ClusterQueue a: {quota: {gpu: 8, more: 4}}
  jobs:
    - names: grouped
      waits: a
      workload:
        spec:
          podSets:
            - &leader
              name: leader
              count: 4
              template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}
              topologyRequest: {required: rack, podSetGroupName: all}
            - {<<: *leader, name: workers}
    - names: apart
      waits: a
      workload: {spec: {podSets: [*leader, {<<: *leader, name: workers, topologyRequest: {required: rack}}]}}
  change: {ClusterQueue a: {quota: {gpu: 4}}}
  effects: {stranded: grouped}

# Partial admission, elastic jobs and devices

a job shrinks no further than it must, and preempts for the rest:
  objects: {ClusterQueue a: {quota: 8}}
  jobs: [{names: r, runs: a, gpus: 8}, {names: w, waits: a, gpus: 16, priority: 9, pod_set: {minCount: 2}}]
  change: {ClusterQueue a: {quota: 12, preemption: {withinClusterQueue: LowerPriority}}}
  effects: {at_risk: r}
without the gate it cannot shrink:
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a, gpus: 32, pod_set: {minCount: 2}}]
  change: {Kueue: {featureGates: {PartialAdmission: false}}}
  effects: {stranded: w}
an elastic job preempts for what it lacks:
  objects: {ClusterQueue a: {quota: 8}}
  jobs: &growing
    - {names: low, runs: a}
    - {names: small, runs: a, priority: 9, workload: {metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}}}
    - {names: large, waits: a, gpus: 8, priority: 9, workload: {metadata: {annotations: {kueue.x-k8s.io/workload-slice-replacement-for: ml/workload-small}}}}
  change: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  effects: {at_risk: low}
and preempts nobody if that is free:
  objects: {ClusterQueue a: {quota: 8}}
  jobs: *growing
  change: {ClusterQueue a: {quota: 12, preemption: {withinClusterQueue: LowerPriority}}}
it cannot grow on another flavor:
  objects: {ClusterQueue a: {quota: 8}, ResourceFlavor gpu: {nodeLabels: {pool: x}}, ResourceFlavor spare: {nodeLabels: {pool: z}}}
  jobs: *growing
  change: {ClusterQueue a: {quota: {gpu: 4, spare: 8}}}
  effects: {stranded: large}
the devices that Kueue counted for a job still count when other resources are counted anew:
  jobs:
    - {names: r, runs: a, gpus: 16}
    - names: w
      waits: a
      pod: {containers: [{resources: {requests: {cpu: 1}}}], resourceClaims: [{name: gpu}]}
      workload: {status: {resourceRequests: [{name: main, resources: {nvidia.com/gpu: 12}}]}}
  objects: {Kueue: {resources: {excludeResourcePrefixes: [cpu]}}}
  change: {Kueue: {resources: {excludeResourcePrefixes: [cpu, memory]}}, ClusterQueue a: {quota: 8}}
  effects: {stranded: w}
  because: more nvidia.com/gpu than the 8

# Concurrent admission

a job does not outlast its flavor:
  objects: &concurrent
    Kueue: {featureGates: {ConcurrentAdmission: true}}
    ResourceFlavor best: {}
    ResourceFlavor spare: {}
    ClusterQueue a: {quota: {best: 0, gpu: 8}, concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}}
  jobs: &variants
    - {names: r, runs: a}
    - {names: on-gpu, runs: a, workload: &of_r {metadata: {ownerReferences: [{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, name: workload-r}]}}}
    - {names: on-best, waits: a, workload: *of_r}
  change: {ClusterQueue a: {quota: {gpu: null, spare: 8}}}
  effects: {stopped: r}
  because: concurrent admission evicts
room on a flavor that it prefers evicts it:
  objects: *concurrent
  jobs: *variants
  change: {ClusterQueue a: {quota: {best: 4}}}
  effects: {stopped: r}
  because: prefers gets room
room for one of two puts both at risk:
  objects: *concurrent
  jobs: [{names: r1 r2, runs: a}]
  change: {ClusterQueue a: {quota: {best: 4}}}
  effects: {at_risk: r1 r2}
too little room, or room on a later flavor, moves nothing:
  objects: *concurrent
  jobs: *variants
  change: {ClusterQueue a: {quota: {best: 2, gpu: 4, spare: 8}}}
  above_quota: ""
nor does a queue that retains the first admission:
  objects:
    Kueue: {featureGates: {ConcurrentAdmission: true}}
    ResourceFlavor best: {}
    ClusterQueue a: {concurrentAdmissionPolicy: {migration: {mode: RetainFirstAdmission}}}
  jobs: *variants
  change: {ClusterQueue a: {quota: {best: 4, gpu: 16}}}
a job that moves up makes room for the next:
  objects: *concurrent
  jobs: [{names: second, runs: a, gpus: 8}, {names: third, runs: a, gpus: 6, flavor: spare, pod: {nodeSelector: {pool: x}}}]
  change: {ResourceFlavor best: {nodeLabels: {pool: z}}, ClusterQueue a: {quota: {best: 8, spare: 8}}}
  effects: {stopped: second third}

# LimitRanges and the pods' priority

a default for a resource that the queue lacks strands:
  jobs: *full
  change: {LimitRange defaults: &cpu_by_default {limits: [{type: Container, default: {cpu: 1}}]}}
  effects: {stranded: w}
  because: no quota for cpu
so does counting such a resource again:
  objects: {LimitRange defaults: *cpu_by_default, Kueue: {resources: {excludeResourcePrefixes: [cpu]}}}
  jobs: [{names: r, runs: a, gpus: 16}, {names: w, waits: a, workload: {status: {resourceRequests: [{name: main, resources: {nvidia.com/gpu: 4}}]}}}]
  change: {Kueue: {resources: null}}
  effects: {stranded: w}
a tighter LimitRange strands the jobs whose pods it refuses:
  objects: {Kueue: {resources: {excludeResourcePrefixes: [cpu]}}}
  jobs:
    - {names: r, runs: a, gpus: 12, pod: &large {containers: [{resources: {limits: {cpu: 8, nvidia.com/gpu: 1}}}]}}
    - {names: reserved, reserves: a, pod: *large}
    - {names: large, waits: a, pod: *large}
    - {names: above-default, waits: a, pod: {containers: [{resources: {requests: {cpu: 3}}}]}}
    - {names: small, waits: a}
  change: {LimitRange caps: {limits: [{type: Container, max: {cpu: 4}, default: {cpu: 2}}]}}
  effects: {stranded: above-default large reserved, at_risk: r}
  because: LimitRange ml/caps
deleting a PriorityClass strands the jobs whose pods are yet to be made:
  jobs:
    - {names: r, runs: a, gpus: 16, pod: &urgent {priorityClassName: urgent}}
    - {names: w, waits: a, pod: *urgent}
    - {names: made, waits: a, kind: pod, pod: *urgent}
    - {names: other, waits: a}
  change: {PriorityClass urgent: null}
  effects: {stranded: w, at_risk: r}
  because: PriorityClass urgent
and puts at risk those that run, but for a plain pod:
  jobs: [{names: r, runs: a, pod: *urgent}, {names: plain, runs: a, kind: pod, pod: *urgent}, {names: other, runs: a}]
  change: {PriorityClass urgent: null}
  effects: {at_risk: r}
  because: the API server refuses any new one
one worker without it is enough:
  multikueue: true
  jobs: &urgent_one [{names: w, waits: a, pod: *urgent}]
  change: {w2 PriorityClass urgent: null}
  effects: {stranded: w}
and a manager makes no pods:
  multikueue: true
  jobs: *urgent_one
  change: {manager PriorityClass urgent: null}

# While a preemption is under way

a new weight makes the preemptor pick a second victim:
  objects: &three
    Kueue: {fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}}
    ClusterQueue a: {cohortName: left, quota: 0}
    ClusterQueue b: {cohortName: left, quota: 0}
    ClusterQueue c: {cohortName: right, quota: 4, preemption: {reclaimWithinCohort: Any}}
    Cohort left: {parentName: root}
    Cohort right: {parentName: root}
    Cohort root: {quota: 16}
    WorkloadPriorityClass p: {value: 0}
  jobs: &stopping
    - {names: a1 a2, runs: a}
    - {names: b1 b2, runs: b}
    - {names: a3, runs: a, workload: &evicted {status: {conditions: [{type: Admitted, status: "True"}, {type: Evicted, status: "True"}]}}}
    - {names: w, waits: c, class: p}
  change: {ClusterQueue a: {fairSharing: {weight: 4}}}
  effects: {at_risk: b2}
one that leaves the shares in order does not:
  objects: *three
  jobs: *stopping
  change: {ClusterQueue b: {fairSharing: {weight: 2}}}
nor do weights that keep their proportions, or a renamed priority class:
  objects: *three
  jobs: [{names: a1 a2 a3, runs: a}, {names: b1 b2, runs: b}, {names: w1 w2, waits: c, class: p}]
  change:
    Cohort left: {fairSharing: {weight: 2}}
    Cohort right: {fairSharing: {weight: 2}}
    WorkloadPriorityClass p: null
    WorkloadPriorityClass q: {value: 0}
a job that is stopping is the victim, whatever its place:
  objects: {ClusterQueue a: {preemption: {withinClusterQueue: LowerPriority}}}
  jobs: [{names: stopping, runs: a, priority: 1, workload: *evicted}, {names: r, runs: a, gpus: 12, priority: 1}, {names: w, waits: a, priority: 9}]
  change: {ClusterQueue a: {quota: 18}}
