//! The keys of the labels and annotations that the provider leaves on clusters. Later releases must go on reading them.

/// What most keys begin with. An object's hash leaves such labels and annotations out.
pub const STAMP_PREFIX: &str = "kueue.terraform.local/";

pub const FLEET: &str = "kueue.terraform.local/fleet";
/// The id of the resource that owns the object.
pub const INSTANCE: &str = "kueue.terraform.local/instance";
/// The hash of the desired object. It is absent while a write is half done.
pub const HASH: &str = "kueue.terraform.local/hash";
/// No state records the object's resource. The value is that resource's id and those that it inherited, joined by commas.
pub const UNFINISHED: &str = "kueue.terraform.local/unfinished";
/// The kinds that updates have added to the object's resource, each as `apiVersion/Kind`, joined by commas.
pub const KINDS: &str = "kueue.terraform.local/kinds";
/// The object's last working form, while a change to what it names is unproven.
pub const LAST_WORKING: &str = "kueue.terraform.local/last-working";
/// On a CRD whose objects are being stored again: its generation, and the last object that is done.
pub const MIGRATED: &str = "kueue.terraform.local/migrated";
/// The fields that were written with somebody else's value. Writing them made them ours, which would hide them.
pub const KEPT: &str = "kueue.terraform.local/kept";
/// The names of the controllers whose changes the last write undid.
pub const MENDED: &str = "kueue.terraform.local/mended";
/// The values that admission changed in the last write, which metadata would not show otherwise.
pub const REWRITTEN: &str = "kueue.terraform.local/rewritten";
/// Random, on a controller's ConfigMap and its pod template. The two agree only if the pods started from this content.
pub const REVISION: &str = "kueue.terraform.local/revision";
/// On a controller's pod template: the meaning of its configuration, and `triggers`.
pub const CONFIG_HASH: &str = "kueue.terraform.local/config-hash";
/// Changed on a kubeconfig Secret, since any change there makes Kueue check its connections.
pub const NUDGE: &str = "kueue.terraform.local/nudge";
/// On a controller's Deployment: its release, where that differs from `version`.
pub const VERSION_OVERRIDE: &str = "install.terraform.local/version-override";
/// On a MultiKueueCluster: the worker's name in `clusters`.
pub const WORKER_ANNOTATION: &str = "multikueue.terraform.local/worker";
/// On a ResourceFlavor, as `true`: its nodes come on demand, so they are not compared with quota.
pub const AUTOSCALED: &str = "flavor.terraform.local/autoscaled";

/// On a team's Namespace, the `name` of its `kueue_teams`. It stays when the team leaves, so that the team can return.
pub const TEAMS: &str = "teams.terraform.local/name";
