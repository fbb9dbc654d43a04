//! Label sets, packed into one string because the cache holds one for every distinct pod.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::Text;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
pub const CONTROLLER_REVISION: &str = "controller-revision-hash";
pub const JOB_UID: &str = "batch.kubernetes.io/controller-uid";
pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

/// Key-value pairs, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Labels {
    text: Box<str>,
    /// Where each key, and its value, ends in `text`.
    ends: Box<[(u32, u32)]>,
}

impl Labels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut start = 0;
        self.ends.iter().map(move |&(key_end, value_end)| {
            let (key_end, value_end) = (key_end as usize, value_end as usize);
            let pair = (&self.text[start..key_end], &self.text[key_end..value_end]);
            start = value_end;
            pair
        })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let key_at = |at: usize| {
            let start = at.checked_sub(1).map_or(0, |before| self.ends[before].1);
            &self.text.as_bytes()[start as usize..self.ends[at].0 as usize]
        };
        // Among a few keys, a scan is quicker: most differ in length.
        let mut range = 0..self.ends.len();
        while range.len() > 8 {
            let middle = range.start + range.len() / 2;
            range = if key_at(middle) <= key.as_bytes() { middle..range.end } else { range.start..middle };
        }
        let (key_end, value_end) = self.ends[range.find(|at| key_at(*at) == key.as_bytes())?];
        Some(&self.text[key_end as usize..value_end as usize])
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn contains_all(&self, wanted: &Labels) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }

    #[must_use]
    pub fn with(&self, key: &str, value: &str) -> Labels {
        self.iter().chain([(key, value)]).collect()
    }

    #[must_use]
    pub fn without(&self, key: &str) -> Labels {
        self.iter().filter(|(other, _)| *other != key).collect()
    }
}

/// Of two values for one key, the later wins.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(K, V)> = pairs.into_iter().collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        pairs.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        let mut text = String::with_capacity(pairs.iter().map(|(k, v)| k.as_ref().len() + v.as_ref().len()).sum());
        let mut push = |part: &str| {
            text.push_str(part);
            text.len() as u32
        };
        let ends = pairs.iter().map(|(key, value)| (push(key.as_ref()), push(value.as_ref()))).collect();
        Labels { text: text.into(), ends }
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> Visitor<'de> for Pairs {
            type Value = Labels;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of labels")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                std::iter::from_fn(|| map.next_entry::<Text, Text>().transpose()).collect()
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}

pub fn is_valid_value(value: &str) -> bool {
    value.is_empty() || is_name(value)
}

pub fn is_valid_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

/// The form of a node's name.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_part)
}

/// The label states a fact about the machine, such as its architecture or zone, so setting it by hand would be a lie.
pub fn is_set_by_provider(key: &str) -> bool {
    const PREFIXES: [&str; 10] = [
        "kubernetes.io/",
        "beta.kubernetes.io/",
        "node.kubernetes.io/instance-type",
        "topology.",
        "failure-domain.beta.kubernetes.io/",
        "karpenter.",
        "eks.amazonaws.com/",
        "cloud.google.com/",
        "kubernetes.azure.com/",
        "node.k8s.aws/",
    ];
    PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && is_dns_part(name)
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_dns_part(part: &str) -> bool {
    is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_word(word: &str, anywhere: fn(char) -> bool, inside: &str) -> bool {
    word.starts_with(anywhere) && word.ends_with(anywhere) && word.chars().all(|c| anywhere(c) || inside.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sorted_and_the_later_value_wins() {
        let labels: Labels = [("b", "1"), ("a", ""), ("b", "2")].into_iter().collect();
        assert_eq!(labels.iter().collect::<Vec<_>>(), [("a", ""), ("b", "2")]);
        assert_eq!((labels.get("a"), labels.get("ab")), (Some(""), None));
    }

    #[test]
    fn every_key_of_a_large_set_is_found() {
        let labels: Labels = (0..100).map(|at| (format!("k{at}"), at.to_string())).collect();
        assert!((0..100).all(|at| labels.get(&format!("k{at}")) == Some(&at.to_string())));
        assert_eq!(labels.get("k"), None);
    }

    #[test]
    fn syntax_follows_kubernetes() {
        assert!(["a", "example.com/A_b.c"].into_iter().all(is_valid_key));
        assert!(!["", "/a", "a/", "Example.com/a", "a/b/c", "a b", "-a"].into_iter().any(is_valid_key));
        assert!(is_valid_value("") && !is_valid_value("-1") && !is_valid_value(&"a".repeat(64)));
    }
}
