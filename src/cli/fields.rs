//! Finds the misspelt and misplaced fields that would make a rule vanish without a word.

use k8s_openapi::api::{
    apps::v1 as apps, autoscaling, batch::v1 as batch, core::v1 as core, node::v1 as node, policy::v1 as policy,
    scheduling::v1 as scheduling, storage::v1 as storage,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::Value;

use crate::json::Invalid;
use crate::model::kind::Kind;
use crate::model::workload::rules::{PREFERRED, REQUIRED};
use crate::text::{nearest, shortened};

/// Fields that are often indented wrongly, and where they go.
const HOMES: [(&[&str], &str); 11] = [
    (
        &["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName", "containers"],
        "in the pod's spec",
    ),
    (&["nodeAffinity", "podAffinity", "podAntiAffinity"], "directly under affinity"),
    (&[REQUIRED, PREFERRED], "directly under nodeAffinity, podAffinity or podAntiAffinity"),
    (&["nodeSelectorTerms"], "directly under nodeAffinity's required rule"),
    (&["matchLabels"], "under a pod label selector; node terms take matchExpressions"),
    (&["matchExpressions"], "under labelSelector, preference or an item of nodeSelectorTerms"),
    (&["labelSelector", "topologyKey"], "in a required term, a podAffinityTerm or a spread constraint"),
    (&["weight", "podAffinityTerm", "preference"], "directly in a preferred term"),
    (&["requests", "limits"], "under resources"),
    (&["cpu", "memory"], "under requests or limits"),
    (&["replicas"], "directly under the workload's spec"),
];

/// A map in an object, with the maps below it that bear on placement.
#[derive(Clone, Copy)]
struct Shape {
    fields: &'static [&'static str],
    child: fn(&str) -> Option<Child>,
}

enum Child {
    Map(Shape),
    List(Shape),
}

/// `shape!(Type, "field" => Map(shape), ...)`
macro_rules! shape {
    ($type:ty $(, $key:pat => $form:ident($child:expr))* $(,)?) => {
        Shape {
            fields: fields_of::<$type>(),
            child: |key| match key {
                $($key => Some(Child::$form($child)),)*
                _ => None,
            },
        }
    };
}

/// An object with `metadata` and a `spec` of this shape.
macro_rules! with_spec {
    ($type:ty, $spec:expr) => {
        shape!($type, "metadata" => Map(metadata()), "spec" => Map($spec))
    };
}

/// `None` for a kind that people do not write, or whose slips change no verdict.
fn object(kind: Kind, api_version: &str) -> Option<Shape> {
    Some(match kind {
        Kind::Deployment => with_spec!(
            apps::Deployment,
            shape!(
                apps::DeploymentSpec,
                "template" => Map(template()),
                "selector" => Map(selector()),
                "strategy" => Map(shape!(apps::DeploymentStrategy,
                    "rollingUpdate" => Map(shape!(apps::RollingUpdateDeployment)))),
            )
        ),
        Kind::StatefulSet => with_spec!(
            apps::StatefulSet,
            shape!(
                apps::StatefulSetSpec,
                "template" => Map(template()),
                "selector" => Map(selector()),
                "volumeClaimTemplates" => List(claim()),
                "updateStrategy" => Map(shape!(apps::StatefulSetUpdateStrategy,
                    "rollingUpdate" => Map(shape!(apps::RollingUpdateStatefulSetStrategy)))),
            )
        ),
        Kind::DaemonSet => with_spec!(
            apps::DaemonSet,
            shape!(
                apps::DaemonSetSpec,
                "template" => Map(template()),
                "selector" => Map(selector()),
                "updateStrategy" => Map(shape!(apps::DaemonSetUpdateStrategy,
                    "rollingUpdate" => Map(shape!(apps::RollingUpdateDaemonSet)))),
            )
        ),
        Kind::Job => with_spec!(batch::Job, job()),
        Kind::CronJob => with_spec!(
            batch::CronJob,
            shape!(batch::CronJobSpec, "jobTemplate" => Map(with_spec!(batch::JobTemplateSpec, job())))
        ),
        Kind::Pod => with_spec!(core::Pod, pod()),
        Kind::Namespace => shape!(core::Namespace, "metadata" => Map(metadata())),
        Kind::Node => with_spec!(core::Node, shape!(core::NodeSpec, "taints" => List(shape!(core::Taint)))),
        Kind::LimitRange => {
            with_spec!(core::LimitRange, shape!(core::LimitRangeSpec, "limits" => List(shape!(core::LimitRangeItem))))
        }
        Kind::ResourceQuota => with_spec!(core::ResourceQuota, shape!(core::ResourceQuotaSpec)),
        Kind::PersistentVolumeClaim => claim(),
        Kind::PersistentVolume => with_spec!(
            core::PersistentVolume,
            shape!(core::PersistentVolumeSpec, "nodeAffinity" => Map(shape!(core::VolumeNodeAffinity, "required" => Map(node_selector()))))
        ),
        Kind::StorageClass => shape!(storage::StorageClass),
        Kind::PriorityClass => shape!(scheduling::PriorityClass),
        Kind::RuntimeClass => shape!(node::RuntimeClass),
        Kind::PodDisruptionBudget => with_spec!(
            policy::PodDisruptionBudget,
            shape!(policy::PodDisruptionBudgetSpec, "selector" => Map(selector()))
        ),
        Kind::HorizontalPodAutoscaler if api_version == "autoscaling/v1" => {
            with_spec!(autoscaling::v1::HorizontalPodAutoscaler, shape!(autoscaling::v1::HorizontalPodAutoscalerSpec))
        }
        Kind::HorizontalPodAutoscaler => {
            with_spec!(autoscaling::v2::HorizontalPodAutoscaler, shape!(autoscaling::v2::HorizontalPodAutoscalerSpec))
        }
        _ => return None,
    })
}

fn claim() -> Shape {
    with_spec!(
        core::PersistentVolumeClaim,
        shape!(core::PersistentVolumeClaimSpec, "resources" => Map(shape!(core::VolumeResourceRequirements)))
    )
}

fn metadata() -> Shape {
    shape!(meta::ObjectMeta)
}

fn job() -> Shape {
    shape!(batch::JobSpec, "template" => Map(template()))
}

fn template() -> Shape {
    shape!(core::PodTemplateSpec, "metadata" => Map(metadata()), "spec" => Map(pod()))
}

fn pod() -> Shape {
    shape!(
        core::PodSpec,
        "containers" | "initContainers" => List(shape!(
            core::Container,
            "resources" => Map(shape!(core::ResourceRequirements)),
            "ports" => List(shape!(core::ContainerPort)),
        )),
        "resources" => Map(shape!(core::ResourceRequirements)),
        "volumes" => List(shape!(core::Volume,
            "persistentVolumeClaim" => Map(shape!(core::PersistentVolumeClaimVolumeSource)))),
        "tolerations" => List(shape!(core::Toleration)),
        "topologySpreadConstraints" => List(shape!(core::TopologySpreadConstraint, "labelSelector" => Map(selector()))),
        "affinity" => Map(shape!(
            core::Affinity,
            "nodeAffinity" => Map(shape!(
                core::NodeAffinity,
                REQUIRED => Map(node_selector()),
                PREFERRED => List(shape!(core::PreferredSchedulingTerm, "preference" => Map(node_term()))),
            )),
            "podAffinity" | "podAntiAffinity" => Map(shape!(
                core::PodAffinity,
                REQUIRED => List(pod_term()),
                PREFERRED => List(shape!(core::WeightedPodAffinityTerm, "podAffinityTerm" => Map(pod_term()))),
            )),
        )),
    )
}

fn node_selector() -> Shape {
    shape!(core::NodeSelector, "nodeSelectorTerms" => List(node_term()))
}

fn node_term() -> Shape {
    shape!(core::NodeSelectorTerm, "matchExpressions" | "matchFields" => List(shape!(core::NodeSelectorRequirement)))
}

fn pod_term() -> Shape {
    shape!(core::PodAffinityTerm, "labelSelector" | "namespaceSelector" => Map(selector()))
}

fn selector() -> Shape {
    shape!(meta::LabelSelector, "matchExpressions" => List(shape!(meta::LabelSelectorRequirement)))
}

/// The unknown fields that look like no slip, and so may only be newer than Berth.
pub fn check(kind: Kind, value: &Value) -> Result<Vec<Invalid>, Invalid> {
    let (shape, mut newer) = (object(kind, value["apiVersion"].as_str().unwrap_or_default()), Vec::new());
    shape.map_or(Ok(()), |shape| check_map(shape, value, "", &mut newer)).map(|()| newer)
}

fn check_map(shape: Shape, value: &Value, path: &str, newer: &mut Vec<Invalid>) -> Result<(), Invalid> {
    if value.is_array() {
        return Err(Invalid::new(path, "this is a list, but a map belongs here; remove the leading \"- \""));
    }
    for (key, field) in value.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null()) {
        let path = Invalid::new(&shortened(key, 64), "").under(path).path;
        match ((shape.child)(key), field) {
            (Some(Child::Map(shape)), _) => check_map(shape, field, &path, newer)?,
            (Some(Child::List(shape)), Value::Array(items)) => (items.iter().enumerate())
                .try_for_each(|(at, item)| check_map(shape, item, &format!("{path}[{at}]"), newer))?,
            (Some(Child::List(_)), Value::Object(_)) => {
                return Err(Invalid::new(&path, "this is a map, but a list belongs here; start each item with \"- \""));
            }
            _ if shape.fields.contains(&key.as_str()) || ["apiVersion", "kind"].contains(&key.as_str()) => {}
            _ => match slip(key, shape.fields.iter().copied().filter(|known| value.get(known).is_none())) {
                Some(advice) => return Err(Invalid::new(&path, advice)),
                None => newer.push(Invalid::new(&path, "Berth does not know this field, and leaves it as it is")),
            },
        }
    }
    Ok(())
}

fn slip<'a>(key: &str, absent: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    // A volume's node affinity has the short name.
    if key == REQUIRED && absent.clone().any(|known| known == "required") {
        return Some("unknown field; did you mean required?".into());
    }
    if let Some((_, home)) = HOMES.iter().find(|(keys, _)| keys.contains(&key)) {
        return Some(format!("unknown field here; it belongs {home}"));
    }
    // Those two long names are cut short and reworded in more ways than an edit distance finds.
    let by_start =
        || absent.clone().find(|known| [REQUIRED, PREFERRED].contains(known) && key.starts_with(&known[..7]));
    let known = nearest(key, absent.clone()).or_else(by_start)?;
    Some(format!("unknown field; did you mean {known}?"))
}

/// The field names that an API type gives serde, so that no list of them has to be kept here.
fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Asking<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Asking<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only names are asked for"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    let _refused = T::deserialize(Asking(&mut fields));
    fields
}
