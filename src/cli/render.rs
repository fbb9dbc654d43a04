//! Reports for people and for programs.

pub mod data;
pub mod picture;

use anstyle::Style;

use super::terminal::{BAD, BOLD, DIM, DOUBTFUL, GOOD, PLAIN, Page, padded, paint};
use crate::model::kind::Kind;
use crate::model::workload::Workload;
use crate::simulate::{Assessment, Verdict};
use crate::text::counted;

/// Like `Deployment shop/web`.
pub fn title(workload: &Workload) -> String {
    format!("{} {}/{}", workload.kind, workload.meta.namespace, workload.name())
}

/// The first line of a workload's report.
pub fn headline(page: &mut Page, (style, verdict): (Style, &str), title: &str, summary: &str) {
    page.blank();
    let summary = if summary.is_empty() { String::new() } else { paint(PLAIN, &format!(": {summary}")) };
    page.hanging(&format!("{}  ", paint(style.bold(), verdict)), &format!("{}{summary}", paint(BOLD, title)));
}

pub fn verdict(verdict: Verdict) -> (Style, &'static str) {
    let style = match verdict {
        Verdict::Fits | Verdict::FitsWithNewNodes => GOOD,
        Verdict::DoesNotFit => BAD,
        _ => DOUBTFUL,
    };
    (style, verdict.name())
}

pub const DENIED: (Style, &str) = (BAD, "denied");

/// Like `3 of 5 replicas placed`. Empty when that is not known.
pub fn tally(kind: Kind, assessment: &Assessment) -> String {
    let Assessment { placed, replicas, is_rollout, .. } = *assessment;
    if assessment.is_unknown() {
        return String::new();
    }
    let noun =
        format!("{}{}", if is_rollout { "new " } else { "" }, if kind.is_replicated() { "replica" } else { "pod" });
    format!("{placed} of {} placed", counted(replicas, &noun))
}

/// One labelled fact under a headline.
pub fn fact(page: &mut Page, style: Style, label: &str, text: &str) {
    page.hanging(&format!("  {}", padded(&paint(style, label), 9)), &paint(PLAIN, text));
}

pub fn new_nodes(page: &mut Page, assessment: &Assessment) {
    assessment.new_nodes().iter().for_each(|added| fact(page, GOOD, "grows", &added.to_string()));
}

/// What the webhook tells whoever applies the object.
pub fn messages(page: &mut Page, denial: Option<&str>, warnings: &[String]) {
    if let Some(denial) = denial {
        fact(page, BAD, "reason", denial);
    }
    warnings.iter().for_each(|warning| fact(page, DOUBTFUL, "warning", warning));
}

/// Like `3 workloads: 2 fitting, 1 denied`, leaving out the counts that are zero.
pub fn totals(page: &mut Page, workloads: usize, counts: &[(usize, &str)]) {
    let parts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    page.blank();
    page.hanging("", &format!("{} {}", paint(DIM, &format!("{}:", counted(workloads, "workload"))), parts.join(", ")));
}
