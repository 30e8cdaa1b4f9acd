//! Binding a loaded routine to memory, and launching it.
//!
//! Every call here is safe by one argument: the bundle was validated against its ports and arena, the runner owns
//! memory of those sizes, and no work is left in flight when a method returns.
#![allow(unsafe_code)]

use crate::driver::{Graph, Stream};
use crate::processor::{Memory, Processor};
use crate::routine::{Action, Code, Image};
use anyhow::{Result, bail};
use convoy_bundle::{Buffer, Place};
use convoy_semantics::{Tensor, TensorType};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Memory for the arguments and results of one run.
pub struct BufferSet {
    pub inputs: Vec<Memory>,
    pub outputs: Vec<Memory>,
}

impl BufferSet {
    /// Allocates a buffer for each type, between guard bands of this size.
    pub fn new(
        processor: Processor,
        inputs: &[TensorType],
        outputs: &[TensorType],
        guard: usize,
    ) -> Result<Self> {
        let allocate = |types: &[TensorType]| -> Result<Vec<_>> {
            types.iter().map(|ty| processor.allocate_guarded(ty.bytes(), guard)).collect()
        };
        Ok(Self { inputs: allocate(inputs)?, outputs: allocate(outputs)? })
    }

    /// Copies in the arguments.
    pub fn upload(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.inputs.iter_mut().zip(inputs).try_for_each(|(memory, input)| memory.write(input.bytes()))
    }
}

/// All that a run reads and writes.
pub struct Frame {
    image: Arc<Image>,
    pub sets: Vec<BufferSet>,
    pub arena: Memory,
    pub workspace: Memory,
}

/// A routine with the memory and the stream to run it.
pub struct Runner {
    processor: Processor,
    /// A number of runs that rotate over the buffer sets, captured. It goes before the memory that it points to.
    graph: Option<(usize, Graph)>,
    stream: Option<Stream>,
    pub frame: Frame,
}

impl Runner {
    /// A runner with no routine yet. The sets must suit each routine that is installed.
    pub fn new(processor: Processor, sets: Vec<BufferSet>) -> Result<Self> {
        let stream = match processor {
            Processor::Host => None,
            Processor::Gpu(device) => Some(Stream::new(device)?),
        };
        let (arena, workspace) = (processor.allocate(0)?, processor.allocate(0)?);
        Ok(Self {
            processor,
            graph: None,
            stream,
            frame: Frame { image: Arc::default(), sets, arena, workspace },
        })
    }

    /// Replaces the routine, and gives it an arena and a workspace between guard bands of this size.
    pub fn install(&mut self, image: Arc<Image>, guard: usize) -> Result<()> {
        let (processor, frame) = (self.processor, &mut self.frame);
        self.graph = None;
        // The old memory goes first, to make room.
        (frame.image, frame.arena, frame.workspace) =
            (Arc::default(), processor.allocate(0)?, processor.allocate(0)?);
        frame.arena = processor.allocate_guarded(image.routine.arena_bytes, guard)?;
        frame.workspace = processor.allocate_guarded(image.routine.workspace_bytes(), guard)?;
        frame.image = image;
        Ok(())
    }

    /// Runs once on the first set, launch by launch, and gives the time that this took.
    pub fn run(&mut self) -> Result<Duration> {
        let Some(stream) = &mut self.stream else { return self.frame.run_on_host(1) };
        let outcome = stream.time(|stream| self.frame.enqueue(stream, 1));
        stream.finish().and(outcome)
    }

    /// Runs once on the first set, on a GPU as one graph.
    pub fn replay(&mut self) -> Result<()> {
        let Some((stream, graph)) = self.captured(1)? else { return self.run().map(drop) };
        // SAFETY: by the module's argument.
        unsafe { stream.replay(graph) }.and(stream.finish())
    }

    /// The mean time of `runs` runs that rotate over the sets, on a GPU as one graph.
    pub fn time(&mut self, runs: usize) -> Result<Duration> {
        let total = match self.captured(runs)? {
            None => self.frame.run_on_host(runs)?,
            Some((stream, graph)) => {
                // SAFETY: by the module's argument.
                let mut replay = |stream: &mut Stream| unsafe { stream.replay(graph) };
                // The first replay keeps the GPU busy while the second is submitted, which hides that latency.
                let outcome = replay(stream).and_then(|()| stream.time(replay));
                stream.finish().and(outcome)?
            }
        };
        Ok(total / u32::try_from(runs)?)
    }

    /// Whether the processor can still be used. After a fault in a kernel, a GPU cannot.
    pub fn is_healthy(&mut self) -> bool {
        self.stream.as_mut().is_none_or(|stream| stream.finish().is_ok())
    }

    fn captured(&mut self, runs: usize) -> Result<Option<(&mut Stream, &mut Graph)>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        if self.graph.as_ref().is_none_or(|(captured, _)| *captured != runs) {
            self.graph = Some((runs, stream.capture(|stream| self.frame.enqueue(stream, runs))?));
        }
        Ok(self.graph.as_mut().map(|(_, graph)| (stream, graph)))
    }
}

impl Frame {
    fn address(&self, set: &BufferSet, buffer: &Buffer) -> u64 {
        match &buffer.place {
            Place::Input(index) => set.inputs[*index].address(),
            Place::Output(index) => set.outputs[*index].address(),
            Place::Constant(hash) => self.image.constants[hash].address(),
            Place::Arena(offset) => self.arena.address() + *offset as u64,
        }
    }

    /// Visits each action of each run, with its buffers' addresses.
    fn each_action(&self, runs: usize, mut visit: impl FnMut(&Action, &[u64]) -> Result<()>) -> Result<()> {
        let mut addresses = Vec::new();
        for set in self.sets.iter().cycle().take(runs) {
            for action in &self.image.routine.actions {
                addresses.clear();
                addresses.extend(action.buffers.iter().map(|buffer| self.address(set, buffer)));
                visit(action, &addresses)?;
            }
        }
        Ok(())
    }

    fn run_on_host(&mut self, runs: usize) -> Result<Duration> {
        let (start, workspace) = (Instant::now(), self.workspace.address());
        // The whole program moves to the pool, so that its threads stay awake from one launch to the next.
        rayon::scope(|_| {
            self.each_action(runs, |action, addresses| {
                match (&action.code, addresses) {
                    // SAFETY: by the module's argument.
                    (Code::Host(kernel), _) => unsafe { kernel.launch(addresses, workspace) },
                    // SAFETY: by the module's argument.
                    (Code::Copy, &[from, to]) => unsafe {
                        std::ptr::copy(from as *const u8, to as *mut u8, action.buffers[0].ty.bytes());
                    },
                    _ => bail!("the host cannot run a GPU's step"),
                }
                Ok(())
            })
        })?;
        Ok(start.elapsed())
    }

    fn enqueue(&self, stream: &mut Stream, runs: usize) -> Result<()> {
        // SAFETY: by the module's argument.
        self.each_action(runs, |action, addresses| unsafe {
            match (&action.code, addresses) {
                (Code::Gpu(kernel), _) => kernel.launch(stream, addresses),
                (Code::Copy, &[from, to]) => stream.copy(from, to, action.buffers[0].ty.bytes()),
                (Code::Cudnn(cudnn, plan), [operands @ .., result]) => {
                    cudnn.execute(plan, stream.bind()?, operands, *result, self.workspace.address())
                }
                _ => bail!("a GPU cannot run the host's step"),
            }
        })
    }
}
