//! From the JSON of any object that Berth reads to the record that the cache keeps, or to its line in a snapshot.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, Invalid};
use crate::model::Text;
use crate::model::classes::{PriorityClass, RuntimeClass};
use crate::model::cluster_autoscaler::{AutoscalerStatus, StatusConfigMap};
use crate::model::disruption::DisruptionBudget;
use crate::model::hpa::Hpa;
use crate::model::karpenter::{NodeClaim, NodeClass, NodePool};
use crate::model::kind::{AUTOSCALER_STATUS, Kind};
use crate::model::limit_range::LimitRange;
use crate::model::machine_group::MachineGroup;
use crate::model::meta::Meta;
use crate::model::namespace::Namespace;
use crate::model::node::{Node, WireNode};
use crate::model::pod::{Pod, WirePod};
use crate::model::quota::Quota;
use crate::model::service::Service;
use crate::model::storage::{Claim, PersistentVolume, StorageClass};
use crate::model::version::Version;
use crate::model::workload::Workload;
use crate::model::workload::stored::{StoredRevision, StoredWorkload};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind without namespaces.
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn of(workload: &Workload) -> Key {
        Key::new(workload.kind, &workload.meta.namespace, workload.name())
    }

    pub fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        Key { kind, namespace: if kind.is_namespaced() { namespace } else { "" }.into(), name: name.into() }
    }
}

/// An object as the cache should hold it.
#[derive(Clone, Debug)]
pub struct Object {
    pub key: Key,
    /// `None` when it no longer counts, such as a finished Pod or Job.
    pub record: Option<Cached>,
}

/// A record that the catalog can hand back by type.
pub trait Cataloged {
    /// The first of the kinds that are kept as this type.
    const KIND: Kind;

    fn within(record: &Cached) -> Option<&Self>;
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, expecting = "a Kubernetes object")]
struct OnlyMeta {
    metadata: Meta,
}

macro_rules! records {
    (as_decoded: $($kind:ident $(| $also:ident)* ($wire:ident)),*; converted: $($other_kind:ident($other:ident)),*) => {
        /// What the cache keeps of an object.
        #[derive(Clone, Debug)]
        pub enum Cached {
            Node(Box<Node>),
            Pod(Pod),
            Workload(StoredWorkload),
            $($kind(Box<$wire>),)*
            $($other_kind(Box<$other>),)*
        }

        $(records!(@cataloged $kind $wire);)*
        $(records!(@cataloged $other_kind $other);)*

        /// For the kinds whose wire form is small enough to keep.
        fn decode_as_is(kind: Kind, text: &str, namespace: &str) -> Option<Result<Object, Invalid>> {
            match kind {
                $(Kind::$kind $(| Kind::$also)* => Some(json::from_text::<Box<$wire>>(text).map(|mut wire| {
                    let key = keyed(kind, &mut wire.metadata, namespace);
                    Object { key, record: Some(Cached::$kind(wire)) }
                })),)*
                _ => None,
            }
        }

        fn encode_as_is(record: &Cached) -> Option<Value> {
            match record {
                $(Cached::$kind(wire) => Some(json::tidied(wire)),)*
                _ => None,
            }
        }
    };
    (@cataloged $kind:ident $record:ident) => {
        impl Cataloged for $record {
            const KIND: Kind = Kind::$kind;

            fn within(record: &Cached) -> Option<&Self> {
                if let Cached::$kind(inner) = record { Some(inner) } else { None }
            }
        }
    };
}

records! {
    as_decoded: LimitRange(LimitRange), ResourceQuota(Quota), PersistentVolumeClaim(Claim),
        PersistentVolume(PersistentVolume), Service(Service), StorageClass(StorageClass), PriorityClass(PriorityClass),
        RuntimeClass(RuntimeClass), HorizontalPodAutoscaler(Hpa), PodDisruptionBudget(DisruptionBudget),
        NodePool(NodePool), NodeClaim(NodeClaim), EC2NodeClass | NodeClass(NodeClass),
        MachineDeployment | MachineSet(MachineGroup);
    converted: Namespace(Namespace), ReplicaSet(StoredRevision), ConfigMap(AutoscalerStatus)
}

fn keyed(kind: Kind, meta: &mut Meta, namespace: &str) -> Key {
    if meta.namespace.is_empty() && kind.is_namespaced() {
        meta.namespace = namespace.into();
    }
    meta.redact();
    if !matches!(kind, Kind::PersistentVolume | Kind::Namespace | Kind::NodeClaim) {
        meta.labels = Default::default();
    }
    Key::new(kind, &meta.namespace, &meta.name)
}

impl Object {
    /// `namespace` is for an object that names none.
    pub fn decode(kind: Kind, text: &str, namespace: &str, version: Version) -> Result<Object, Invalid> {
        let object = match kind {
            Kind::Pod => {
                let mut pod: WirePod = json::from_text(text)?;
                if pod.metadata.namespace.is_empty() {
                    pod.metadata.namespace = namespace.into();
                }
                let key = Key::new(kind, &pod.metadata.namespace, &pod.metadata.name);
                Object { key, record: (!pod.is_finished()).then(|| Cached::Pod(pod.into_record(version))) }
            }
            Kind::Node => Object::from(Node::from(json::from_text::<WireNode>(text)?)),
            Kind::Namespace => Object::from(Namespace::from(json::from_text::<OnlyMeta>(text)?.metadata)),
            Kind::ConfigMap => {
                let mut map: StatusConfigMap = json::from_text(text)?;
                let key = keyed(kind, &mut map.metadata, namespace);
                let record = (key.name == AUTOSCALER_STATUS).then(|| Cached::ConfigMap(Box::new((&map).into())));
                Object { key, record }
            }
            _ => decode_as_is(kind, text, namespace).unwrap_or_else(|| {
                let mut workload = Workload::decode(kind, text)?.as_saved();
                keyed(kind, &mut workload.meta, namespace);
                Ok(Object::from(&workload))
            })?,
        };
        if object.key.name.is_empty() { Err(Invalid::new("metadata.name", "missing")) } else { Ok(object) }
    }
}

impl From<Node> for Object {
    fn from(node: Node) -> Object {
        Object { key: Key::new(Kind::Node, "", &node.name), record: Some(Cached::Node(Box::new(node))) }
    }
}

impl From<Namespace> for Object {
    fn from(namespace: Namespace) -> Object {
        Object {
            key: Key::new(Kind::Namespace, "", &namespace.name),
            record: Some(Cached::Namespace(namespace.into())),
        }
    }
}

impl From<PersistentVolume> for Object {
    fn from(volume: PersistentVolume) -> Object {
        let key = Key::new(Kind::PersistentVolume, "", &volume.metadata.name);
        Object { key, record: Some(Cached::PersistentVolume(volume.into())) }
    }
}

impl From<&Workload> for Object {
    fn from(workload: &Workload) -> Object {
        let record = match workload.kind {
            Kind::ReplicaSet | Kind::ControllerRevision => {
                StoredRevision::of(workload).map(|revision| Cached::ReplicaSet(revision.into()))
            }
            _ => (!workload.is_finished()).then(|| Cached::Workload(StoredWorkload::of(workload))),
        };
        Object { key: Key::new(workload.kind, &workload.meta.namespace, &workload.meta.name), record }
    }
}

/// The object with only what the evaluator reads, which decodes to the same record. `None` if it does not count.
pub fn redacted(kind: Kind, text: &str) -> Result<Option<Value>, Invalid> {
    let object = match kind {
        Kind::Pod => {
            let mut pod: WirePod = json::from_text(text)?;
            pod.redact();
            (!pod.is_finished()).then(|| json::tidied(&pod))
        }
        Kind::Node => Some(json::tidied(&json::from_text::<WireNode>(text)?)),
        Kind::Namespace => {
            let mut namespace: OnlyMeta = json::from_text(text)?;
            namespace.metadata.redact();
            Some(json::tidied(&namespace))
        }
        Kind::ConfigMap => {
            let mut map: StatusConfigMap = json::from_text(text)?;
            map.metadata.redact();
            (map.metadata.name == AUTOSCALER_STATUS).then(|| json::tidied(&map))
        }
        _ => match decode_as_is(kind, text, "") {
            Some(object) => object?.record.as_ref().and_then(encode_as_is),
            None => Some(Workload::decode(kind, text)?.as_saved()).filter(|w| !w.is_finished()).map(|w| w.redacted()),
        },
    };
    Ok(object.map(|mut object| {
        json::set(&mut object, &["apiVersion"], Some(kind.api_version().into()));
        json::set(&mut object, &["kind"], Some(kind.name().into()));
        object
    }))
}
