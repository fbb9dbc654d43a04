//! The handler of reviews: read, decode, find the policy, decide, encode and count, all inside the caller's timeout.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tokio::time::Instant;

use super::intake::{Intake, Share};
use super::refusal::Refusal;
use super::workers::Workers;
use crate::admission::{self, Answer, Endpoint, Review, Subject};
use crate::cluster::Cache;
use crate::decision::{Context, FULL_WORK_LIMIT, QUICK_WORK_LIMIT};
use crate::metrics::Metrics;
use crate::policy::{NamespacePolicy, Settings};
use crate::snapshot::Snapshot;
use crate::text::{printable, shortened};

/// The API server's own default and limit, in seconds.
const DEFAULT_TIMEOUT: u64 = 10;
const LONGEST_TIMEOUT: u64 = 30;
/// The rest is for the way there and back, and for the API server's rounding up.
const USABLE_SHARE_OF_TIMEOUT: f64 = 0.7;
/// What the same `kubectl apply` wrote just before, such as a claim, has reached the cache by then.
const SECOND_LOOK_DELAY: Duration = Duration::from_millis(100);
const FULL_DECISIONS_AT_ONCE: usize = 2;

pub struct Webhook {
    cache: Arc<Cache>,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    intake: Intake,
    /// Apart from `full_decisions`, so that no first answer waits behind a second one.
    large_reviews: Workers,
    full_decisions: Workers,
    /// Stands in where an object has no namespace.
    no_namespace: Arc<NamespacePolicy>,
}

/// A review, and the room that it takes.
struct Received {
    review: Review,
    share: Share,
}

/// All that an answer depends on, in a form that can move to another thread.
#[derive(Clone)]
struct Question {
    received: Arc<Received>,
    namespace_policy: Arc<NamespacePolicy>,
    cluster: Option<Arc<Snapshot>>,
    settings: Arc<Settings>,
}

impl Question {
    fn answer(&self, work_limit: u64) -> Answer {
        let context =
            Context { work_limit, ..Context::new(&self.namespace_policy, self.cluster.as_deref(), &self.settings) };
        admission::answer(&self.received.review, &context)
    }
}

impl Webhook {
    /// Serves `POST /mutate` and `POST /validate`.
    pub fn router(cache: Arc<Cache>, settings: Arc<Settings>, metrics: Arc<Metrics>) -> Router {
        let webhook = Webhook {
            cache,
            settings,
            metrics,
            intake: Intake::default(),
            large_reviews: Workers::new(1),
            full_decisions: Workers::new(FULL_DECISIONS_AT_ONCE),
            no_namespace: Arc::default(),
        };
        let route = |endpoint| post(move |State(webhook), request| Webhook::handle(webhook, endpoint, request));
        Router::new()
            .route("/mutate", route(Endpoint::Mutate))
            .route("/validate", route(Endpoint::Validate))
            .with_state(Arc::new(webhook))
    }

    async fn handle(self: Arc<Self>, endpoint: Endpoint, request: Request) -> Response {
        let started = Instant::now();
        let deadline = started + timeout_of(request.uri().query()).mul_f64(USABLE_SHARE_OF_TIMEOUT);
        let mut subject = Subject::Other;
        let respond = async {
            let received = self.receive(endpoint, request, deadline).await?;
            let review = &received.review;
            subject = review.subject;
            let answer = self.answer(&received, deadline).await?;
            if subject == Subject::Namespace && answer.denial.is_none() && !review.dry_run {
                self.cache.namespaces.doubt(&review.name);
            }
            log(review, &answer);
            let body = answer.encode(&review.uid).map_err(|error| Refusal::Internal(error.to_string()))?;
            Ok::<_, Refusal>((body, answer.outcome(), answer.verdict))
        };
        let (response, outcome, verdict) = match respond.await {
            Ok((body, outcome, verdict)) => {
                let json = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
                ((json, body).into_response(), outcome, verdict)
            }
            Err(refusal) if refusal.status().is_client_error() => {
                tracing::debug!(%refusal, "refused a request");
                (refusal.into_response(), "malformed", None)
            }
            Err(refusal) => {
                tracing::warn!(kind = subject.kind_name(), %refusal, "left a review to the failure policy");
                (refusal.into_response(), "failed", None)
            }
        };
        self.metrics.count_admission(subject.kind_name(), outcome, verdict.unwrap_or("none"), started.elapsed());
        response
    }

    async fn receive(&self, endpoint: Endpoint, request: Request, deadline: Instant) -> Result<Arc<Received>, Refusal> {
        let (body, share) = self.intake.read(request.into_body(), deadline).await?;
        let is_large = share.is_large();
        let decode = move || Ok(Arc::new(Received { review: Review::decode(endpoint, body)?, share }));
        if is_large { self.large_reviews.run(deadline, decode).await? } else { decode() }
    }

    async fn answer(&self, received: &Arc<Received>, deadline: Instant) -> Result<Answer, Refusal> {
        let question = self.question(received, deadline).await?;
        let answer = self.decide(&question, deadline).await?;
        let may_be_premature = answer.denial.is_some()
            && !answer.unreadable
            && received.review.subject.is_namespaced()
            && self.cache.is_live()
            && Instant::now() + SECOND_LOOK_DELAY < deadline;
        if !may_be_premature {
            return Ok(answer);
        }
        tokio::time::sleep(SECOND_LOOK_DELAY).await;
        let second = async { self.decide(&self.question(received, deadline).await?, deadline).await };
        Ok(second.await.ok().filter(|second| !second.out_of_work).unwrap_or(answer))
    }

    async fn question(&self, received: &Arc<Received>, deadline: Instant) -> Result<Question, Refusal> {
        let Review { subject, namespace, .. } = &received.review;
        let (namespaces, mut namespace_policy) = (&self.cache.namespaces, self.no_namespace.clone());
        // Half, which leaves time to decide on the last known policy.
        let limit = || deadline.saturating_duration_since(Instant::now()) / 2;
        if subject.is_namespaced() {
            namespace_policy = namespaces.get(namespace, limit()).await?;
        }
        // Only strict namespaces' pods are sent here, so the API server may know of a label that the cache does not.
        if subject.is_pod() && !namespace_policy.namespace.is_strict() {
            namespace_policy = namespaces.read(namespace, limit()).await?;
        }
        Ok(Question {
            received: received.clone(),
            namespace_policy,
            cluster: self.cache.snapshot(),
            settings: self.settings.clone(),
        })
    }

    /// Nearly every review needs only the quick work limit, and so no other thread.
    async fn decide(&self, question: &Question, deadline: Instant) -> Result<Answer, Refusal> {
        let job = |work_limit| {
            let question = question.clone();
            move || question.answer(work_limit)
        };
        let quick = if question.received.share.is_large() {
            self.large_reviews.run(deadline, job(QUICK_WORK_LIMIT)).await?
        } else {
            question.answer(QUICK_WORK_LIMIT)
        };
        if !quick.out_of_work {
            return Ok(quick);
        }
        Ok(self.full_decisions.run(deadline, job(FULL_WORK_LIMIT)).await.unwrap_or(quick))
    }
}

/// The API server says how long it waits, in whole seconds: `?timeout=5s`.
fn timeout_of(query: Option<&str>) -> Duration {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    let seconds = given.and_then(|text| text.strip_suffix('s')?.parse().ok()).unwrap_or(DEFAULT_TIMEOUT);
    Duration::from_secs(seconds.clamp(1, LONGEST_TIMEOUT))
}

/// Names the object, and quotes nothing else of it.
fn log(review: &Review, answer: &Answer) {
    let (kind, outcome, verdict) = (review.subject.kind_name(), answer.outcome(), answer.verdict);
    let object = || printable(&shortened(&format!("{}/{}", review.namespace, review.name), 320)).into_owned();
    if answer.unreadable {
        tracing::warn!(kind, object = object(), outcome, "cannot read an object; its author was told why");
    } else {
        tracing::debug!(kind, object = object(), dry_run = review.dry_run, outcome, verdict, "answered a review");
    }
}
