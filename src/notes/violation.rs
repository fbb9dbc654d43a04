//! What is wrong with an object itself, whether or not it fits.

use std::fmt;

use crate::json::Invalid;
use crate::model::Text;
use crate::model::meta::APPLIED;
use crate::model::taint::Toleration;
use crate::rewrite::Pin;
use crate::simulate::Unknown;
use crate::text::quoted;

/// How a pod spec breaks its namespace's pins.
#[derive(Clone, Debug, PartialEq)]
pub enum Violation {
    NodeSelector { key: Text, value: Text },
    OutsideWhitelist(Toleration),
    EscapesPin(Pin),
    NodeNameOutside(Text),
    NodeNameUnknown(Text),
}

/// Why Berth cannot patch an object.
#[derive(Clone, Debug, PartialEq)]
pub enum PatchFault {
    TooManyRules { limit: usize },
    DoesNotApply(String),
    Invalid(Invalid),
    NoRoomForRecord,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Violation::NodeSelector { key, value } => write!(
                f,
                "its nodeSelector conflicts with the namespace's node-selector {key}={value}. Remove {key} from it."
            ),
            Violation::OutsideWhitelist(toleration) => {
                write!(f, "its toleration of {toleration} is outside the namespace's tolerationsWhitelist. Remove it.")
            }
            Violation::EscapesPin(pin) => write!(f, "it does not hold the namespace's pin to {pin}."),
            Violation::NodeNameOutside(name) => {
                write!(f, "its nodeName {} is outside the namespace's pin. Remove nodeName.", quoted(name))
            }
            Violation::NodeNameUnknown(name) => {
                write!(
                    f,
                    "its nodeName {} is not a node that Berth can hold against the namespace's pin.",
                    quoted(name)
                )
            }
        }
    }
}

impl fmt::Display for PatchFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PatchFault::TooManyRules { limit } => write!(f, "{}.", Unknown::TooManyRules { limit: *limit }),
            PatchFault::DoesNotApply(error) => write!(f, "the patch would not apply: {error}."),
            PatchFault::Invalid(fault) => write!(f, "the result would not be valid: {fault}."),
            PatchFault::NoRoomForRecord => write!(f, "there is no room among its annotations for {APPLIED}."),
        }
    }
}
