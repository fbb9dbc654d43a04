//! What requests get as kinds fall behind, are listed again, and come and go.

use serde_json::json;

use super::CacheUpdate::{Absent, BeginList, Behind, Current, EndList, Forbidden, Objects};
use super::*;
use crate::cluster::autoscaler_status::REMEMBERED_FOR;
use crate::cluster::view::STALE_AFTER;
use crate::model::cluster_autoscaler::AutoscalerStatus;
use crate::model::kind::AUTOSCALER_STATUS;
use crate::model::version::Version;
use crate::policy::Settings;

fn synced_but_for(left_out: &[Kind]) -> Publisher {
    let listings = Kind::ALL.iter().flat_map(|kind| Listing::covering(*kind, &Settings::default()));
    let mut publisher = Publisher::new(listings.collect(), Arc::default());
    for index in 0..publisher.followed.len() {
        if !left_out.contains(&publisher.followed[index].listing.kind) {
            publisher.apply(index, Current(Instant::now()));
        }
    }
    publisher.publish(Instant::now());
    publisher
}

fn synced() -> Publisher {
    synced_but_for(&[])
}

impl Publisher {
    /// Applies an update of the kind's first listing, and gives the snapshot that a request would then get.
    fn after(&mut self, kind: Kind, update: CacheUpdate) -> Option<Arc<Snapshot>> {
        let index = self.followed.iter().position(|followed| followed.listing.kind == kind).unwrap();
        self.apply(index, update);
        self.publish(Instant::now());
        self.view.load().as_ref()?.trusted()
    }

    fn coverage_after(&mut self, kind: Kind, update: CacheUpdate) -> Coverage {
        self.after(kind, update).unwrap().catalog.coverage(kind)
    }

    fn age(&self) -> Duration {
        self.view.load().as_ref().unwrap().age()
    }
}

fn long_ago() -> Instant {
    Instant::now() - STALE_AFTER
}

fn begin_list() -> CacheUpdate {
    BeginList(Version::default())
}

fn objects(kind: Kind, names: &[&str]) -> CacheUpdate {
    let decode = |name| {
        let object = json!({"metadata": {"name": name}, "data": {"status": "autoscalerStatus: Running"}});
        Object::decode(kind, &object.to_string(), "kube-system", Version::default()).unwrap()
    };
    Objects(names.iter().map(decode).collect())
}

#[test]
fn a_stale_essential_kind_spoils_the_snapshot_and_any_other_only_itself() {
    for fault in [Behind, Current] {
        let publisher = &mut synced();
        assert_eq!(publisher.coverage_after(Kind::Job, fault(Instant::now())), Coverage::Complete);
        assert_eq!(publisher.coverage_after(Kind::Job, fault(long_ago())), Coverage::Unreadable);
        assert!(publisher.age() >= STALE_AFTER);
        assert_eq!(publisher.coverage_after(Kind::Job, Current(Instant::now())), Coverage::Complete);
        for kind in [Kind::Namespace, Kind::Node, Kind::Pod] {
            assert!(publisher.after(kind, fault(long_ago())).is_none());
            assert!(publisher.after(kind, Current(Instant::now())).is_some());
        }
    }
}

#[test]
fn a_quiet_watch_is_no_staleness() {
    let publisher = &mut synced();
    let snapshot = publisher.after(Kind::Node, Current(Instant::now() - Duration::from_secs(5)));
    assert!(snapshot.unwrap().taken_at.is_some());
    assert_eq!(publisher.age(), Duration::ZERO);
}

#[test]
fn a_kind_gets_stale_between_two_publications() {
    const LEFT: Duration = Duration::from_millis(50);
    let publisher = &mut synced();
    publisher.after(Kind::Job, Current(long_ago() + LEFT));
    std::thread::sleep(LEFT);
    let snapshot = publisher.view.load().as_ref().unwrap().trusted().unwrap();
    assert!(snapshot.catalog.is_unreadable(Kind::Job) && !snapshot.catalog.is_unreadable(Kind::CronJob));
}

#[test]
fn a_relist_of_another_kind_shows_its_former_objects_and_stops_no_publishing() {
    let publisher = &mut synced();
    publisher.after(Kind::Service, objects(Kind::Service, &["old"]));
    publisher.after(Kind::Service, Behind(Instant::now()));
    publisher.after(Kind::Service, begin_list());
    publisher.after(Kind::Service, objects(Kind::Service, &["a", "b"]));
    let meanwhile = publisher.after(Kind::Node, objects(Kind::Node, &["n0"])).unwrap();
    assert_eq!((meanwhile.count(Kind::Node), meanwhile.count(Kind::Service)), (1, 1));
    assert_eq!(meanwhile.catalog.coverage(Kind::Service), Coverage::Complete);
    assert_eq!(publisher.after(Kind::Service, EndList).unwrap().count(Kind::Service), 2);
}

#[test]
fn a_kind_that_catches_up_during_a_relist_of_nodes_stays_unreadable_until_it_is_published() {
    let publisher = &mut synced();
    publisher.after(Kind::Job, Behind(long_ago()));
    publisher.after(Kind::Node, begin_list());
    assert_eq!(publisher.coverage_after(Kind::Job, Current(Instant::now())), Coverage::Unreadable);
    assert!(!publisher.after(Kind::Node, EndList).unwrap().catalog.is_unreadable(Kind::Job));
}

#[test]
fn a_watch_that_works_through_a_relist_of_pods_vouches_for_the_last_snapshot() {
    let publisher = &mut synced();
    publisher.after(Kind::Job, Current(long_ago()));
    publisher.after(Kind::Pod, begin_list());
    assert_eq!(publisher.coverage_after(Kind::Job, Current(Instant::now())), Coverage::Complete);
    publisher.published_at = long_ago();
    assert_eq!(publisher.coverage_after(Kind::Job, Current(Instant::now())), Coverage::Unreadable);
}

#[test]
fn an_absent_or_forbidden_kind_holds_up_nothing_and_is_no_staleness() {
    let publisher = &mut synced_but_for(&[Kind::NodePool, Kind::Service]);
    assert!(publisher.after(Kind::NodePool, Absent(Coverage::NotInstalled, Instant::now())).is_none());
    assert_eq!(publisher.coverage_after(Kind::Service, Forbidden), Coverage::Unreadable);
    let snapshot = publisher.after(Kind::Service, Behind(long_ago())).unwrap();
    assert_eq!(snapshot.catalog.coverage(Kind::NodePool), Coverage::NotInstalled);
    assert_eq!(publisher.age(), Duration::ZERO);
    assert_eq!(publisher.coverage_after(Kind::NodePool, begin_list()), Coverage::Unreadable);
}

#[test]
fn only_a_required_kind_that_never_answers_keeps_the_server_unready() {
    assert!(synced_but_for(&[Kind::Job]).after(Kind::Job, Behind(long_ago())).is_none());
    let publisher = &mut synced_but_for(&[Kind::NodePool]);
    assert!(publisher.after(Kind::NodePool, Behind(Instant::now())).is_none());
    assert_eq!(publisher.coverage_after(Kind::NodePool, Behind(long_ago())), Coverage::Unreadable);
}

#[test]
fn a_deleted_status_is_remembered_for_an_hour_however_often_it_is_listed() {
    let publisher = &mut synced();
    let is_running = |publisher: &Publisher| {
        let catalog = &publisher.published.as_ref().unwrap().catalog;
        catalog.get::<AutoscalerStatus>("kube-system", AUTOSCALER_STATUS).map(|status| status.is_running)
    };
    let list_none = |publisher: &mut Publisher| {
        publisher.after(Kind::ConfigMap, begin_list());
        publisher.after(Kind::ConfigMap, EndList);
    };
    publisher.after(Kind::ConfigMap, objects(Kind::ConfigMap, &[AUTOSCALER_STATUS]));
    let other_namespace = publisher.followed.iter().rposition(|one| one.listing.kind == Kind::ConfigMap).unwrap();
    publisher.apply(other_namespace, begin_list());
    publisher.apply(other_namespace, EndList);
    publisher.publish(Instant::now() + 2 * REMEMBERED_FOR);
    assert_eq!(is_running(publisher), Some(true));

    list_none(publisher);
    let deleted_by = Instant::now();
    list_none(publisher);
    publisher.publish(deleted_by + REMEMBERED_FOR / 2);
    assert_eq!(is_running(publisher), Some(false));
    publisher.publish(deleted_by + REMEMBERED_FOR);
    assert_eq!(is_running(publisher), None);
}
