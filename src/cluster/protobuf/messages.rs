//! Field numbers of the messages that Berth reads as protobuf. Kubernetes never changes or reuses one.
//!
//! `POD` must hold every field that `WirePod` and `AddressedPod` read. End-to-end tests compare the two encodings.

use super::Fields;
use super::Shape::{self, Flag, Inline, Integer, IntegerUnlessZero, List, Map, Message, Quantity, Text, Time};
use crate::model::workload::rules::{PREFERRED, REQUIRED};

const TEXTS: Shape = List(&Text);
const LABELS: Shape = Map(&Text);
const AMOUNTS: Shape = Map(&Quantity);
const NAMED: Shape = Message(&[(1, "name", Text)]);
/// Only whether it is there matters.
const PRESENT: Shape = Message(&[]);

const LIST_META: Shape = Message(&[(2, "resourceVersion", Text), (3, "continue", Text)]);
pub const LIST_WITHOUT_ITEMS: Fields = &[(1, "metadata", LIST_META)];
pub const STATUS: Fields =
    &[(1, "metadata", LIST_META), (3, "message", Text), (4, "reason", Text), (6, "code", Integer)];

pub const POD: Fields = &[(1, "metadata", POD_META), (2, "spec", POD_SPEC), (3, "status", POD_STATUS)];

const POD_META: Shape = Message(&[
    (1, "name", Text),
    (3, "namespace", Text),
    (9, "deletionTimestamp", Time),
    (11, "labels", LABELS),
    (
        13,
        "ownerReferences",
        List(&Message(&[(1, "kind", Text), (3, "name", Text), (5, "apiVersion", Text), (6, "controller", Flag)])),
    ),
]);

const POD_SPEC: Shape = Message(&[
    (1, "volumes", List(&Message(&[(1, "name", Text), (2, "", VOLUME_SOURCE)]))),
    (2, "containers", List(&CONTAINER)),
    (5, "activeDeadlineSeconds", Integer),
    (7, "nodeSelector", LABELS),
    (10, "nodeName", Text),
    (11, "hostNetwork", Flag),
    (18, "affinity", AFFINITY),
    (19, "schedulerName", Text),
    (20, "initContainers", List(&CONTAINER)),
    (22, "tolerations", List(&TOLERATION)),
    (24, "priorityClassName", Text),
    (25, "priority", Integer),
    (29, "runtimeClassName", Text),
    (31, "preemptionPolicy", Text),
    (32, "overhead", AMOUNTS),
    (33, "topologySpreadConstraints", List(&SPREAD)),
    (38, "schedulingGates", List(&NAMED)),
    (39, "resourceClaims", List(&NAMED)),
    (40, "resources", RESOURCES),
]);

const RESOURCES: Shape = Message(&[(1, "limits", AMOUNTS), (2, "requests", AMOUNTS)]);

const CONTAINER: Shape = Message(&[
    (1, "name", Text),
    (2, "image", Text),
    (6, "ports", List(&PORT)),
    (8, "resources", RESOURCES),
    (24, "restartPolicy", Text),
]);

const PORT: Shape = Message(&[
    (2, "hostPort", IntegerUnlessZero),
    (3, "containerPort", Integer),
    (4, "protocol", Text),
    (5, "hostIP", Text),
]);

const VOLUME_SOURCE: Shape = Inline(&[
    (3, "gcePersistentDisk", PRESENT),
    (4, "awsElasticBlockStore", PRESENT),
    (8, "iscsi", PRESENT),
    (10, "persistentVolumeClaim", Message(&[(1, "claimName", Text)])),
    (11, "rbd", PRESENT),
    (
        29,
        "ephemeral",
        Message(&[(1, "volumeClaimTemplate", Message(&[(1, "metadata", NAMED), (2, "spec", CLAIM_SPEC)]))]),
    ),
]);

const CLAIM_SPEC: Shape = Message(&[
    (1, "accessModes", TEXTS),
    (2, "resources", RESOURCES),
    (3, "volumeName", Text),
    (4, "selector", LABEL_SELECTOR),
    (5, "storageClassName", Text),
    (6, "volumeMode", Text),
]);

const REQUIREMENTS: Shape = List(&Message(&[(1, "key", Text), (2, "operator", Text), (3, "values", TEXTS)]));
const LABEL_SELECTOR: Shape = Message(&[(1, "matchLabels", LABELS), (2, "matchExpressions", REQUIREMENTS)]);
const NODE_TERM: Shape = Message(&[(1, "matchExpressions", REQUIREMENTS), (2, "matchFields", REQUIREMENTS)]);

const AFFINITY: Shape = Message(&[
    (1, "nodeAffinity", NODE_AFFINITY),
    (2, "podAffinity", POD_AFFINITY),
    (3, "podAntiAffinity", POD_AFFINITY),
]);

const NODE_AFFINITY: Shape = Message(&[
    (1, REQUIRED, Message(&[(1, "nodeSelectorTerms", List(&NODE_TERM))])),
    (2, PREFERRED, List(&Message(&[(1, "weight", Integer), (2, "preference", NODE_TERM)]))),
]);

const POD_AFFINITY: Shape = Message(&[
    (1, REQUIRED, List(&POD_TERM)),
    (2, PREFERRED, List(&Message(&[(1, "weight", Integer), (2, "podAffinityTerm", POD_TERM)]))),
]);

const POD_TERM: Shape = Message(&[
    (1, "labelSelector", LABEL_SELECTOR),
    (2, "namespaces", TEXTS),
    (3, "topologyKey", Text),
    (4, "namespaceSelector", LABEL_SELECTOR),
    (5, "matchLabelKeys", TEXTS),
    (6, "mismatchLabelKeys", TEXTS),
]);

const TOLERATION: Shape = Message(&[
    (1, "key", Text),
    (2, "operator", Text),
    (3, "value", Text),
    (4, "effect", Text),
    (5, "tolerationSeconds", Integer),
]);

const SPREAD: Shape = Message(&[
    (1, "maxSkew", Integer),
    (2, "topologyKey", Text),
    (3, "whenUnsatisfiable", Text),
    (4, "labelSelector", LABEL_SELECTOR),
    (5, "minDomains", Integer),
    (6, "nodeAffinityPolicy", Text),
    (7, "nodeTaintsPolicy", Text),
    (8, "matchLabelKeys", TEXTS),
]);

const POD_STATUS: Shape = Message(&[
    (1, "phase", Text),
    (2, "conditions", List(&CONDITION)),
    (8, "containerStatuses", List(&CONTAINER_STATUS)),
    (10, "initContainerStatuses", List(&CONTAINER_STATUS)),
    (11, "nominatedNodeName", Text),
    (12, "podIPs", List(&Message(&[(1, "ip", Text)]))),
]);

const CONDITION: Shape =
    Message(&[(1, "type", Text), (2, "status", Text), (4, "lastTransitionTime", Time), (5, "reason", Text)]);

const CONTAINER_STATUS: Shape =
    Message(&[(1, "name", Text), (10, "allocatedResources", AMOUNTS), (11, "resources", RESOURCES)]);
