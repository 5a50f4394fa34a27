//! Terraform's scheduling of calls, played on a paused clock.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{CallKind, Questions, Run};

const PATIENCE: Duration = Duration::from_secs(20);
const DEADLINE: Duration = Duration::from_secs(3600);

/// A resource, which makes the object of its own number.
#[derive(Clone, Copy, Debug)]
struct Resource {
    number: usize,
    takes: Duration,
    /// An object without which it draws a warning.
    names: Option<usize>,
    /// It fails for want of an object that nobody makes, such as a CRD.
    is_stuck: bool,
}

/// The resources that fail, and each warning's resource.
async fn play(order: &[Resource], slots: usize) -> (BTreeSet<usize>, Vec<usize>) {
    let (run, questions) = (Run::default(), Questions::default());
    let (made, failed, warned) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeSet::new()), Mutex::new(Vec::new()));
    let lacks = |one: Resource| one.names.is_some_and(|name| !made.lock().unwrap().contains(&name));
    let apply = async |one: Resource| {
        let call = run.begin(CallKind::Apply);
        sleep(one.takes).await;
        made.lock().unwrap().insert(one.number);
        if one.is_stuck {
            let waiter = call.wait();
            while !waiter.is_in_vain(PATIENCE) {
                sleep(Duration::from_secs(1)).await;
            }
            failed.lock().unwrap().insert(one.number);
        } else if lacks(one) {
            let others = questions.wait(&call, one, (PATIENCE, DEADLINE), |one| async move { lacks(one) }).await;
            let all = others.into_iter().flat_map(|others| others.into_iter().chain([one]));
            warned.lock().unwrap().extend(all.filter(|one| lacks(*one)).map(|one| one.number));
        }
    };
    let calls = stream::iter(order).for_each_concurrent(slots, |one| apply(*one));
    timeout(DEADLINE, calls).await.expect("the run ends before any deadline");
    assert!(run.is_idle());
    (failed.into_inner().unwrap(), warned.into_inner().unwrap())
}

#[tokio::test(start_paused = true)]
async fn any_order_of_calls_in_any_number_of_slots_ends_and_fails_alike() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, has_stuck) = (random.usize(1..30), random.bool());
        let resource = |number| Resource {
            number,
            takes: Duration::from_millis(1 << random.u32(0..17)),
            names: random.bool().then(|| random.usize(0..count + 3)),
            is_stuck: has_stuck && random.u8(0..5) == 0,
        };
        let mut order: Vec<_> = (0..count).map(resource).collect();
        let numbers = |is_chosen: &dyn Fn(&Resource) -> bool| {
            order.iter().filter(|one| is_chosen(one)).map(|one| one.number).collect::<BTreeSet<_>>()
        };
        let (stuck, misspelt) =
            (numbers(&|one| one.is_stuck), numbers(&|one| !one.is_stuck && one.names >= Some(count)));
        for slots in 1..=10 {
            random.shuffle(&mut order);
            let (failed, warned) = play(&order, slots).await;
            let once = BTreeSet::from_iter(warned.iter().copied());
            assert_eq!((&failed, once.len()), (&stuck, warned.len()), "seed {seed}, {slots} slots");
            // With a slot to spare, no warning is false either.
            let is_right = if slots > 1 && !has_stuck { once == misspelt } else { once.is_superset(&misspelt) };
            assert!(is_right, "seed {seed}, {slots} slots: {once:?} for {misspelt:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_of_another_kind_do_not_bring_a_warning_forward() {
    let (run, questions) = (Run::default(), Questions::default());
    let calls: Vec<_> = (0..10).map(|_| run.begin(CallKind::Apply)).collect();
    let _reviews: Vec<_> = calls[..5].iter().map(|call| call.wait()).collect();
    let asked = Mutex::new(0);
    let is_open = |()| async {
        *asked.lock().unwrap() += 1;
        false
    };
    questions.wait(&calls[9], (), (PATIENCE, DEADLINE), is_open).await;
    assert_eq!(asked.into_inner().unwrap(), 1);
}
