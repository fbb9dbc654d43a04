//! Where replicas land, by zone and node, and which rule shuts out the other nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::cli::terminal::{BAD, DIM, GOOD, PLAIN, Page, WIDTH, padded, paint, width_of};
use crate::model::labels::{BETA_ZONE, ZONE};
use crate::model::node::Node;
use crate::simulate::{Assessment, Layout, Reason};
use crate::snapshot::NodeIndex;
use crate::text::{counted, shortened};

const MOST_ROWS: usize = 6;
const MOST_MARKS: u64 = 6;
const INDENT: &str = "    ";

fn zone_of(node: &Node) -> &str {
    node.labels.get(ZONE).or_else(|| node.labels.get(BETA_ZONE)).unwrap_or_default()
}

/// Clouds give nodes a long domain or a long prefix, and neither tells them apart.
fn short_name(name: &str) -> String {
    let host = if name.len() > 24 { name.split('.').next().unwrap_or(name) } else { name };
    if host.len() <= 32 { host.into() } else { format!("...{}", &host[host.ceil_char_boundary(host.len() - 29)..]) }
}

fn marks(mark: &str, count: u64) -> String {
    if count <= MOST_MARKS { mark.repeat(count as usize) } else { format!("{mark}×{count}") }
}

/// `lead`, then as many of `cells` as one line has room for.
fn row(page: &mut Page, lead: &str, cells: impl ExactSizeIterator<Item = String>) {
    let (mut line, total) = (lead.to_string(), cells.len());
    for (at, cell) in cells.enumerate() {
        let more = |left: usize| if left == 0 { String::new() } else { format!("  +{left} more") };
        if at > 0 && width_of(&line) + 2 + width_of(&cell) + more(total - at - 1).len() > WIDTH {
            line += &paint(DIM, &more(total - at));
            break;
        }
        line = format!("{line}  {cell}");
    }
    page.line(&line);
}

pub fn draw(page: &mut Page, layout: &Layout, assessment: &Assessment, nodes: &NodeIndex, verbose: bool) {
    if verbose {
        page.blank();
        every_node(page, layout, nodes);
    } else if assessment.replicas > 0 {
        page.blank();
        overview(page, layout, assessment.replicas.saturating_sub(assessment.placed), nodes);
    }
}

/// A few lines, however large the cluster.
fn overview(page: &mut Page, layout: &Layout, pending: u64, nodes: &NodeIndex) {
    let replicas_on = |node: &Node| layout.placement.get(&node.name).copied().unwrap_or(0);
    let mut by_zone = BTreeMap::<&str, Vec<&Node>>::new();
    for node in nodes.iter().filter(|node| replicas_on(node) > 0 || layout.feasible.binary_search(&node.name).is_ok()) {
        by_zone.entry(zone_of(node)).or_default().push(node);
    }
    let total = |members: &[&Node]| members.iter().copied().map(replicas_on).sum::<u64>();
    let mut zones: Vec<(&str, Vec<&Node>)> = by_zone.into_iter().collect();
    if zones.len() > MOST_ROWS {
        zones.sort_by_cached_key(|(_, members)| Reverse(total(members)));
    }
    let hidden = zones.split_off(zones.len().min(MOST_ROWS));

    let title = |zone: &str| paint(PLAIN, &shortened(if zone.is_empty() { "no zone" } else { zone }, 24));
    let titles = zones.iter().map(|(zone, _)| width_of(&title(zone))).chain(["no node".len()]).max().unwrap_or(0);
    let digits = zones.iter().map(|(_, members)| total(members)).fold(pending, u64::max).to_string().len();
    let lead = |title: &str, count: u64| format!("{INDENT}{}  {count:>digits$}", padded(title, titles));
    for (zone, mut members) in zones {
        members.sort_by_key(|node| Reverse(replicas_on(node)));
        let cell = |node: &&Node| match (short_name(&node.name), replicas_on(node)) {
            (name, 0) => paint(DIM, &format!("{name} ·")),
            (name, count) => format!("{} {}", paint(PLAIN, &name), paint(GOOD, &marks("●", count))),
        };
        row(page, &lead(&title(zone), total(&members)), members.iter().map(cell));
    }
    if !hidden.is_empty() {
        let replicas = counted(hidden.iter().map(|(_, members)| total(members)).sum::<u64>(), "replica");
        page.line(&paint(DIM, &format!("{INDENT}{} with {replicas}", counted(hidden.len(), "more zone"))));
    }
    let on_new: Vec<u64> =
        layout.placement.iter().filter(|(name, _)| nodes.named(name).is_none()).map(|(_, count)| *count).collect();
    if !on_new.is_empty() {
        let cell = format!("on {} that a pool has yet to add", counted(on_new.len(), "node"));
        row(page, &lead("new", on_new.iter().sum()), [cell].into_iter());
    }
    if pending > 0 {
        row(page, &lead(&paint(BAD, "no node"), pending), [paint(BAD, &marks("○", pending))].into_iter());
    }
    shut_out(page, layout);
}

fn shut_out(page: &mut Page, layout: &Layout) {
    let mut by_reasons = BTreeMap::<&[Reason], Vec<&str>>::new();
    // A node that old pods block at first can still take a replica once they go.
    for (node, reasons) in layout.shut_out.iter().filter(|(node, _)| !layout.placement.contains_key(*node)) {
        by_reasons.entry(reasons).or_default().push(node);
    }
    let mut groups: Vec<_> = by_reasons.into_iter().collect();
    groups.sort_by_key(|(_, names)| Reverse(names.len()));
    let hidden: usize = groups.split_off(groups.len().min(MOST_ROWS)).iter().map(|(_, names)| names.len()).sum();
    for (reasons, names) in groups {
        let listed = names.join(", ");
        let nodes = if listed.len() <= 30 { listed } else { counted(names.len(), "node") };
        page.hanging(&format!("{INDENT}{} ", paint(BAD, "×")), &paint(PLAIN, &format!("{nodes}: {}", causes(reasons))));
    }
    if hidden > 0 {
        page.line(&paint(DIM, &format!("{INDENT}× {}, for other reasons", counted(hidden, "more node"))));
    }
}

/// One line for each node.
fn every_node(page: &mut Page, layout: &Layout, nodes: &NodeIndex) {
    let widest = |text: fn(&Node) -> &str| nodes.iter().map(|node| width_of(text(node))).max().unwrap_or(0);
    let (zone_width, name_width) = (widest(zone_of), widest(|node| &node.name));
    let mut sorted: Vec<&Node> = nodes.iter().collect();
    sorted.sort_by_key(|node| zone_of(node));
    for node in sorted {
        let state = match (layout.placement.get(&node.name), layout.shut_out.get(&node.name)) {
            (Some(count), _) => paint(GOOD, &marks("●", *count)),
            (None, Some(reasons)) => format!("{} {}", paint(BAD, "×"), paint(PLAIN, &causes(reasons))),
            (None, None) => paint(DIM, "·"),
        };
        let zone = padded(&paint(PLAIN, zone_of(node)), if zone_width > 0 { zone_width + 2 } else { 0 });
        page.line(&format!("{INDENT}{zone}{}  {state}", padded(&paint(PLAIN, &node.name), name_width)));
    }
}

fn causes(reasons: &[Reason]) -> String {
    reasons.iter().map(cause).collect::<Vec<_>>().join(", ")
}

/// Shorter than the scheduler's words, and it names the taint.
fn cause(reason: &Reason) -> String {
    match reason {
        Reason::NotNamed | Reason::NodeName => "the pod names another node",
        Reason::Cordoned => "cordoned",
        Reason::Taint(taint) => return format!("untolerated taint {taint}"),
        Reason::NodeAffinity => "outside the node selector or affinity",
        Reason::Ports => "host port in use",
        Reason::TooManyPods => "at the limit of pods",
        Reason::Insufficient(resource) => return format!("too little {resource}"),
        Reason::ExclusiveClaim => "a ReadWriteOncePod claim is in use",
        Reason::VolumeAffinity | Reason::VolumeZone => "out of a volume's reach",
        Reason::NoVolume => "no volume can be bound there",
        Reason::MissingSpreadLabel => "without the label to spread by",
        Reason::Spread => "topology spread",
        Reason::PodAffinity => "pod affinity",
        Reason::AntiAffinity => "pod anti-affinity",
        Reason::ExistingAntiAffinity => "the anti-affinity of a running pod",
    }
    .into()
}
