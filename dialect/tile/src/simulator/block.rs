//! A block's shared memory and barriers.

use super::clock::{AGENTS, Clock, Event};
use crate::{Buffer, Engine, Fault, Kernel, Site};
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Block {
    pub number: usize,
    /// For each buffer, its memory in every stage.
    pub memory: Vec<Vec<Memory>>,
    /// For each pipeline, every stage's barriers.
    pub stages: Vec<Vec<Barriers>>,
    /// How many turns at `tile.ordered` have ended, and what the last warpgroup knew then.
    pub turns: (usize, Clock),
    /// The slices that a cluster has sent here, by block and warpgroup.
    pub inbox: BTreeMap<[usize; 2], Vec<f64>>,
    /// The `tile.send` whose slices no one has received.
    pub unreceived: Option<Site>,
}

/// One stage of a buffer: rows of K elements, whatever their layout.
pub struct Memory {
    pub values: Vec<f64>,
    rows: Vec<Row>,
}

/// The last accesses of a row.
#[derive(Clone, Default)]
struct Row {
    write: Option<Event>,
    is_loaded: bool,
    reads: [Option<Event>; AGENTS],
}

/// A stage's two `mbarrier`s.
pub struct Barriers {
    pub commits: u64,
    pub releases: u64,
    /// What the producer knew at its commits.
    pub full: Clock,
    /// What the consumers knew at their releases.
    pub empty: Clock,
    /// The last commit or wait.
    pub site: Site,
}

impl Block {
    pub fn new(kernel: &Kernel, number: usize) -> Self {
        let memory = |buffer: &Buffer| {
            let stages = buffer.pipeline.map_or(1, |pipeline| kernel.pipelines[pipeline].stages);
            let stage = |_| Memory {
                values: vec![0.0; buffer.rows * buffer.k],
                rows: vec![Row::default(); buffer.rows],
            };
            (0..stages).map(stage).collect()
        };
        let clock = || Clock::new(kernel);
        let barriers = |_| Barriers { commits: 0, releases: 0, full: clock(), empty: clock(), site: Site(0) };
        Self {
            number,
            memory: kernel.buffers.iter().map(memory).collect(),
            stages: kernel
                .pipelines
                .iter()
                .map(|pipeline| (0..pipeline.stages).map(barriers).collect())
                .collect(),
            turns: (0, clock()),
            inbox: BTreeMap::new(),
            unreceived: None,
        }
    }

    /// A block must not end while anything may still arrive in its shared memory.
    pub fn check_end(&self, kernel: &Kernel) -> Result<(), Fault> {
        for (pipeline, stages) in kernel.pipelines.iter().zip(&self.stages) {
            let Engine::Tma { consumers } = pipeline.engine else { continue };
            if let Some(stage) = stages.iter().position(|it| it.releases < it.commits * consumers as u64) {
                let message = format!(
                    "stage {stage} of {} is never released, so its next fill would deadlock",
                    pipeline.name
                );
                return Err(Fault::new(stages[stage].site, message));
            }
        }
        let lost =
            |site| Fault::new(site, format!("race: block {} ends without receiving its slice", self.number));
        self.unreceived.map(lost).map_or(Ok(()), Err)
    }
}

/// Why rows cannot be accessed now.
pub enum Hazard {
    /// Nothing has been loaded there.
    Empty,
    /// This write may be under way.
    Write(Site),
    /// This read may be under way.
    Read(Site),
}

impl Memory {
    /// Records an agent's read of rows, unless it races.
    pub fn read(
        &mut self,
        rows: Range<usize>,
        agent: usize,
        event: Event,
        known: &Clock,
    ) -> Result<(), Hazard> {
        for row in &mut self.rows[rows] {
            match row.write.filter(|_| row.is_loaded) {
                None => return Err(Hazard::Empty),
                Some(write) if !known.knows(&write) => return Err(Hazard::Write(write.site)),
                Some(_) => row.reads[agent] = Some(event),
            }
        }
        Ok(())
    }

    /// Records a write of rows, unless it races. It is a load, or else it leaves them undefined.
    pub fn write(
        &mut self,
        rows: Range<usize>,
        is_load: bool,
        event: Event,
        known: &Clock,
    ) -> Result<(), Hazard> {
        for row in &mut self.rows[rows] {
            if let Some(read) = row.reads.iter().flatten().find(|read| !known.knows(read)) {
                return Err(Hazard::Read(read.site));
            }
            if let Some(write) = row.write.filter(|write| !known.knows(write)) {
                return Err(Hazard::Write(write.site));
            }
            row.write = Some(event);
            row.is_loaded = is_load;
        }
        Ok(())
    }

    /// Records a change of rows that have been loaded, unless it races.
    pub fn rewrite(&mut self, rows: Range<usize>, event: Event, known: &Clock) -> Result<(), Hazard> {
        if self.rows[rows.clone()].iter().any(|row| !row.is_loaded) {
            return Err(Hazard::Empty);
        }
        self.write(rows, true, event, known)
    }

    /// A read by this agent that is not known to have ended.
    pub fn unfinished_read(&self, agent: usize, known: &Clock) -> Option<Site> {
        self.rows
            .iter()
            .filter_map(|row| row.reads[agent])
            .find(|read| !known.knows(read))
            .map(|read| read.site)
    }
}

impl Hazard {
    /// The fault of an op that `acts` on some memory.
    pub fn fault(self, site: Site, acts: String) -> Fault {
        match self {
            Self::Empty => Fault::new(site, format!("{acts}, where nothing has been loaded")),
            Self::Write(other) => Fault::new(site, format!("race: {acts} while it may still be written"))
                .with_note(other, "this writes it"),
            Self::Read(other) => Fault::new(site, format!("race: {acts} while it may still be read"))
                .with_note(other, "this reads it"),
        }
    }
}
