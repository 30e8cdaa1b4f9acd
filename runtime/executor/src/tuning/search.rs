//! The tuner's logic: what to build, check and time, in which order, and what to keep.

use super::history::Subject;
use super::{Database, Entry, Options, Outcome, Report, Verdict};
use crate::loader::{Builder, on_all_cores, plans_of};
use crate::processor::OutOfMemory;
use crate::select::{full_name, summary, within_limit};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

/// Building stops at this share of the budget, to leave time for measuring what was built.
const BUILDING_SHARE: f64 = 0.75;

/// Runs candidates of one problem.
pub trait Rig<Built> {
    /// Makes this the candidate under test. It fails if there is not enough memory.
    fn install(&mut self, built: Built) -> Result<()>;

    /// Runs it and judges it right or wrong. It fails if the candidate cannot be run.
    fn check(&mut self) -> Result<Outcome>;

    /// The time of a run in microseconds, which may be rough if it is far behind `best`.
    fn time(&mut self, best: f64) -> Result<f64>;

    /// Whether other candidates can still be run after a failure.
    fn is_healthy(&mut self) -> bool;
}

/// The tuning of one problem.
pub struct Search<'a, B> {
    pub builder: &'a B,
    pub subject: &'a Subject<'a>,
    pub options: &'a Options,
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

/// An entry of the report, and where it came from.
struct Slot {
    candidate: usize,
    /// Its place among the candidate's plans.
    rank: usize,
    entry: Entry,
}

impl<B: Builder> Search<'_, B> {
    /// Fills the database's gaps. The rig, which costs a reference result, is set up only if something is to run.
    pub fn run<R: Rig<B::Built>>(
        &self,
        database: &mut Database,
        set_up: impl FnOnce() -> Result<R>,
    ) -> Result<Report> {
        let start = Instant::now();
        let has_time = |share: f64| {
            self.options
                .budget
                .is_none_or(|budget| start.elapsed().as_secs_f64() < budget.as_secs_f64() * share)
        };
        let stale = database.history(self.subject).is_stale(self.builder);
        let mut slots = self.slots(database);
        let cudnn =
            slots.iter().any(|slot| slot.entry.plan.is_some()).then(|| self.builder.library()).transpose()?;
        // Every candidate's first plan goes before any second, so that a short budget is spent on the likeliest.
        let open = (0..slots.len()).filter(|&index| slots[index].entry.outcome.verdict == Verdict::Skipped);
        let open = open.sorted_by_key(|&index| slots[index].rank).collect_vec();

        let done = AtomicUsize::new(0);
        let advance = || (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, 2 * open.len());
        // Building ends before timing begins, since it runs trials on the GPU and keeps the cores busy.
        let built = on_all_cores(&open, |&index| {
            let Slot { candidate, entry, .. } = &slots[index];
            let candidate = &self.subject.choice.candidates[*candidate];
            let built =
                has_time(BUILDING_SHARE).then(|| self.builder.build(candidate, entry.plan.as_deref()));
            advance();
            built
        });

        // After a fault every later plan fails too, which must not be held against them.
        self.builder.try_allocating(0).context("the GPU became unusable while candidates were built")?;

        let mut rig = built.iter().flatten().any(Result::is_ok).then(set_up).transpose()?;
        for (position, (&index, built)) in open.iter().zip(built).enumerate() {
            advance();
            let ready = built.as_ref().and_then(|built| built.as_ref().ok());
            let best = ready.and_then(|built| self.time_to_beat(&slots, &slots[index].entry, built));
            let Slot { candidate, entry, .. } = &mut slots[index];
            let unusable = if entry.plan.is_some() { Verdict::Refused } else { Verdict::Failed };
            entry.outcome = match (built, &mut rig) {
                (Some(Err(error)), _) if error.is::<OutOfMemory>() => Outcome::new(Verdict::Skipped, error),
                (Some(Err(error)), _) => Outcome::new(unusable, error),
                // Setting up may have used the budget, and would be wasted if nothing were measured.
                (Some(Ok(built)), Some(rig)) if position == 0 || has_time(1.0) => {
                    self.measure(rig, built, best.unwrap_or(f64::INFINITY), unusable)
                }
                _ => continue,
            };
            if !matches!(entry.outcome.verdict, Verdict::Skipped | Verdict::Failed) {
                let plan = entry.plan.clone().zip(cudnn.clone());
                database.store(vec![self.subject.record(*candidate, plan, entry.outcome.clone())])?;
            }
            if rig.as_mut().is_some_and(|rig| !rig.is_healthy()) {
                let detail = entry.outcome.detail.as_deref().unwrap_or_default();
                bail!(
                    "candidate {} is wrong, and left the GPU unusable for this process: {detail}",
                    entry.name
                );
            }
        }
        Ok(self.report(slots, cudnn, stale))
    }

    /// An entry for each candidate and plan. Those that are still to be measured are `Skipped`.
    fn slots(&self, database: &Database) -> Vec<Slot> {
        let (history, candidates) = (database.history(self.subject), &self.subject.choice.candidates);
        let plans = on_all_cores(candidates, |candidate| plans_of(self.builder, candidate));
        let mut slots = Vec::new();
        for (index, (candidate, plans)) in candidates.iter().zip(plans).enumerate() {
            let mut push = |rank, plan: Option<String>, outcome, stored| {
                let name = full_name(&candidate.name, plan.as_deref());
                let entry = Entry { name, candidate: candidate.name.clone(), plan, outcome, stored };
                slots.push(Slot { candidate: index, rank, entry });
            };
            let plans =
                plans.inspect_err(|error| push(0, None, Outcome::new(Verdict::Refused, error), false));
            for (rank, plan) in plans.unwrap_or_default().into_iter().take(self.options.plans).enumerate() {
                match history.outcome(candidate, plan.as_deref(), self.builder) {
                    Some(outcome) => push(rank, plan, outcome.clone(), true),
                    None => push(rank, plan, Outcome::new(Verdict::Skipped, "the budget ran out"), false),
                }
            }
        }
        slots
    }

    /// The best time among an entry's rivals, which are those on its own route that could stand in for it. So the
    /// best of each route, with and without a workspace, is timed with care however far it trails the others.
    fn time_to_beat(&self, slots: &[Slot], entry: &Entry, built: &B::Built) -> Option<f64> {
        let limit = if self.builder.workspace_bytes(built) == 0 { 0 } else { self.options.workspace_limit };
        let rivals = slots.iter().filter(|slot| slot.entry.plan.is_some() == entry.plan.is_some());
        fastest(rivals, limit)?.outcome.median_us
    }

    fn measure(
        &self,
        rig: &mut impl Rig<B::Built>,
        built: B::Built,
        best: f64,
        unusable: Verdict,
    ) -> Outcome {
        let workspace_bytes = self.builder.workspace_bytes(&built);
        let outcome = match within_limit(workspace_bytes, self.options.workspace_limit)
            .and_then(|()| rig.install(built))
        {
            Err(error) => Outcome::new(Verdict::Skipped, error),
            Ok(()) => self.check_and_time(rig, best).unwrap_or_else(|error| {
                let unusable = if error.is::<OutOfMemory>() { Verdict::Skipped } else { unusable };
                Outcome::new(if rig.is_healthy() { unusable } else { Verdict::Wrong }, error)
            }),
        };
        Outcome { workspace_bytes: Some(workspace_bytes), ..outcome }
    }

    fn check_and_time(&self, rig: &mut impl Rig<B::Built>, best: f64) -> Result<Outcome> {
        let checked = rig.check()?;
        if checked.verdict != Verdict::Right || self.options.check_only {
            return Ok(checked);
        }
        Ok(Outcome { median_us: Some(rig.time(best)?), detail: None, ..checked })
    }

    fn report(&self, slots: Vec<Slot>, cudnn: Option<String>, stale: bool) -> Report {
        let name = |limit| fastest(&slots, limit).map(|entry| entry.name.clone());
        Report {
            choice: 0,
            problem: summary(&self.subject.choice.problem),
            location: self.subject.choice.location.clone(),
            device: self.subject.device.into(),
            cudnn,
            fastest: name(self.options.workspace_limit),
            fastest_without_workspace: name(0),
            stale,
            candidates: slots.into_iter().map(|slot| slot.entry).collect(),
        }
    }
}

/// The fastest right entry that needs no more workspace than this.
fn fastest<'a>(slots: impl IntoIterator<Item = &'a Slot>, workspace_limit: usize) -> Option<&'a Entry> {
    let right =
        slots.into_iter().map(|slot| &slot.entry).filter(|entry| entry.outcome.verdict == Verdict::Right);
    let fitting =
        right.filter(|entry| entry.outcome.workspace_bytes.is_some_and(|bytes| bytes <= workspace_limit));
    let timed = fitting.filter_map(|entry| Some((entry.outcome.median_us?, entry)));
    timed.min_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, entry)| entry)
}
