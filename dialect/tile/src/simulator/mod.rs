//! Running a kernel on the CPU, role by role.
//!
//! Each producer, consumer warpgroup or block role is an *agent*: a coroutine that runs until it must wait. If none
//! can go on, that is a deadlock. Copies and multiplications take effect at once, but a [`clock::Clock`] records who
//! *knows* that they have ended, so a race is found whether or not this run's order of events loses it.

mod agent;
mod block;
mod clock;
mod compute;
mod loads;
mod pipeline;
mod prologue;
mod results;

use crate::{Fault, Kernel, Site};
use agent::Agent;
use block::Block;
use convoy_semantics::Tensor;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use results::Written;
use std::cell::{Cell, RefCell};
use std::task::{Context, Poll, Waker};

/// A persistent grid gets about this many blocks: so few that even a small problem takes each round its loop.
const PERSISTENT_BLOCKS: usize = 3;
/// The clusters that run between two looks at what has been written.
const WAVE: usize = 256;

/// The blocks that run together, and what they share.
struct Cluster<'a> {
    kernel: &'a Kernel,
    operands: &'a [Tensor],
    blocks: Vec<RefCell<Block>>,
    written: RefCell<Written>,
    /// Counts the ops that have run.
    progress: Cell<u64>,
    /// The op at which each waiting agent stands, and what for.
    waiting: RefCell<Vec<Waiting>>,
}

struct Waiting {
    site: Site,
    reason: String,
    /// Whether it waits for a stage to be released.
    is_for_release: bool,
}

impl Kernel {
    /// Computes a verified kernel's results, or finds the first deadlock or race.
    ///
    /// # Panics
    /// If the operands are not of the kernel's types.
    pub fn simulate(&self, operands: &[Tensor]) -> Result<Vec<Tensor>, Fault> {
        assert!(operands.iter().map(Tensor::ty).eq(self.tensors[..self.operands].iter().map(|it| &it.1)));
        let Some(multiple) = self.grid.persistent else { return self.run_grid(operands, self.grid.blocks) };
        // A GPU starts as many blocks as it has room for, so a second number must give the same results.
        let more = self.grid.blocks.min(PERSISTENT_BLOCKS.next_multiple_of(multiple) + multiple);
        let fewer = more - multiple;
        let run = |blocks: usize| {
            let outcome = self.run_grid(operands, blocks);
            outcome
                .map_err(|fault| fault.with_note(Site(0), format!("the GPU starts {blocks} of its blocks")))
        };
        let results = run(more)?;
        if fewer == 0 {
            return Ok(results);
        }
        let others = run(fewer)?;
        let mut stored = self.epilogues.iter().map(|it| it.result).filter(|&it| !self.is_transient(it));
        match stored.find(|result| results[result - self.operands] != others[result - self.operands]) {
            Some(result) => {
                let name = &self.tensors[result].0;
                let message =
                    format!("{name} depends on whether the GPU starts {fewer} or {more} of its blocks");
                Err(Fault::new(Site(0), message))
            }
            None => Ok(results),
        }
    }

    fn run_grid(&self, operands: &[Tensor], blocks: usize) -> Result<Vec<Tensor>, Fault> {
        let size = self.grid.cluster.unwrap_or(1);
        let clusters = blocks / size;
        let run = |cluster: usize| self.run_cluster(operands, cluster * size..(cluster + 1) * size, blocks);
        let wave =
            |first: usize| (first..clusters.min(first + WAVE)).into_par_iter().map(run).collect::<Vec<_>>();
        results::gather(self, (0..clusters).step_by(WAVE).flat_map(wave))
    }

    fn run_cluster(
        &self,
        operands: &[Tensor],
        numbers: std::ops::Range<usize>,
        blocks: usize,
    ) -> Result<Written, Fault> {
        let cluster = Cluster {
            kernel: self,
            operands,
            blocks: numbers.map(|number| RefCell::new(Block::new(self, number))).collect(),
            written: RefCell::default(),
            progress: Cell::new(0),
            waiting: RefCell::default(),
        };
        let members =
            self.roles.iter().flat_map(|role| (0..role.kind.agents()).map(move |member| (role, member)));
        let mut running = iproduct!(0..cluster.blocks.len(), members.enumerate())
            .map(|(rank, (number, (role, member)))| {
                Box::pin(Agent::new(&cluster, rank, number, member, blocks).run(role))
            })
            .collect_vec();
        while !running.is_empty() {
            let before = (cluster.progress.get(), running.len());
            cluster.waiting.take();
            for mut agent in std::mem::take(&mut running) {
                match agent.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(outcome) => outcome?,
                    Poll::Pending => running.push(agent),
                }
            }
            if (cluster.progress.get(), running.len()) == before {
                return Err(deadlock(cluster.waiting.take()));
            }
        }
        cluster.blocks.iter().try_for_each(|block| block.borrow().check_end(self))?;
        Ok(cluster.written.take())
    }
}

/// The fault for agents of which none can go on. A stage that is not released starves all others, so it comes first.
fn deadlock(waiting: Vec<Waiting>) -> Fault {
    let mut all = waiting.into_iter().sorted_by_key(|it| !it.is_for_release).unique_by(|it| it.site.0);
    let first = all.next().expect("an agent that cannot go on says why");
    let fault = Fault::new(first.site, format!("deadlock: {}", first.reason));
    all.fold(fault, |fault, other| fault.with_note(other.site, other.reason))
}
