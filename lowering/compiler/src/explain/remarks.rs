//! An explanation in words, and as remarks.

use super::{Candidate, Copied, Explained, Floor, Move, Refusal, Report, describe};
use crate::group_chains::CHAINED;
use crate::group_prologues::AS_PROLOGUE;
use convoy_codegen::Machine;
use convoy_ir::{Failure, Pass, Rewriter};
use itertools::Itertools;

/// Says in remarks what `convoy explain` says of each convolution, and changes nothing
///
/// That is its epilogue, the pads and transposes beside it, its candidates, the solvers that refuse it, and its
/// operations, bytes and time floor. Why an op was not fused is a remark of the pass that left it, so
/// `--conv-explain-pipeline` gives the whole account.
#[derive(clap::Parser)]
#[command(name = "conv-explain", verbatim_doc_comment)]
pub struct Explain {
    #[command(flatten)]
    machine: Machine,
}

impl Pass for Explain {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        for function in ir.functions() {
            for (operation, explained) in describe(function, &self.machine)? {
                for (topic, lines) in explained.facts() {
                    lines
                        .iter()
                        .for_each(|line| operation.location().remark(format_args!("{topic}: {line}")));
                }
            }
        }
        Ok(())
    }
}

impl Explained {
    /// The facts in words, by topic. A topic may have no lines.
    pub fn facts(&self) -> [(&'static str, Vec<String>); 6] {
        let fused = if self.fused.is_empty() { "nothing".to_owned() } else { self.fused.join(", ") };
        let (chained, missed): (Vec<_>, Vec<_>) = self
            .remarks
            .iter()
            .cloned()
            .partition(|it| it.starts_with(CHAINED) || it.starts_with(AS_PROLOGUE));
        let moved = |Move { op, result, before, bytes }: &Move| {
            format!("a {op} to {result} {} it, {}", if *before { "before" } else { "after" }, size(*bytes))
        };
        let refused = |Refusal { solver, reason }: &Refusal| format!("{solver} {reason}");
        let floor = self.floor.map(|Floor { microseconds, bound_by, gpu }| {
            let digits = if microseconds < 1.0 { 3 } else { 1 };
            format!("; at least {microseconds:.digits$} µs on an {gpu}, bound by {bound_by}")
        });
        let operations = scaled(self.operations, ["", " thousand", " million", " billion", " trillion"]);
        [
            ("fused", [vec![fused], chained].concat()),
            ("missed", missed),
            ("moves", self.moves.iter().map(moved).collect()),
            (
                "candidates",
                (1..).zip(&self.candidates).map(|(rank, candidate)| words(rank, candidate)).collect(),
            ),
            ("refusals", self.refusals.iter().map(refused).collect()),
            (
                "work",
                vec![format!("{operations} operations, {}{}", size(self.bytes), floor.unwrap_or_default())],
            ),
        ]
    }
}

impl Report {
    /// The count of launches in words.
    pub fn totals(&self) -> String {
        let launches = self.survey.launches;
        let plural = if launches == 1 { "" } else { "es" };
        format!(
            "{launches} launch{plural} in an untuned run, {} of them for copies",
            self.survey.copy_launches
        )
    }

    /// The launches and copies in words, by topic.
    pub fn facts(&self) -> [(&'static str, Vec<String>); 2] {
        let kinds = self.survey.kernels.iter().sorted_by_key(|(_, count)| std::cmp::Reverse(**count));
        let words = |(kind, count): (&String, _)| match kind.as_str() {
            "batch" => format!("{count} batch (for {} maps)", self.survey.batched_maps),
            _ => format!("{count} {kind}"),
        };
        let kinds = kinds.map(words).join(", ");
        let copied = |copied: &Copied| format!("{}: {}", copied.location, copy_words(copied));
        [
            ("kernels", Vec::from_iter((!kinds.is_empty()).then_some(kinds))),
            ("copies", self.survey.copies.iter().map(copied).collect()),
        ]
    }
}

pub(super) fn copy_words(Copied { op, result, bytes, reason, .. }: &Copied) -> String {
    format!("a {op} writes {result}, {}, since {reason}", size(*bytes))
}

pub(super) fn words(rank: usize, Candidate { name, steps }: &Candidate) -> String {
    if steps.len() < 2 {
        return format!("{rank}. {name}");
    }
    let steps = steps.iter().map(|step| format!("{} ({})", step.kernel, size(step.bytes)));
    format!("{rank}. {name} runs {}", steps.format(", "))
}

pub(super) fn size(bytes: usize) -> String {
    scaled(bytes as f64, [" B", " kB", " MB", " GB", " TB"])
}

/// A number in the largest of these units that it reaches, each a thousand of the one before.
fn scaled(number: f64, units: [&str; 5]) -> String {
    match (1..units.len()).rev().find(|&power| number >= 1e3f64.powi(power as i32)) {
        Some(power) => format!("{:.1}{}", number / 1e3f64.powi(power as i32), units[power]),
        None => format!("{number}{}", units[0]),
    }
}
