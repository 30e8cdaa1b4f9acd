//! One agent's way through its role.

use super::block::Block;
use super::clock::{Clock, Event, Source};
use super::compute::Registers;
use super::pipeline::Cursor;
use super::results::{Finished, Totals};
use super::{Cluster, Waiting};
use crate::{Fault, Index, Kernel, Output, Role, RoleKind, Site, Statement, TileOp};
use std::cell::RefMut;
use std::collections::HashMap;
use std::task::Poll;

pub type Outcome = Result<(), Fault>;

pub struct Agent<'a> {
    pub cluster: &'a Cluster<'a>,
    pub kernel: &'a Kernel,
    /// Its block's place in the cluster.
    pub rank: usize,
    /// Its number among the block's agents.
    pub number: usize,
    /// Its number among its role's.
    pub member: usize,
    /// The op that it is at.
    pub site: Site,
    /// Each variable's value, by its number.
    pub values: Vec<i64>,
    /// What all its threads know.
    pub known: Clock,
    /// In a block role, what each thread knows of its own work, and all will past the next barrier.
    pub known_to_each: Clock,
    /// How many multiplications and stores it has started.
    pub started: u64,
    /// How many times it has written shared memory itself.
    pub kept: u64,
    /// For each transient that it holds, the elements in the order of its registers, with their indices.
    pub held: HashMap<usize, Finished>,
    /// Its place in each pipeline.
    pub cursors: Vec<Cursor>,
    /// How many turns it has had.
    pub turns: usize,
    /// Each counter's digits, with their limits.
    counters: HashMap<usize, Vec<[i64; 2]>>,
    pub accumulators: HashMap<usize, Registers>,
    /// The output that its staging is prepared for, and the variables as they were then.
    pub output: Option<(&'a Output, Vec<i64>)>,
    /// For each epilogue with reductions.
    pub totals: HashMap<usize, Totals>,
}

impl<'a> Agent<'a> {
    pub(super) fn new(
        cluster: &'a Cluster<'a>,
        rank: usize,
        number: usize,
        member: usize,
        blocks: usize,
    ) -> Self {
        let kernel = cluster.kernel;
        let mut values = vec![0; kernel.names.len()];
        values[kernel.grid.block().id] = cluster.blocks[rank].borrow().number as i64;
        values[kernel.grid.started().id] = blocks as i64;
        Self {
            cluster,
            kernel,
            rank,
            number,
            member,
            site: Site(0),
            values,
            known: Clock::new(kernel),
            known_to_each: Clock::new(kernel),
            started: 0,
            kept: 0,
            held: HashMap::new(),
            cursors: vec![Cursor::default(); kernel.pipelines.len()],
            turns: 0,
            counters: HashMap::new(),
            accumulators: HashMap::new(),
            output: None,
            totals: HashMap::new(),
        }
    }

    pub async fn run(mut self, role: &'a Role) -> Outcome {
        if let RoleKind::Consumer(warpgroup) = role.kind {
            self.values[warpgroup.id] = self.member as i64;
        }
        self.body(&role.body).await?;
        self.check_cursors()
    }

    pub async fn body(&mut self, body: &'a [Statement]) -> Outcome {
        for statement in body {
            self.site = statement.site;
            Box::pin(self.op(&statement.op)).await?;
            self.cluster.progress.update(|count| count + 1);
        }
        Ok(())
    }

    async fn op(&mut self, op: &'a TileOp) -> Outcome {
        match op {
            TileOp::Index { var, value, table } => {
                let value = self.value(value);
                self.values[var.id] = table.as_ref().map_or(value, |table| table[value as usize]);
            }
            TileOp::Iota(_) => {}
            TileOp::Counter { id, limits } => {
                self.counters.insert(*id, limits.iter().map(|limit| [0, self.value(limit)]).collect());
            }
            TileOp::Next { counter, vars } => {
                let mut carry = 1;
                for (var, [digit, limit]) in vars.iter().zip(self.counters.entry(*counter).or_default()).rev()
                {
                    self.values[var.id] = *digit;
                    *digit += carry;
                    carry = i64::from(*digit >= *limit);
                    *digit *= 1 - carry;
                }
            }
            TileOp::For { var, bounds, body } => {
                let [from, to, step] = bounds.each_ref().map(|bound| self.value(bound));
                for value in (from..to).step_by(step as usize) {
                    self.values[var.id] = value;
                    self.body(body).await?;
                }
            }
            TileOp::If { condition, then, otherwise } => {
                self.body(if condition.holds(&self.values) { then } else { otherwise }).await?;
            }
            TileOp::Acquire(pipeline) => self.acquire(*pipeline).await?,
            TileOp::Commit(pipeline) => self.commit(*pipeline)?,
            TileOp::Wait { pipeline, pending: None } => self.wait(*pipeline).await?,
            TileOp::Wait { pipeline, pending: Some(pending) } => self.wait_for_copies(*pipeline, *pending),
            TileOp::Release { pipeline, previous } => self.release(*pipeline, *previous)?,
            TileOp::Advance { pipeline, by } => self.advance(*pipeline, self.value(by)),
            TileOp::Drain(pipeline) => self.drain(*pipeline),
            TileOp::Barrier => self.known.join(&self.known_to_each),
            TileOp::Ordered(body) => self.ordered(body).await?,
            TileOp::Load(load) => self.load(load)?,
            TileOp::CopyAsync(copy) => self.copy_async(copy)?,
            TileOp::Apply(apply) => self.apply(apply)?,
            TileOp::Accumulator(accumulator) => {
                self.accumulators.insert(accumulator.id, Registers::new(accumulator));
            }
            TileOp::Mma(mma) => self.mma(mma)?,
            TileOp::MmaGroup(body) => {
                self.started += 1;
                self.body(body).await?;
            }
            TileOp::MmaWait(pending) => {
                self.known.learn(Source::Agent(self.number), self.started.saturating_sub(*pending as u64));
            }
            TileOp::Promote { partial, total, row } => self.promote(partial, total, *row)?,
            TileOp::Shift { accumulator, taken } => self.shift(accumulator, taken)?,
            TileOp::Send { accumulator, slices } => self.send(accumulator, *slices)?,
            TileOp::Receive { slice, .. } => self.receive(slice).await,
            TileOp::Output(output) => self.prepare(output)?,
            TileOp::Store { accumulator, output } => _ = self.store(accumulator, *output)?,
            TileOp::Keep { accumulator, output, to } => self.keep(accumulator, *output, to)?,
            TileOp::Hold { accumulator, output } => self.hold(accumulator, *output)?,
            TileOp::Publish => self.known.learn(Source::Kept(self.number), self.kept),
            TileOp::Total { epilogue, at } => self.total(*epilogue, at)?,
        }
        Ok(())
    }

    pub fn value(&self, index: &Index) -> i64 {
        index.evaluate(&self.values)
    }

    pub fn block(&self) -> RefMut<'a, Block> {
        self.cluster.blocks[self.rank].borrow_mut()
    }

    /// An event that the op at hand starts.
    pub fn event(&self, source: Source, number: u64) -> Event {
        Event { source, number, site: self.site }
    }

    /// A fault of the op at hand.
    pub fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::new(self.site, message)
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        match self.kernel.consumer().kind {
            RoleKind::Block(_) => "the block".to_owned(),
            _ if self.number == 0 => "the producer".to_owned(),
            _ => format!("consumer {}", self.member),
        }
    }

    /// Lets the others run until the block is ready for it.
    pub async fn until(&self, is_ready: impl Fn(&Block) -> bool, awaited: impl Fn() -> String) {
        std::future::poll_fn(|_| {
            if is_ready(&self.block()) {
                return Poll::Ready(());
            }
            let reason = format!("{} waits for {}", self.name(), awaited());
            let is_for_release = self.number == 0;
            self.cluster.waiting.borrow_mut().push(Waiting { site: self.site, reason, is_for_release });
            Poll::Pending
        })
        .await;
    }
}
