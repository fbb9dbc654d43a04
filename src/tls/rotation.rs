//! Decides the next step of a rotation from the stored state and the wall clock, with no I/O.
//! A certificate is served only after its CA is trusted, and its CA is trusted until well after it is served.

use super::{
    generate::{LIFETIME, ServingIdentity},
    resolver::read_certificates,
    stored::{CertificateState, Retired},
};

const RENEW_BEFORE_SECONDS: i64 = LIFETIME.whole_seconds() / 3;
/// Time for every API server to load a changed webhook configuration.
const PROPAGATION_SECONDS: i64 = 15;
/// Time for every replica to notice a new certificate, even one whose watch has died.
const OVERLAP_SECONDS: i64 = 300;

pub struct Facts<'a> {
    pub now: i64,
    pub hosts: &'a [String],
    pub rotation_requested: bool,
    /// The `caBundle` of each webhook entry.
    pub bundles: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RotationStep {
    /// Make the next certificate, and add its CA to the bundle.
    Issue,
    /// Every webhook entry has the next CA.
    StartWaiting,
    /// A webhook entry lost it again.
    StopWaiting,
    Promote,
    DropRetired,
}

impl CertificateState {
    /// The state when no Secret is left. CAs that are trusted already stay so, since another replica may still depend on them.
    pub fn inheriting(facts: &Facts) -> Self {
        let mut bundles: Vec<_> = facts.bundles.iter().map(|bundle| bundle.trim()).collect();
        bundles.retain(|bundle| read_certificates(bundle.as_bytes()).is_some());
        bundles.sort_unstable();
        bundles.dedup();
        let retired = bundles.iter().map(|bundle| Retired { ca: format!("{bundle}\n"), until: facts.now });
        Self { retired: retired.collect(), ..Self::default() }
    }

    pub fn step(&self, facts: &Facts) -> Option<RotationStep> {
        let Some(next) = &self.next else {
            let is_current = |serving: &ServingIdentity| {
                serving.hosts == facts.hosts && facts.now < serving.not_after - RENEW_BEFORE_SECONDS
            };
            if facts.rotation_requested || !self.serving.as_ref().is_some_and(is_current) {
                return Some(RotationStep::Issue);
            }
            return self.retired.iter().any(|retired| retired.until <= facts.now).then_some(RotationStep::DropRetired);
        };
        let something_works = match &self.serving {
            Some(serving) => facts.now < serving.not_after,
            None => !self.retired.is_empty(),
        };
        if !something_works {
            return Some(RotationStep::Promote);
        }
        let is_published = facts.bundles.iter().all(|bundle| bundle.contains(&next.ca));
        match (is_published, self.next_published_at) {
            (true, None) => Some(RotationStep::StartWaiting),
            (true, Some(since)) => {
                (facts.now.saturating_sub(since) > PROPAGATION_SECONDS).then_some(RotationStep::Promote)
            }
            (false, Some(_)) => Some(RotationStep::StopWaiting),
            (false, None) => None,
        }
    }

    pub fn take<E>(
        &mut self,
        step: RotationStep,
        now: i64,
        issue: impl FnOnce() -> Result<ServingIdentity, E>,
    ) -> Result<(), E> {
        self.next_published_at = (step == RotationStep::StartWaiting).then_some(now);
        match step {
            RotationStep::Issue => self.next = Some(issue()?),
            RotationStep::StartWaiting | RotationStep::StopWaiting => {}
            RotationStep::Promote => self.promote(now),
            RotationStep::DropRetired => self.retired.retain(|retired| now < retired.until),
        }
        Ok(())
    }

    fn promote(&mut self, now: i64) {
        let until = now + OVERLAP_SECONDS;
        match std::mem::replace(&mut self.serving, self.next.take()) {
            Some(ServingIdentity { ca, .. }) => {
                self.retired.retain(|retired| now < retired.until);
                self.retired.push(Retired { ca, until });
            }
            None => {
                for inherited in &mut self.retired {
                    inherited.until = until;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::{RotationStep::*, *};

    const START: i64 = 1_800_000_000;
    const RENEWAL: i64 = START + LIFETIME.whole_seconds() - RENEW_BEFORE_SECONDS;

    struct World {
        state: CertificateState,
        hosts: Vec<String>,
        bundles: [String; 2],
        rotation_requested: bool,
    }

    impl World {
        fn installed() -> Self {
            let hosts = vec!["berth.berth-system.svc".into()];
            let mut world = Self {
                state: CertificateState::default(),
                hosts,
                bundles: Default::default(),
                rotation_requested: false,
            };
            assert_eq!(world.settle(START), [Issue, Promote]);
            world
        }

        fn facts(&self, now: i64) -> Facts<'_> {
            Facts { now, hosts: &self.hosts, rotation_requested: self.rotation_requested, bundles: &self.bundles }
        }

        /// Takes steps, publishing the bundle after each, until there is none.
        fn settle(&mut self, now: i64) -> Vec<RotationStep> {
            let mut steps = Vec::new();
            while let Some(step) = self.state.step(&self.facts(now)) {
                let issue =
                    || ServingIdentity::generate(&self.hosts, OffsetDateTime::from_unix_timestamp(now).unwrap());
                self.state.take(step, now, issue).unwrap();
                self.bundles.fill(self.state.bundle());
                self.rotation_requested &= step != Issue;
                steps.push(step);
                assert!(steps.len() < 10, "{steps:?}");
            }
            steps
        }

        fn serving_ca(&self) -> String {
            self.state.serving.as_ref().unwrap().ca.clone()
        }
    }

    #[test]
    fn renewal_trusts_the_new_ca_before_serving_it_and_the_old_one_after() {
        let mut world = World::installed();
        let old = world.serving_ca();
        assert_eq!(world.settle(RENEWAL - 1), []);
        assert_eq!(world.settle(RENEWAL), [Issue, StartWaiting]);
        assert_eq!(world.settle(RENEWAL + PROPAGATION_SECONDS), []);
        assert_eq!(world.serving_ca(), old);

        let switch = RENEWAL + PROPAGATION_SECONDS + 1;
        assert_eq!(world.settle(switch), [Promote]);
        assert_eq!(world.settle(switch + OVERLAP_SECONDS - 1), []);
        assert_ne!(world.serving_ca(), old);
        assert_eq!(world.state.bundle(), world.serving_ca() + &old);
        assert_eq!(world.settle(switch + OVERLAP_SECONDS), [DropRetired]);
        assert_eq!(world.state.bundle(), world.serving_ca());
    }

    #[test]
    fn the_wait_starts_again_when_one_entry_loses_the_new_ca() {
        let mut world = World::installed();
        world.settle(RENEWAL);
        world.bundles[1] = world.serving_ca();
        assert_eq!(world.settle(RENEWAL + 100), [StopWaiting, StartWaiting]);
        assert_eq!(world.state.next_published_at, Some(RENEWAL + 100));
    }

    #[test]
    fn a_ca_that_cannot_be_published_is_not_served() {
        let mut world = World::installed();
        world.settle(RENEWAL);
        world.state.next_published_at = None;
        world.bundles = [world.serving_ca(), world.serving_ca()];
        assert_eq!(world.settle(RENEWAL + 86_400), []);
    }

    #[test]
    fn an_expired_certificate_is_replaced_without_waiting() {
        assert_eq!(World::installed().settle(START + LIFETIME.whole_seconds()), [Issue, Promote]);
    }

    #[test]
    fn a_request_or_a_new_name_starts_a_rotation() {
        let mut world = World::installed();
        world.rotation_requested = true;
        assert_eq!(world.settle(START), [Issue, StartWaiting]);
        world.hosts = vec!["other.berth-system.svc".into()];
        assert_eq!(world.settle(START + 20), [Promote, Issue, StartWaiting]);
        assert_eq!(world.settle(START + 40), [Promote]);
        assert_eq!(world.state.retired.len(), 2);
    }

    #[test]
    fn a_lost_secret_keeps_the_published_ca_trusted() {
        let mut world = World::installed();
        let old = world.serving_ca();
        world.state = CertificateState::inheriting(&world.facts(START));
        assert_eq!(world.settle(START), [Issue, StartWaiting]);
        assert!(world.state.serving.is_none());
        assert_eq!(world.settle(START + 1000), [Promote]);
        assert_eq!(world.state.bundle(), world.serving_ca() + &old);
    }

    #[test]
    fn empty_and_malformed_bundles_are_not_inherited() {
        let mut world = World::installed();
        world.bundles = [String::new(), "text".into()];
        assert!(CertificateState::inheriting(&world.facts(START)).retired.is_empty());
    }
}
