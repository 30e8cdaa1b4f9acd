//! Vector clocks: which copies and multiplications are known to have ended.

use crate::{Kernel, Site};

/// A source of events that end in order.
#[derive(Clone, Copy)]
pub enum Source {
    /// An agent's multiplications and stores.
    Agent(usize),
    /// An agent's writes by `tile.keep` and `tile.apply`.
    Kept(usize),
    /// The fills of one stage of a pipeline by TMA.
    Stage { pipeline: usize, stage: usize },
    /// The committed groups of `cp.async`.
    Copies,
}

/// The `number`th event of a source, from 1, and the op that started it.
#[derive(Clone, Copy)]
pub struct Event {
    pub source: Source,
    pub number: u64,
    pub site: Site,
}

/// A block has at most a producer and three consumers.
pub const AGENTS: usize = 4;

/// For each source, how many of its events are known to have ended.
#[derive(Clone)]
pub struct Clock {
    agents: [u64; AGENTS],
    kept: [u64; AGENTS],
    stages: Vec<Vec<u64>>,
    copies: u64,
}

impl Clock {
    pub fn new(kernel: &Kernel) -> Self {
        let stages = kernel.pipelines.iter().map(|pipeline| vec![0; pipeline.stages]).collect();
        Self { agents: [0; AGENTS], kept: [0; AGENTS], stages, copies: 0 }
    }

    pub fn count(&self, source: Source) -> u64 {
        match source {
            Source::Agent(agent) => self.agents[agent],
            Source::Kept(agent) => self.kept[agent],
            Source::Stage { pipeline, stage } => self.stages[pipeline][stage],
            Source::Copies => self.copies,
        }
    }

    pub fn knows(&self, event: &Event) -> bool {
        self.count(event.source) >= event.number
    }

    /// Learns that this many events of a source have ended.
    pub fn learn(&mut self, source: Source, count: u64) {
        let known = match source {
            Source::Agent(agent) => &mut self.agents[agent],
            Source::Kept(agent) => &mut self.kept[agent],
            Source::Stage { pipeline, stage } => &mut self.stages[pipeline][stage],
            Source::Copies => &mut self.copies,
        };
        *known = count.max(*known);
    }

    /// Learns all that another clock knows.
    pub fn join(&mut self, other: &Self) {
        let own = self.agents.iter_mut().chain(self.stages.iter_mut().flatten()).chain([&mut self.copies]);
        let others = other.agents.iter().chain(other.stages.iter().flatten()).chain([&other.copies]);
        let kept = self.kept.iter_mut().zip(&other.kept);
        own.zip(others).chain(kept).for_each(|(own, other)| *own = *other.max(own));
    }
}
