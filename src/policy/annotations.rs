//! Reads a namespace's annotations into a policy, one key at a time.

use super::{Mode, Policy, Problem, Relaxable, Settings, tolerations, values};
use crate::json;
use crate::model::meta::{IN_TREE_PREFIX, PREFIX};
use crate::model::namespace::Namespace;
use crate::model::pod::affinity::Affinity;
use crate::model::pod::validate;
use crate::model::selector::NodeTerm;
use crate::model::selector_syntax;
use crate::model::taint::Toleration;
use crate::text::nearest;
use crate::yaml;

/// The most bytes in one annotation, and the most entries that it can add to a template.
const MOST_BYTES: usize = 32 << 10;
const MOST_ENTRIES: usize = 128;

struct Annotation {
    key: &'static str,
    example: &'static str,
    read: fn(&mut Policy, &str, &Settings) -> Result<(), String>,
}

/// In the order of reading: a whitelist before the tolerations that it limits, `affinity` before the pin that narrows it.
const ANNOTATIONS: [Annotation; 13] = [
    Annotation {
        key: super::MODE,
        example: "enforce",
        read: |policy, text, _| {
            let modes =
                [("off", Mode::Off), ("warn", Mode::Warn), ("mutate", Mode::Mutate), ("enforce", Mode::Enforce)];
            values::keyword(text, &modes).map(|mode| policy.mode = mode)
        },
    },
    Annotation {
        key: "berth.dev/affinity",
        example: "{nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, preference: {matchExpressions: [{key: gpu, operator: Exists}]}}]}}",
        read: |policy, text, _| read_affinity(policy, text),
    },
    Annotation {
        key: "berth.dev/node-selector",
        example: "pool=batch,disktype in (ssd,nvme),!spot",
        read: |policy, text, _| {
            let requirements = at_most(selector_syntax::parse(text).map_err(|error| error.to_string())?)?;
            if policy.pin.is_empty() && !requirements.is_empty() {
                policy.pin.push(NodeTerm::default());
            }
            policy.pin.iter_mut().for_each(|term| term.match_expressions.extend(requirements.iter().cloned()));
            Ok(())
        },
    },
    Annotation {
        key: "berth.dev/prefer-nodes",
        example: "disktype=ssd",
        read: |policy, text, _| {
            policy.prefer_nodes = at_most(selector_syntax::parse(text).map_err(|error| error.to_string())?)?;
            Ok(())
        },
    },
    Annotation {
        key: "scheduler.alpha.kubernetes.io/node-selector",
        example: "pool=batch,disktype=ssd",
        read: |policy, text, _| values::equalities(text).map(|labels| policy.node_selector = labels),
    },
    Annotation {
        key: "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
        example: r#"[{"key": "dedicated", "operator": "Exists"}]"#,
        read: |policy, text, _| tolerations::parse_in_tree(text).map(|list| policy.toleration_whitelist = list),
    },
    Annotation {
        key: "scheduler.alpha.kubernetes.io/defaultTolerations",
        example: r#"[{"key": "dedicated", "operator": "Exists"}]"#,
        read: |policy, text, settings| grant(policy, tolerations::parse_in_tree(text)?, settings),
    },
    Annotation {
        key: "berth.dev/tolerations",
        example: "dedicated=batch:NoSchedule,spot",
        read: |policy, text, settings| grant(policy, tolerations::parse(text)?, settings),
    },
    Annotation {
        key: "berth.dev/anti-affinity",
        example: "hostname=required,zone",
        read: |policy, text, _| at_most(values::apart(text)?).map(|keys| policy.anti_affinity = keys),
    },
    Annotation {
        key: "berth.dev/spread",
        example: "zone=required,hostname",
        read: |policy, text, _| at_most(values::apart(text)?).map(|keys| policy.spread = keys),
    },
    Annotation {
        key: super::relax::RELAX,
        example: "anti-affinity,spread",
        read: |policy, text, _| Relaxable::parse(text).map(|relax| policy.relax = relax),
    },
    Annotation {
        key: "berth.dev/relax-to",
        example: "spread",
        read: |policy, text, _| {
            values::keyword(text, &[("preferred", false), ("spread", true)])
                .map(|spread| policy.relax_to_spread = spread)
        },
    },
    Annotation {
        key: "berth.dev/repair",
        example: "5m",
        read: |policy, text, _| values::duration(text).map(|after| policy.repair_after = after),
    },
];

/// Whether a change to this annotation can change a policy or its problems.
pub fn is_policy_key(key: &str) -> bool {
    key.starts_with(PREFIX) || ANNOTATIONS.iter().any(|known| known.key == key)
}

pub(super) fn is_known_key(key: &str) -> bool {
    key.starts_with(PREFIX) && ANNOTATIONS.iter().any(|known| known.key == key)
}

impl Policy {
    /// `None` if the namespace did not opt in.
    pub fn of(namespace: &Namespace, settings: &Settings) -> Option<Policy> {
        let own = || namespace.annotations.keys().filter(|key| key.starts_with(PREFIX));
        own().next()?;
        let mut policy = Policy::default();
        for Annotation { key, example, read } in ANNOTATIONS {
            let Some(text) = namespace.annotations.get(key) else { continue };
            let outcome = match text.len() {
                0..=MOST_BYTES => read(&mut policy, text.trim_start_matches('\u{feff}'), settings),
                _ => Err(format!("longer than the limit of {MOST_BYTES} bytes")),
            };
            if let Err(detail) = outcome {
                policy.problems.push(Problem { key: key.into(), detail, example: Some(example) });
            }
        }
        let unknown = own().filter(|key| ANNOTATIONS.iter().all(|known| known.key != key.as_str()));
        policy.problems.extend(unknown.take(MOST_ENTRIES).map(|key| misspelt(key)));
        Some(policy)
    }
}

fn misspelt(key: &str) -> Problem {
    let own = || ANNOTATIONS.iter().filter(|known| !known.key.starts_with(IN_TREE_PREFIX));
    let names = || own().map(|known| &known.key[PREFIX.len()..]);
    let meant =
        nearest(&key[PREFIX.len()..], names()).and_then(|name| own().find(|known| known.key[PREFIX.len()..] == *name));
    let detail = match (key, meant) {
        (crate::model::meta::STRICT_LABEL, _) => {
            format!("this is a label, not an annotation; use kubectl label namespace NAME {key}=true")
        }
        (super::relax::SKIP, _) => "this belongs on a workload; for a namespace, set berth.dev/mode to off".into(),
        (_, Some(meant)) => format!("unknown key; did you mean {}?", meant.key),
        (_, None) => format!("unknown key; after {PREFIX} use one of {}", names().collect::<Vec<_>>().join(", ")),
    };
    Problem { key: key.into(), detail, example: meant.map(|meant| meant.example) }
}

fn at_most<T>(entries: Vec<T>) -> Result<Vec<T>, String> {
    if entries.len() <= MOST_ENTRIES {
        Ok(entries)
    } else {
        Err(format!("more than the limit of {MOST_ENTRIES} entries"))
    }
}

fn grant(policy: &mut Policy, wanted: Vec<Toleration>, settings: &Settings) -> Result<(), String> {
    let mut refusal = Ok(());
    for toleration in at_most(wanted)? {
        if policy.outside_whitelist([&toleration]).is_some() {
            refusal = Err(format!("the toleration of {toleration} is outside the namespace's tolerationsWhitelist"));
        } else if !settings.may_grant(&toleration) {
            refusal = Err(format!("this cluster does not let a namespace grant a toleration of {toleration}"));
        } else {
            policy.tolerations.push(toleration);
        }
    }
    refusal
}

fn read_affinity(policy: &mut Policy, text: &str) -> Result<(), String> {
    let decode = || {
        let affinity: Option<Affinity> = json::from_value_strictly(&yaml::parse(text)?)?;
        let affinity = affinity.unwrap_or_default();
        validate::affinity(&affinity).map(|()| affinity)
    };
    let mut affinity = decode().map_err(|fault| fault.to_string())?;
    let pin = affinity.node_affinity.required.take().unwrap_or_default().node_selector_terms;
    let node_terms =
        at_most(pin.iter().chain(affinity.node_affinity.preferred.iter().map(|term| &term.preference)).collect())?;
    at_most(affinity.pod_affinity.terms().chain(affinity.pod_anti_affinity.terms()).collect())?;
    // The API server accepts both of these, and then the pods cannot be scheduled.
    if node_terms.iter().any(|term| term.is_empty()) {
        return Err("nodeAffinity has an empty term, which matches no node".into());
    }
    if let Some(unparsable) =
        node_terms.iter().flat_map(|term| &term.match_expressions).find(|wanted| wanted.is_unparsable())
    {
        return Err(format!("nodeAffinity: {unparsable} needs label values, or a whole number for Gt and Lt"));
    }
    (policy.pin, policy.affinity) = (pin, affinity);
    Ok(())
}
