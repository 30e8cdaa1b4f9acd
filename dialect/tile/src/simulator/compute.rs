//! Accumulators: multiplying into them, and adding them within a cluster.

use super::agent::{Agent, Outcome};
use super::clock::{Event, Source};
use crate::{Accumulator, Engine, Fault, Mma, Rows, Unit};
use convoy_semantics::{ElementType, Fp8Sums, Scalar};
use itertools::{Itertools, iproduct, izip};

/// An accumulator's contents.
pub struct Registers {
    /// Row by row, unless they are undefined.
    values: Option<Vec<f64>>,
    /// The last `wgmma` into them.
    multiplication: Option<Event>,
}

impl Registers {
    pub fn new(accumulator: &Accumulator) -> Self {
        let zeros = || vec![0.0; accumulator.shape.iter().product()];
        Self { values: accumulator.zeroed.then(zeros), multiplication: None }
    }
}

/// A number as a value of an element type. An `f64` holds every value that is multiplied or accumulated.
pub fn fit(element: ElementType, value: f64) -> Scalar {
    element.fit(if element.is_float() { Scalar::Float(value) } else { Scalar::Int(value as i64) })
}

/// The tensor cores ignore the last 13 bits of an f32.
fn to_tf32(value: f64) -> f64 {
    f32::from_bits((value as f32).to_bits() & !0x1fff).into()
}

impl Agent<'_> {
    /// The current stage of a buffer, which a consumer must hold.
    pub fn held_stage(&self, buffer: usize) -> Result<usize, Fault> {
        let Some(pipeline) = self.kernel.buffers[buffer].pipeline else { return Ok(0) };
        let cursor = &self.cursors[pipeline];
        let (stage, _) = self.place(pipeline, cursor.read);
        if self.kernel.pipelines[pipeline].engine != Engine::CpAsync
            && !cursor.held.contains_key(&cursor.read)
        {
            let stage = self.describe(pipeline, stage);
            return Err(self.fault(format!("race: {} reads {stage} without holding it: tile.wait must come first, and tile.release after", self.name())));
        }
        Ok(stage)
    }

    /// `count` rows of a buffer, in the current stage.
    fn read(&self, Rows { buffer, first }: &Rows, count: usize) -> Result<Vec<f64>, Fault> {
        let declared = &self.kernel.buffers[*buffer];
        let stage = self.held_stage(*buffer)?;
        let first = self.value(first) as usize;
        let memory = &mut self.block().memory[*buffer][stage];
        let event = self.event(Source::Agent(self.number), self.started);
        let claimed = memory.read(first..first + count, self.number, event, &self.known);
        claimed
            .map_err(|hazard| hazard.fault(self.site, format!("{} reads {}", self.name(), declared.name)))?;
        Ok(memory.values[first * declared.k..][..count * declared.k].to_vec())
    }

    pub fn mma(&mut self, mma: &Mma) -> Outcome {
        let Accumulator { id, unit, shape: [rows, columns], element, .. } = mma.accumulator;
        if unit != Unit::Wgmma {
            self.started += 1;
            self.known_to_each.learn(Source::Agent(self.number), self.started);
        }
        let mut a = self.read(&mma.operands[0], rows)?;
        let mut b = self.read(&mma.operands[1], columns)?;
        if self.kernel.atom(mma).is_ok_and(|atom| atom.is_tf32) {
            a.iter_mut().chain(&mut b).for_each(|value| *value = to_tf32(*value));
        }
        let mut values = match self.accumulators.remove(&id).and_then(|registers| registers.values) {
            _ if mma.overwrite => vec![0.0; rows * columns],
            values => values.ok_or_else(|| self.undefined(id))?,
        };
        let k = a.len() / rows;
        let elements = mma.operands.each_ref().map(|rows| self.kernel.buffers[rows.buffer].element);
        if elements[0].is_fp8() {
            for (sum, (a, b)) in izip!(&mut values, iproduct!(a.chunks(k), b.chunks(k))) {
                *sum = Fp8Sums::multiply_add(*sum, [a, b], elements);
            }
        } else {
            let b = iproduct!(0..k, 0..columns).map(|(at, column)| b[column * k + at]).collect_vec();
            for (sums, a) in izip!(values.chunks_mut(columns), a.chunks(k)) {
                for (a, b) in izip!(a, b.chunks(columns)) {
                    izip!(&mut *sums, b).for_each(|(sum, b)| *sum += a * b);
                }
                sums.iter_mut().for_each(|sum| *sum = fit(element, *sum).as_f64());
            }
        }
        let multiplication =
            (unit == Unit::Wgmma).then(|| self.event(Source::Agent(self.number), self.started));
        self.accumulators.insert(id, Registers { values: Some(values), multiplication });
        Ok(())
    }

    fn undefined(&self, id: usize) -> Fault {
        self.fault(format!("reads {}, which is neither zeroed nor overwritten", self.kernel.names[id]))
    }

    /// An accumulator's values, once all multiplications into it have ended.
    pub fn settled(&self, accumulator: &Accumulator) -> Result<&[f64], Fault> {
        let registers = &self.accumulators[&accumulator.id];
        if let Some(multiplication) = registers.multiplication.filter(|event| !self.known.knows(event)) {
            let message =
                format!("race: reads {} while it may still be written", self.kernel.names[accumulator.id]);
            return Err(self
                .fault(message)
                .with_note(multiplication.site, "no tile.mma_wait has seen this end"));
        }
        registers.values.as_deref().ok_or_else(|| self.undefined(accumulator.id))
    }

    pub fn promote(&mut self, partial: &Accumulator, total: &Accumulator, row: usize) -> Outcome {
        let mut values = self.settled(total)?.to_vec();
        for (sum, term) in izip!(&mut values[row * total.shape[1]..], self.settled(partial)?) {
            *sum = fit(total.element, *sum + term).as_f64();
        }
        self.accumulators.insert(total.id, Registers { values: Some(values), multiplication: None });
        Ok(())
    }

    pub fn shift(&mut self, accumulator: &Accumulator, taken: &Accumulator) -> Outcome {
        let mut first = Vec::new();
        let mut rest = self.settled(accumulator)?.to_vec();
        for row in rest.chunks_mut(accumulator.shape[1]) {
            first.extend(row[..taken.shape[1]].iter_mut().map(std::mem::take));
            row.rotate_left(taken.shape[1]);
        }
        for (id, values) in [(taken.id, first), (accumulator.id, rest)] {
            self.accumulators.insert(id, Registers { values: Some(values), multiplication: None });
        }
        Ok(())
    }

    pub fn send(&self, accumulator: &Accumulator, slices: usize) -> Outcome {
        let width = accumulator.shape[1] / slices;
        for (slice, owner) in self.cluster.blocks[..slices].iter().enumerate() {
            let values = self.settled(accumulator)?.chunks(width).skip(slice).step_by(slices).flatten();
            let mut owner = owner.borrow_mut();
            if owner.inbox.insert([self.rank, self.member], values.copied().collect()).is_some() {
                return Err(self.fault("race: sends a second time, but an inbox is filled once"));
            }
            owner.unreceived = Some(self.site);
        }
        Ok(())
    }

    pub async fn receive(&mut self, slice: &Accumulator) {
        let senders = self.cluster.blocks.len() * self.kernel.consumer().kind.agents();
        self.until(|block| block.inbox.len() == senders, || "slices that are never sent".to_owned()).await;
        let mut block = self.block();
        block.unreceived = None;
        let parts =
            block.inbox.iter().filter(|(from, _)| from[1] == self.member).map(|(_, part)| part.clone());
        let add = |total, part| {
            izip!(total, part).map(|(a, b): (f64, f64)| fit(slice.element, a + b).as_f64()).collect()
        };
        self.accumulators.insert(slice.id, Registers { values: parts.reduce(add), multiplication: None });
    }
}
