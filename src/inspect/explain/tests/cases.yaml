# Each case has the ClusterQueues `research` and `batch`, each with 16 GPUs of the flavor `h100`, in one cohort. They are on
# the cluster `us`, or with `multikueue` on `mgr` (which has twice the quota), `us` and `eu`.
#
#   objects   merge patches of specs, as `[cluster ]Kind name`
#   jobs      the other jobs, the oldest first. Each `runs`, `waits` or `reserves` in a queue, and has 8 GPUs unless it says.
#   job       the one to explain. It may also be one that `drafts` into a queue, or that is `unqueued`, with no Workload.
#   hidden    what the user may not read; `unread` has the workers that were not named
#   renamed   the workers have other names on the command line than on the manager
#   answer    the state, and each cluster's reason
#   says      parts of the text; `text` is all of it, and `json` has values by pointer

a borrower is in the way on one worker, and the job never fits on the other:
  multikueue: true
  objects:
    us ClusterQueue batch: {quota: 32}
    mgr ClusterQueue batch: {quota: 32}
    eu ClusterQueue research: {quota: 8, borrowingLimit: 0}
  jobs:
  - {names: sweep-7 sweep-9, namespace: batch, runs: batch}
  - {names: s1 s2 s3 s4 s5 s6, namespace: batch, runs: batch, gpus: 4}
  job: {names: llama-70b, reserves: research, gpus: 16}
  answer: waiting, us quota_in_use, eu exceeds_maximum
  text: |
    JobSet ml/llama-70b has waited 3 h for 16 nvidia.com/gpu. It is first in research.
      us  8 are free. batch has borrowed 8 of research's, and research does not reclaim.
      eu  It can never fit: research may hold at most 8 there.
    It starts when batch/sweep-7 or batch/sweep-9 ends, or at once with reclaim_within_cohort = "Any".
  json:
    /format: 1
    /certain: true
    /clusters/0/jobs/0: {namespace: batch, name: sweep-7, kind: JobSet, cluster: mgr, workload: jobset-sweep-7}
    /remedies/0/steps/0/action: jobs_end
    /remedies/2/steps/0/cluster: us
    /remedies/2/steps/0/patch: [{op: add, path: /spec/preemption, value: {reclaimWithinCohort: Any}}]
    /remedies/2/preempts/0/name: s5

several jobs must end:
  jobs: [{names: a b c d, runs: research}]
  job: {waits: research, gpus: 16, said: insufficient unused quota}
  answer: waiting, us quota_in_use
  says: ["None is free. research uses 32, and its nominal quota is 16.", "Kueue: insufficient unused quota", "when ml/a and ml/b have ended."]

a smaller job would take the freed quota first:
  jobs: [{names: a b c d, runs: research}, {names: small, waits: batch}]
  job: {waits: research, gpus: 16}
  answer: waiting, us quota_in_use
  says: ["have ended, after ml/small has gone first and ended."]

a job that borrows does not go before one that does not:
  jobs: [{names: a b c d, runs: batch}, {names: older, waits: batch}]
  job: {waits: research}
  answer: waiting, us quota_in_use
  says: ["It starts when ml/a, ml/b or ml/c ends, or at once with reclaim"]

a job of lower priority could be preempted:
  objects: {ClusterQueue research: {cohortName: null}}
  jobs: [{names: a, runs: research, gpus: 16}]
  job: {waits: research, priority: 5}
  answer: waiting, us quota_in_use
  says: ['when ml/a ends, or at once with within_cluster_queue = "LowerPriority".']

a job that must borrow cannot reclaim:
  objects: {ClusterQueue research: {preemption: {reclaimWithinCohort: Any}}}
  jobs: [{names: a b c, runs: batch}]
  job: {waits: research, gpus: 20}
  answer: waiting, us quota_in_use
  says: ["since it would have to borrow too"]

the head of a StrictFIFO queue can never fit:
  objects: {ClusterQueue research: {queueingStrategy: StrictFIFO}}
  jobs: [{names: huge, waits: research, gpus: 99}]
  job: {waits: research}
  answer: waiting, us behind_head
  says: ["It is second in research.", "ml/huge can never fit.", "It starts when ml/huge, which can never fit, is deleted."]

the head of a StrictFIFO queue fits the manager and no worker:
  multikueue: true
  objects: {ClusterQueue research: {queueingStrategy: StrictFIFO}}
  jobs: [{names: huge, reserves: research, gpus: 40}]
  job: {reserves: research}
  answer: waiting, us behind_head, eu behind_head
  says: ["It starts when ml/huge, which can never fit, is deleted."]

the head of another StrictFIFO queue has the quota kept for it:
  objects: {ClusterQueue batch: {queueingStrategy: StrictFIFO}}
  jobs: [{names: a b c, runs: research}, {names: head, waits: batch, gpus: 16}]
  job: {waits: research, gpus: 4}
  answer: waiting, us behind_head
  says: ["Kueue keeps the quota that it needs for ml/head"]

a held queue is resumed, and then quota must be freed:
  objects: {ClusterQueue research: {stopPolicy: Hold}}
  jobs: [{names: a, runs: batch, gpus: 32}]
  job: {waits: research}
  answer: waiting, us queue_held
  says: ['It starts with stop_policy = "None" for ClusterQueue research, when ml/a ends']
  json: {/remedies/0/steps/0/action: patch, /remedies/0/steps/1/action: jobs_end}

another job gets in between two changes:
  objects: {ClusterQueue research: {stopPolicy: Hold, borrowingLimit: 0}}
  jobs: [{names: small, waits: research}]
  job: {waits: research, gpus: 20, priority: 5}
  answer: waiting, us queue_held
  says: ["nominal quota of 20 nvidia.com/gpu of h100 in research, after ml/small has gone first and ended"]

another queue gets in while Kueue looks at a job ahead that can never fit:
  jobs: [{names: a b, runs: batch, gpus: 16}, {names: huge, waits: research, gpus: 99}, {names: other, waits: batch}]
  job: {waits: research, gpus: 16}
  answer: waiting, us quota_in_use
  says: ["when ml/a ends, after ml/other has gone first and ended"]

the provider may have drained the cluster:
  objects:
    ClusterQueue research: {stopPolicy: Hold, labels: {kueue.terraform.local/fleet: f}}
    ClusterQueue batch: {stopPolicy: Hold}
  job: {waits: research}
  answer: waiting, us queue_held
  says: [with drain = false and stop_policy]

a LocalQueue is held:
  objects: {LocalQueue ml/research: {stopPolicy: HoldAndDrain}}
  job: {waits: research}
  answer: waiting, us queue_held
  json: {/remedies/0/steps/0/kind: LocalQueue, /remedies/0/steps/0/namespace: ml, /remedies/0/certain: true}

the queue's name is mistyped:
  job: {waits: reserch}
  answer: waiting, us no_local_queue
  says: ["LocalQueue ml/reserch does not exist.", "It starts if it is submitted with the label kueue.x-k8s.io/queue-name=research."]

a mistyped queue on a manager leads to workers that are full:
  multikueue: true
  jobs: [{names: a, runs: batch, gpus: 28}, {names: b, runs: batch, gpus: 28, "on": eu}]
  job: {waits: reserch}
  answer: waiting, mgr no_local_queue
  says: ["queue-name=research, when ml/a ends"]

no queue is like the one that it names:
  job: {waits: gpus}
  answer: waiting, us no_local_queue
  says: ["It may start if its label kueue.x-k8s.io/queue-name is one of batch, research."]

the namespace does not exist:
  objects: {Namespace ml: null}
  job: {drafts: research}
  answer: would_wait, us no_local_queue

the ClusterQueue is missing:
  objects: {ClusterQueue research: null}
  job: {waits: research}
  answer: waiting, us queue_inactive

a flavor is missing:
  objects: {ResourceFlavor h100: null}
  job: {waits: research}
  answer: waiting, us queue_inactive
  says: ["when ResourceFlavor h100 exists"]

Kueue calls the queue inactive for a cause of its own:
  objects: {ClusterQueue research: {status: {conditions: [{type: Active, status: "False", message: Something new.}]}}}
  job: {waits: research}
  answer: waiting, us queue_inactive
  says: [Something new.]

the namespace lacks a label:
  objects: {ClusterQueue research: {namespaceSelector: {matchLabels: {example.com/team: ml}}}}
  job: {waits: research}
  answer: waiting, us namespace_not_selected
  json: {/remedies/0/steps/0/patch: [{op: add, path: /metadata/labels/example.com~1team, value: ml}], /remedies/0/certain: true}

the queue lists other namespaces:
  objects:
    ClusterQueue research:
      namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [batch]}]}
  job: {waits: research}
  answer: waiting, us namespace_not_selected
  says: ["at once with ml among the namespaces of research."]

a label that the namespace has is never overwritten:
  objects: {ClusterQueue research: {namespaceSelector: {matchLabels: {team: a}}}, Namespace ml: {team: b}}
  job: {waits: research}
  answer: waiting, us namespace_not_selected
  json: {/remedies/0/steps/0/action: other}

the queue has no CPU:
  job: {waits: research, pod: {containers: [{resources: {limits: {cpu: 500m, nvidia.com/gpu: 1}}}]}}
  answer: waiting, us resource_not_covered
  says: ["at once with a nominal quota of 4 cpu in research."]

a resource is mistyped, and another is missing:
  job: {waits: research, pod: {containers: [{resources: {limits: {nvidia.com/gpus: 1, pods.example.com/x: 1}}}]}}
  answer: waiting, us resource_not_covered
  says: ["Did you mean nvidia.com/gpu?", "in research and 8 pods.example.com/x in research", "Otherwise, ask for less."]

a taint is not tolerated:
  objects: {ResourceFlavor h100: {nodeTaints: [{key: reserved, effect: NoSchedule}]}}
  job: {waits: research}
  answer: waiting, us no_flavor_matches
  json: {/remedies/0/steps/0/tolerations: [{key: reserved, operator: Exists, effect: NoSchedule}], /remedies/0/certain: true}

the node selector names other nodes:
  objects: {ResourceFlavor h100: {nodeLabels: {gpu: h100}}}
  job: {drafts: research, pod: {nodeSelector: {gpu: a100}}}
  answer: would_wait, us no_flavor_matches
  says: ["It would start if it is submitted with the node selector gpu=h100."]

the largest flavor is too small:
  objects: {ResourceFlavor t4: {}, ClusterQueue research: {quota: {h100: 16, t4: 4}}}
  job: {waits: research, gpus: 40}
  answer: waiting, us exceeds_maximum
  says: ["may hold at most 32", "at once with a nominal quota of 24 nvidia.com/gpu of h100 in research."]

a team's job is larger than its pool:
  objects: {ClusterQueue research: {cohortName: acme}, Cohort acme: {quota: 16}, Namespace ml: {teams.terraform.local/name: acme}}
  job: {waits: research, gpus: 40}
  answer: waiting, us exceeds_maximum
  says: ["may hold at most 32", "when the `capacity` of h100 and the `maximum` of research in `kueue_teams` let it have 40."]

a LimitRange refuses the pods:
  objects: {LimitRange ml/small: {limits: [{type: Pod, max: {nvidia.com/gpu: 0}}]}}
  job: {drafts: research}
  answer: would_wait, us outside_limit_range

a check is open:
  job: {reserves: research, workload: {status: {admissionChecks: [{name: nodes, state: Pending, message: Waiting for capacity}]}}}
  answer: waiting, us admission_check
  says: ["Kueue: Waiting for capacity", "when the AdmissionCheck nodes passes."]

a new job would meet a check:
  objects: {AdmissionCheck nodes: {controllerName: example.com/nodes}, ClusterQueue research: {admissionChecks: [nodes]}}
  job: {drafts: research}
  answer: would_wait, us admission_check

no worker could take it:
  multikueue: true
  objects: {eu LocalQueue ml/research: null}
  job: {reserves: research, gpus: 40}
  answer: waiting, mgr no_worker, us exceeds_maximum, eu no_local_queue
  says: ["at once with a nominal quota of 24 nvidia.com/gpu of h100 in research on us."]

a worker is down and the other is drained:
  multikueue: true
  objects:
    mgr MultiKueueCluster eu: {status: {conditions: [{type: Active, status: "False"}]}}
    us ClusterQueue research: {stopPolicy: Hold}
  job: {reserves: research}
  answer: waiting, us queue_held, eu no_worker

the manager's quota is in use:
  multikueue: true
  jobs: [{names: a, runs: batch, gpus: 32}, {names: b, runs: batch, gpus: 32, "on": eu}]
  job: {waits: research}
  answer: waiting, mgr quota_in_use, us quota_in_use, eu quota_in_use
  says: ["It starts when ml/a or ml/b ends"]

it waits out a backoff:
  job:
    waits: research
    condition: {type: Evicted, reason: PodsReadyTimeout, message: Exceeded the PodsReady timeout}
    workload: {status: {requeueState: {requeueAt: "2027-01-15T08:10:00Z"}}}
  answer: waiting, us backoff
  says: ["It was evicted 3 h ago, since its pods were not ready in time.", "It starts in 10 min, when its backoff ends."]
  json: {/remedies/0/steps/0/until: "2027-01-15T08:10:00Z", /evicted/at: "2027-01-15T05:00:00Z"}

it was preempted:
  jobs: [{names: urgent, runs: research, gpus: 32}]
  job:
    waits: research
    condition: {type: Evicted, reason: Preempted, message: "Preempted to accommodate a workload (UID: urgent, JobUID: 1)"}
    workload: {status: {schedulingStats: {evictions: [{reason: Preempted, count: 2}]}}}
  answer: waiting, us quota_in_use
  says: ["It was evicted 3 h ago, to make room for ml/urgent. It has been evicted 2 times."]

a worker has preempted it, and it holds the manager's quota again:
  multikueue: true
  jobs: [{names: urgent, runs: research, gpus: 32}, {names: b, runs: batch, gpus: 32, "on": eu}]
  job:
    reserves: research
    worker_event: {reason: EvictedDueToPreempted, message: "Preempted to accommodate a workload (UID: urgent, JobUID: 1)"}
    workload:
      status:
        accumulatedPastExecutionTimeSeconds: 60
        conditions:
        - {type: Evicted, status: "False", message: "Previously: evicted on worker", lastTransitionTime: "2027-01-15T07:56:00Z"}
        - {type: Admitted, status: "False", lastTransitionTime: "2027-01-15T07:55:00Z"}
  answer: waiting, mgr quota_in_use, us quota_in_use, eu quota_in_use
  says: ["has waited 5 min", "It was evicted on us 5 min ago, to make room for ml/urgent."]
  json: {/evicted/reason: Preempted}

it has run for too long:
  job:
    waits: research
    condition: {type: DeactivationTarget, reason: MaximumExecutionTimeExceeded}
    workload: {spec: {active: false, maximumExecutionTimeSeconds: 600}}
  answer: waiting, us deactivated
  says: ["its limit of 10 min.", max-exec-time-seconds]

it runs again after an eviction:
  job:
    runs: research
    condition: {type: Evicted, status: "False", reason: QuotaReserved, message: "Previously: The ClusterQueue is stopped"}
    workload: {status: {schedulingStats: {evictions: [{reason: ClusterQueueStopped, count: 1}]}}}
  answer: running, us admitted
  says: ["has run for 3 h with 8 nvidia.com/gpu.", "It was evicted, since its queue was drained, and got quota again 3 h ago."]

Kueue has deactivated it:
  job:
    waits: research
    condition: {type: Evicted, reason: DeactivatedDueToRequeuingLimitExceeded}
    workload: {spec: {active: false}}
  answer: waiting, us deactivated
  says: ["for RequeuingLimitExceeded", "at once with spec.active = true on Workload jobset-llama."]

another controller gates it:
  objects: {Kueue: {featureGates: {AdmissionGatedBy: true}}}
  job: {waits: research, workload: {metadata: {annotations: {kueue.x-k8s.io/admission-gated-by: example.com/budget}}}}
  answer: waiting, us gated

another job's pods block admission:
  objects: {Kueue: {waitForPodsReady: {timeout: 10m, blockAdmission: true}}}
  jobs: [{names: slow, runs: batch, condition: {type: PodsReady, status: "False"}}]
  job: {waits: research}
  answer: waiting, us admission_blocked
  says: [until the pods of ml/slow are ready]

its pods find no node:
  multikueue: true
  job: {runs: research, "on": eu, pending_pod: "0/3 nodes are available."}
  answer: waiting, eu pods_pending
  says: ["llama-0: 0/3 nodes are available."]

it has finished:
  job: {runs: research, condition: {type: Finished, reason: Succeeded}}
  answer: finished, us finished

its quota is free and it asks for a topology:
  objects: {ResourceFlavor h100: {topologyName: racks}, Topology racks: {levels: [{nodeLabel: rack}]}}
  job: {waits: research, said: topology "racks" doesn't allow to fit}
  answer: waiting, us unknown
  says: [Placement on nodes is not worked out here.]
  json: {/certain: false}

it claims devices:
  job: {drafts: research, pod: {resourceClaims: [{name: gpu}]}}
  answer: would_wait, us unknown
  says: [Whether Job ml/llama would start]

a job with no label runs outside Kueue:
  job: {unqueued: {metadata: {creationTimestamp: "2027-01-15T03:00:00Z"}}}
  answer: running, us not_managed
  says: [has run for 5 h]

a suspended job's kind is not managed:
  objects: {Kueue: {integrations: {frameworks: [jobset.x-k8s.io/jobset]}}}
  job: {drafts: research, unqueued: {spec: {suspend: true}}}
  answer: waiting, us not_managed
  says: [when integrations.frameworks lists batch/job.]

a manager would run a kind that it does not manage:
  multikueue: true
  objects: {Kueue: {integrations: {frameworks: [jobset.x-k8s.io/jobset]}}}
  job: {drafts: research}
  answer: would_start, mgr not_managed
  says: [would start on mgr with]

a labelled job has no Workload:
  job: {drafts: research, unqueued: {spec: {suspend: true}}}
  answer: waiting, us unknown

its priority class is missing:
  job: {drafts: research, missing_class: WorkloadPriorityClass high}
  answer: would_wait, us no_priority_class

a new job with no label goes to the default queue:
  objects: {LocalQueue ml/default: {clusterQueue: research}}
  job: {drafts: "", gpus: 20}
  answer: would_start, us fits
  text: |
    Job ml/llama would start on us with 20 nvidia.com/gpu.
      us  It fits in research on h100, by borrowing.
    It would preempt no job.

a new job preempts only whom it must:
  objects: {ClusterQueue research: {preemption: {reclaimWithinCohort: Any}}}
  jobs: [{names: old, runs: batch, gpus: 14}, {names: large, runs: batch, gpus: 16}, {names: small, runs: batch, gpus: 2}]
  job: {drafts: research}
  answer: would_start, us preempts
  says: [It would preempt ml/large.]

a victim goes back in line and preempts in its turn:
  objects:
    ResourceFlavor t4: {nodeLabels: {gpu: t4}}
    ClusterQueue research: {quota: {h100: 8}, cohortName: ml, preemption: {reclaimWithinCohort: Any}}
    ClusterQueue batch: {quota: {h100: 0, t4: 8}, preemption: {withinClusterQueue: LowerPriority}}
  jobs: [{names: high, runs: batch, priority: 9}, {names: low, runs: batch, flavor: t4}]
  job: {drafts: research}
  answer: would_start, us preempts
  says: ["once it has preempted ml/high. In turn, ml/low may be preempted."]

fair sharing preempts from the greatest share:
  objects:
    Kueue: {fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}}
    ClusterQueue research: {quota: 0, preemption: {reclaimWithinCohort: Any}}
    ClusterQueue batch: {quota: 0}
    Cohort ml: {quota: 32}
  jobs: [{names: a b c d, runs: batch}]
  job: {drafts: research}
  answer: would_start, us preempts
  says: [It would preempt ml/d.]

a new job fits on one worker:
  multikueue: true
  jobs: [{names: a, runs: batch, gpus: 32}]
  job: {drafts: research}
  answer: would_start, us quota_in_use, eu fits
  says: [would start on eu with]

what the manager preempts frees a worker:
  multikueue: true
  objects: {mgr ClusterQueue research: {preemption: {reclaimWithinCohort: Any}}}
  jobs: [{names: a, runs: batch, gpus: 32}, {names: b, runs: batch, gpus: 32, "on": eu}]
  job: {drafts: research}
  answer: would_start, mgr preempts, us quota_in_use, eu fits

a cluster that did not answer might start it:
  unread: [eu]
  jobs: [{names: a, runs: batch, gpus: 32}]
  job: {drafts: research}
  answer: would_wait, us quota_in_use, eu unknown
  says: [Whether Job ml/llama would start, "Cannot read eu: no answer."]
  json: {/certain: false}

a copy is not the whole job:
  jobs: [{names: a, runs: batch, gpus: 32}]
  job: {waits: research, workload: {metadata: {labels: {kueue.x-k8s.io/multikueue-origin: multikueue}}}}
  answer: waiting, us quota_in_use
  says: [This is a manager's copy]
  json: {/certain: false}

it runs on a worker, and the manager has not recorded that:
  multikueue: true
  job: {reserves: research, copy_holds: [QuotaReserved, Admitted, PodsReady]}
  answer: running, eu admitted
  says: [has run for 3 h, "eu has admitted it, and the manager has not recorded that. If this lasts"]

a worker has admitted it, and does not tell whether its pods run:
  multikueue: true
  job: {reserves: research, copy_holds: [QuotaReserved, Admitted]}
  answer: waiting, us fits, eu admitted
  says: [Its pods may run there already.]
  json: {/certain: false}

the workers were not named:
  multikueue: true
  unread: [us, eu]
  job: {reserves: research}
  answer: waiting, mgr admission_check, us unknown, eu unknown
  says: ["--worker us=CONTEXT", It may start when a worker has room for it.]

the workers were named otherwise than on the manager:
  multikueue: true
  renamed: true
  objects: {mgr ClusterQueue research: {quota: 64}}
  job: {reserves: research, gpus: 40}
  answer: waiting, mgr no_worker, my-us exceeds_maximum, my-eu exceeds_maximum

one of two workers was named, and it is not known which:
  multikueue: true
  renamed: true
  unread: [eu]
  objects: {mgr ClusterQueue research: {quota: 64}}
  job: {reserves: research, gpus: 40}
  answer: waiting, us unknown, eu unknown, my-us exceeds_maximum

the user reads only the namespace:
  hidden: [Namespace, Queue, Workloads, Configuration]
  job: {waits: research, said: "insufficient quota in flavor t4 > maximum capacity (4), insufficient unused quota in flavor h100"}
  answer: waiting, us quota_in_use
  says: [By Kueue's message, "Not seen on us: the namespace's labels, the ClusterQueue", It may start when other jobs end.]
  json: {/certain: false}

such a user has mistyped her queue:
  hidden: [Namespace, Queue, Workloads, Configuration]
  job: {waits: reserch}
  answer: waiting, us no_local_queue
  says: [It may start if it is submitted with the label kueue.x-k8s.io/queue-name=research.]

the user reads the queues, and no other namespace's jobs:
  hidden: [Workloads, Configuration]
  jobs: [{names: secret, namespace: batch, runs: batch, gpus: 28}]
  job: {waits: research}
  answer: waiting, us quota_in_use
  says: [4 are free. batch has borrowed 12 of research's]
  json: {/clusters/0/jobs: [], /clusters/0/position: null, /certain: false}

such a user's new job would reclaim:
  hidden: [Workloads, Configuration]
  objects: {ClusterQueue research: {preemption: {reclaimWithinCohort: Any}}}
  jobs: [{names: secret, namespace: batch, runs: batch, gpus: 28}]
  job: {drafts: research}
  answer: would_start, us preempts

a job above its own quota is not called hopeless while the cohort is hidden:
  hidden: [Cohort, Workloads]
  job: {drafts: research, gpus: 20}
  answer: would_wait, us unknown

names and messages stay text:
  job: {names: "a\e[2Jb", waits: "\e]0;x\a", said: "\e[31mred"}
  answer: waiting, us no_local_queue
  says: ['ml/a\u{1b}[2Jb']
