//! The scheduler's filters; related ones share a file. Each is compiled once into sets of nodes, and kept current as pods move.

pub mod exclusive_claims;
pub mod inter_pod;
pub mod node;
pub mod room;
pub mod spread;
pub mod volumes;

use crate::model::Text;
use crate::model::taint::Taint;
use crate::model::version::Version;

/// Why a node cannot take a pod, in the order of the scheduler's checks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    NotNamed,
    Cordoned,
    NodeName,
    Taint(Taint),
    NodeAffinity,
    Ports,
    TooManyPods,
    Insufficient(Text),
    ExclusiveClaim,
    VolumeAffinity,
    NoVolume,
    VolumeZone,
    MissingSpreadLabel,
    Spread,
    PodAffinity,
    AntiAffinity,
    ExistingAntiAffinity,
}

impl Reason {
    /// The scheduler's own words.
    pub fn text(&self, version: Version) -> String {
        match self {
            Reason::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Reason::Cordoned => "node(s) were unschedulable",
            Reason::NodeName => "node(s) didn't match the requested node name",
            Reason::Taint(taint) if version.names_the_taint() => {
                return format!("node(s) had untolerated taint {{{}: {}}}", taint.key, taint.value);
            }
            Reason::Taint(_) => "node(s) had untolerated taint(s)",
            Reason::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Reason::Ports => "node(s) didn't have free ports for the requested pod ports",
            Reason::TooManyPods => "Too many pods",
            Reason::Insufficient(name) => return format!("Insufficient {name}"),
            Reason::ExclusiveClaim => version.exclusive_claim_reason(),
            Reason::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Reason::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Reason::VolumeZone => "node(s) had no available volume zone",
            Reason::MissingSpreadLabel => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Reason::Spread => "node(s) didn't match pod topology spread constraints",
            Reason::PodAffinity => "node(s) didn't match pod affinity rules",
            Reason::AntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Reason::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        }
        .into()
    }
}
