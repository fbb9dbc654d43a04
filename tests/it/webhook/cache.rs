//! Lists, watches and the webhook on a live cache, against an API server that misbehaves on cue.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use berth::cluster::{self, Cache, FetchedWorkload, Listing, RemoteObject, Unlisted};
use berth::metrics::Metrics;
use berth::model::kind::Kind;
use berth::model::object::Key;
use berth::server::Webhook;
use berth::snapshot::Coverage;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::api_server::{ApiServer, failure, page};
use super::{ask, deployment, namespace, node, pod, post, review, untouched};

struct Live {
    api: Arc<ApiServer>,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    router: Router,
    _tasks: JoinSet<()>,
}

impl Live {
    async fn start(script: impl FnOnce(&ApiServer)) -> Live {
        let (api, client) = ApiServer::start().await;
        script(&api);
        let (metrics, mut tasks) = (Arc::new(Metrics::default()), JoinSet::new());
        let cache = Cache::live(client, None, Arc::default(), metrics.clone(), &mut tasks);
        let router = Webhook::router(cache.clone(), Arc::default(), metrics.clone());
        Live { api, cache, metrics, router, _tasks: tasks }
    }

    async fn synced(script: impl FnOnce(&ApiServer)) -> Live {
        let live = Live::start(script).await;
        until("the cache to sync", || live.cache.has_synced()).await;
        live
    }

    fn nodes(&self) -> Vec<String> {
        self.cache.snapshot().unwrap().nodes.iter().map(|node| node.name.to_string()).collect()
    }
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("gave up waiting for {what}");
}

fn gaps(unlisted: &[Unlisted]) -> Vec<(Kind, Coverage)> {
    unlisted.iter().map(|one| (one.listing.kind, one.coverage)).collect()
}

fn pinned(pool: &str) -> Value {
    namespace("shop", json!({"berth.dev/node-selector": format!("pool={pool}")}))
}

async fn pin_of(live: &Live) -> String {
    let sent = deployment(1);
    let stored = super::patched(&sent, &ask(&live.router, "/mutate", review("shop", &sent)).await);
    let required = &stored["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    let terms = &required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    terms[0]["matchExpressions"][0]["values"][0].as_str().unwrap().into()
}

#[tokio::test]
async fn a_fetch_gets_past_throttling_and_an_expired_token_and_names_what_is_forbidden() {
    let (api, client) = ApiServer::start().await;
    let mut expired = failure(410);
    expired["metadata"] = json!({"continue": "offered"});
    api.answer("pods", 429, failure(429));
    api.answer("pods", 200, page(&[pod("a", "n0")], "second"));
    api.answer("pods", 410, expired);
    api.answer("pods", 200, page(&[pod("b", "n0")], ""));
    api.answer("nodes", 403, failure(403));

    let mut names = Vec::new();
    let wanted = [Listing::within(Kind::Pod, "plain"), Listing::within(Kind::Node, "plain")];
    let fetched = cluster::fetch(&client, wanted, |_, text| {
        names.push(serde_json::from_str::<Value>(text).unwrap()["metadata"]["name"].take());
        Ok::<_, cluster::Error>(())
    });
    assert_eq!(gaps(&fetched.await.unwrap()), [(Kind::Node, Coverage::Unreadable)]);
    assert_eq!(names, ["a", "b"]);
    assert_eq!(api.count(&["/api/v1/namespaces/plain/pods?", "Succeeded", "continue=offered"]), 1);
}

#[tokio::test]
async fn a_fetch_goes_on_without_an_optional_kind_and_says_why() {
    let (api, client) = ApiServer::start().await;
    api.answer("nodepools", 404, failure(404));
    api.answer("nodeclaims", 403, failure(403));
    api.answer("machinedeployments", 500, failure(500));
    api.answer("configmaps", 403, failure(403));
    let mut wanted = [Kind::NodePool, Kind::NodeClaim, Kind::MachineDeployment].map(Listing::all).to_vec();
    wanted.push(Listing::within(Kind::ConfigMap, "no-such-namespace"));
    let unlisted = cluster::fetch(&client, wanted, |_, _| Ok::<_, cluster::Error>(())).await.unwrap();
    let expected = [
        (Kind::NodePool, Coverage::NotInstalled),
        (Kind::NodeClaim, Coverage::NotInstalled),
        (Kind::MachineDeployment, Coverage::Unreadable),
    ];
    assert_eq!(gaps(&unlisted), expected);
}

#[tokio::test]
async fn optional_kinds_that_never_answer_are_unreadable_and_keep_nobody_unready() {
    let live = Live::synced(|api| {
        for resource in ["nodepools", "nodeclaims", "machinesets"] {
            (0..10).for_each(|_| api.hang(resource));
        }
    })
    .await;
    let catalog = &live.cache.snapshot().unwrap().catalog;
    assert!(catalog.is_unreadable(Kind::NodePool) && !catalog.may_lack(Kind::MachineDeployment));
}

#[tokio::test]
async fn config_maps_are_read_only_by_name_and_in_the_trusted_namespaces() {
    let live = Live::synced(|_| ()).await;
    let by_name = |namespace| {
        live.api.count(&[&format!("/namespaces/{namespace}/configmaps?"), "metadata.name%3Dcluster-autoscaler-status"])
    };
    let trusted = ["kube-system", "openshift-machine-api"].map(by_name);
    assert!(trusted.iter().all(|requests| *requests > 0), "{trusted:?}");
    assert_eq!(live.api.count(&["configmaps"]), trusted.iter().sum::<usize>());
}

#[tokio::test]
async fn a_page_that_fails_is_asked_for_again_in_smaller_ones() {
    let (api, client) = ApiServer::start().await;
    (0..5).for_each(|_| api.answer("pods", 200, page(&[], "more")));
    api.answer("pods", 200, page(&[], "failing"));
    api.answer("pods", 500, failure(500));
    cluster::fetch(&client, [Listing::all(Kind::Pod)], |_, _| Ok::<_, cluster::Error>(())).await.unwrap();
    assert_eq!([100, 64].map(|limit| api.count(&[&format!("limit={limit}"), "continue=failing"])), [1, 1]);
}

#[tokio::test]
async fn an_answer_that_is_no_list_is_not_read_as_an_empty_one() {
    let (api, client) = ApiServer::start().await;
    api.answer("pods", 200, json!({"kind": "Status", "metadata": {}}));
    let fetched = cluster::fetch(&client, [Listing::all(Kind::Pod)], |_, _| Ok::<_, cluster::Error>(())).await;
    assert!(fetched.unwrap_err().to_string().starts_with("cannot list pods"));
}

#[tokio::test]
async fn a_list_whose_watch_expires_at_once_is_as_old_as_its_start() {
    const LISTING: Duration = Duration::from_secs(2);
    let live = Live::start(|api| api.hang("nodes")).await;
    until("the list", || live.api.count(&["/nodes?"]) == 1).await;
    tokio::time::sleep(LISTING).await;
    live.api.release();
    until("the cache to sync", || live.cache.has_synced()).await;
    (0..100).for_each(|_| live.api.answer("nodes", 403, failure(403)));
    live.api.event("nodes", "ERROR", failure(410));
    let age = || live.cache.latest().unwrap().1;
    until("the cache to fall behind", || !age().is_zero()).await;
    assert!(age() >= LISTING);
}

#[tokio::test]
async fn an_undecodable_object_costs_only_itself() {
    let broken = |name| json!({"metadata": {"name": name}, "status": {"allocatable": {"cpu": "many"}}});
    let live = Live::synced(|api| api.answer("nodes", 200, page(&[node("n0"), broken("n1"), node("n2")], ""))).await;
    assert_eq!(live.nodes(), ["n0", "n2"]);

    live.api.event("nodes", "MODIFIED", broken("n0"));
    live.api.event("nodes", "ADDED", node("n3"));
    until("the events", || live.nodes() == ["n2", "n3"]).await;
    assert!(live.metrics.encode().unwrap().contains("berth_cache_undecodable_total{kind=\"Node\"} 2"));
}

#[tokio::test]
async fn a_pod_that_cannot_be_decoded_is_still_known_by_its_address() {
    let mut broken = pod("broken", "n0");
    broken["spec"]["overhead"] = json!({"cpu": "many"});
    broken["status"] = json!({"podIPs": [{"ip": "192.0.2.1"}]});
    let live = Live::synced(|api| api.answer("pods", 200, page(&[broken], ""))).await;
    assert_eq!(live.cache.snapshot().unwrap().count(Kind::Pod), 0);
    assert!(live.cache.addresses.is_untrusted([192, 0, 2, 1].into()));
}

#[tokio::test]
async fn a_broken_watch_resumes_from_its_bookmark_without_a_list() {
    let live = Live::synced(|_| ()).await;
    live.api.answer("nodes", 200, json!({"metadata": {"resourceVersion": "11"}}));
    live.api.event("nodes", "BOOKMARK", json!({}));
    live.api.event("nodes", "ERROR", failure(500));
    until("another watch", || live.api.count(&["/nodes?", "watch=true", "resourceVersion=11"]) == 1).await;
    assert_eq!(live.api.count(&["/nodes?", "limit=64"]), 1);
}

#[tokio::test]
async fn one_frozen_watch_is_replaced_before_the_cache_is_stale_and_quiet_ones_need_no_list() {
    let live = Live::synced(|_| ()).await;
    let lists = live.api.count(&["limit=64"]);
    live.api.freeze_watch("nodes");
    until("another watch", || {
        assert!(live.cache.snapshot().is_some(), "the cache is stale");
        live.api.count(&["/nodes?", "watch=true"]) == 2
    })
    .await;
    live.api.event("nodes", "ADDED", node("new"));
    until("the event", || live.nodes() == ["new"]).await;
    assert_eq!(live.api.count(&["limit=64"]), lists);
}

#[tokio::test]
async fn a_watch_that_is_reset_is_as_old_as_its_last_event() {
    const SILENCE: Duration = Duration::from_secs(2);
    let live = Live::synced(|_| ()).await;
    tokio::time::sleep(SILENCE).await;
    live.api.hang("nodes");
    live.api.reset_watch("nodes");
    let age = || live.cache.latest().unwrap().1;
    until("the cache to fall behind", || !age().is_zero()).await;
    assert!(age() >= SILENCE);
}

#[tokio::test]
async fn a_cluster_restored_to_an_earlier_version_is_listed_again() {
    let live = Live::synced(|_| ()).await;
    live.api.answer("nodes", 200, json!({"metadata": {"resourceVersion": "9"}}));
    live.api.answer("nodes", 200, page(&[node("restored")], ""));
    live.api.event("nodes", "ADDED", node("lost"));
    live.api.event("nodes", "ERROR", failure(500));
    until("the relist", || live.nodes() == ["restored"]).await;
}

#[tokio::test]
async fn an_upgrade_that_breaks_no_watch_is_noticed() {
    let live = Live::synced(|api| api.answer("version", 200, json!({"gitVersion": "v1.33.4"}))).await;
    let follows = |version: &str| live.cache.snapshot().unwrap().version == version.parse().unwrap();
    assert!(follows("v1.33.4"));
    // A watch that ends within a second counts as broken.
    tokio::time::sleep(Duration::from_millis(1200)).await;
    live.api.end_watch("pods");
    until("the new version", || follows("v1.34.3")).await;
}

#[tokio::test]
async fn a_stale_cache_still_injects_but_denies_nothing_until_it_catches_up() {
    let shop = namespace("shop", json!({"berth.dev/mode": "enforce", "berth.dev/node-selector": "pool=a"}));
    let live = Live::synced(|api| {
        api.answer("nodes", 200, page(&[node("n0")], ""));
        api.answer("namespaces", 200, page(&[shop], ""));
    })
    .await;
    let too_many = async || ask(&live.router, "/mutate", review("shop", &deployment(2))).await;
    live.api.hang("nodes");
    live.api.answer("nodes", 200, page(&[node("n0")], ""));
    live.api.event("nodes", "ERROR", failure(410));
    let age = || live.cache.latest().unwrap().1;
    until("the cache to fall behind", || !age().is_zero()).await;
    assert_eq!(too_many().await["allowed"], false);

    until("the cut-off", || age() >= cluster::STALE_AFTER).await;
    let response = too_many().await;
    assert_eq!(response["auditAnnotations"]["verdict"], "unknown");
    assert!(response["allowed"] == true && response["patch"].is_string(), "{response}");
    assert!(live.cache.has_synced());

    live.api.release();
    until("the cache to catch up", || age().is_zero()).await;
    assert_eq!(too_many().await["allowed"], false);
}

#[tokio::test]
async fn a_write_that_admission_denies_is_not_blamed_on_permissions() {
    let (api, client) = ApiServer::start().await;
    api.answer("deployments", 200, page(&[deployment(1)], ""));
    api.answer("web", 403, failure(403));
    let fresh = FetchedWorkload::read(&client, &Key::new(Kind::Deployment, "shop", "web")).await.unwrap().unwrap();
    let error = fresh.annotate(&client, "key", "value").await.err().unwrap().to_string();
    assert!(error.starts_with("cannot patch deployments.apps") && error.ends_with("on cue"), "{error}");
}

#[tokio::test]
async fn no_error_quotes_a_secret() {
    const KEY: &str = "BEGIN PRIVATE KEY";
    let (api, client) = ApiServer::start().await;
    let secret = RemoteObject::of::<Secret>(&client, Some("berth-system"), "berth-tls", "berth");
    let quoting = |code| {
        let details = json!({"causes": [{"message": KEY}]});
        json!({"kind": "Status", "status": "Failure", "code": code, "message": KEY, "reason": KEY, "details": details})
    };
    for (code, body, expected) in [
        (403, quoting(403), "missing permission to patch secrets/berth-tls"),
        (422, quoting(422), "answered 422: Unprocessable Entity"),
        (502, json!(KEY), "answered 502"),
        (200, json!({"data": KEY}), "not such an object"),
    ] {
        api.answer("berth-tls", code, body);
        let error = secret.patch_if_unchanged::<Secret>("1", Patch::Merge(json!({})), false).await.unwrap_err();
        assert!(error.to_string().contains(expected) && !format!("{error} {error:?}").contains(KEY), "{error:?}");
    }
}

#[tokio::test]
async fn a_client_names_itself_and_accepts_the_proxies_that_kubectl_does() {
    let ((api, url), file) = (ApiServer::listen().await, tempfile::NamedTempFile::new().unwrap());
    let connect = async |proxy: String| {
        let kubeconfig = json!({
            "clusters": [{"name": "only", "cluster": {"server": url, "proxy-url": proxy}}],
            "contexts": [{"name": "only", "context": {"cluster": "only"}}],
        });
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        cluster::connect(Some(file.path()), Some("only")).await.unwrap()
    };
    for scheme in ["http", "socks5"] {
        connect(url.replace("http", scheme)).await;
    }
    cluster::version(&connect(String::new()).await).await.unwrap();
    assert_eq!(api.count(&["/version", concat!("berth/", env!("CARGO_PKG_VERSION"))]), 1);
}

#[tokio::test]
async fn half_a_relist_is_never_published_and_a_whole_one_drops_what_is_gone() {
    let live = Live::synced(|api| api.answer("nodes", 200, page(&[node("old")], ""))).await;
    live.api.answer("nodes", 200, page(&[node("half")], "second"));
    live.api.answer("nodes", 400, failure(400));
    live.api.answer("nodes", 200, page(&[node("new")], ""));
    live.api.event("nodes", "ERROR", failure(410));
    until("the relist", || {
        assert!(live.nodes() == ["old"] || live.nodes() == ["new"], "{:?}", live.nodes());
        live.nodes() == ["new"]
    })
    .await;
    until("the cache to be current", || live.cache.latest().unwrap().1.is_zero()).await;
}

#[tokio::test]
async fn injection_does_not_wait_for_the_pods() {
    let live = Live::start(|api| {
        api.hang("pods");
        api.answer("namespaces", 200, page(&[pinned("a")], ""));
        api.answer("shop", 200, pinned("a")); // In case the watch is not open yet.
    })
    .await;
    until("the namespaces", || live.cache.namespaces.last_known("shop").is_some()).await;
    assert_eq!(pin_of(&live).await, "a");
    assert!(!live.cache.has_synced() && live.cache.snapshot().is_none());
}

#[tokio::test]
async fn a_namespace_is_read_afresh_only_when_the_watch_may_be_behind() {
    let live = Live::synced(|_| ()).await;
    live.api.answer("shop", 200, pinned("missed"));
    assert_eq!(pin_of(&live).await, "missed");

    live.api.event("namespaces", "ADDED", pinned("watched"));
    until("the event", || live.cache.namespaces.last_known("shop").is_some()).await;
    assert_eq!(pin_of(&live).await, "watched");
    assert_eq!(live.api.count(&["/namespaces/shop"]), 1);

    ask(&live.router, "/validate", review("shop", &pinned("changed"))).await;
    live.api.answer("shop", 200, pinned("changed"));
    live.api.answer("shop", 500, failure(500));
    assert_eq!([pin_of(&live).await, pin_of(&live).await], ["changed", "watched"]);
}

#[tokio::test]
async fn a_namespace_that_cannot_be_learned_is_left_to_the_failure_policy() {
    let (live, sent) = (Live::synced(|api| api.hang("shop")).await, review("shop", &deployment(1)));
    let (status, message) = post(&live.router, "/mutate?timeout=1s", sent.to_string()).await;
    assert!(status == 503 && message.contains("cannot get namespace \"shop\""), "{status} {message}");
    assert_eq!(ask(&live.router, "/mutate", sent).await, untouched(), "one that does not exist has no policy");
}

#[tokio::test]
async fn a_denial_is_withdrawn_if_a_second_look_does_not_confirm_it() {
    let live = Live::synced(|api| api.answer("nodes", 200, page(&[node("n0")], ""))).await;
    for mode in ["enforce", "enforce", "enforce", "warn"] {
        live.api.answer("shop", 200, namespace("shop", json!({"berth.dev/mode": mode})));
    }
    for allowed in [false, true] {
        assert_eq!(ask(&live.router, "/mutate", review("shop", &deployment(2))).await["allowed"], allowed);
    }
}
