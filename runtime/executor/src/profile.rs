//! Timing each step of a program, and saying how fast it could be.

use crate::bench::{ROUNDS, median, microseconds};
use crate::program::Program;
use crate::select::summary;
use anyhow::Result;
use convoy_bundle::{Buffer, Floor, Gpu, Origin, Region, Roofline, Step, products};
use convoy_semantics::{Fusion, Tensor};
use itertools::Itertools;
use serde::Serialize;

/// What a step does.
#[derive(Clone, Debug, Serialize)]
pub struct StepWork {
    /// The candidate that was taken, or the kernel's symbol.
    pub name: String,
    /// What is computed, if the step is a choice.
    pub problem: Option<String>,
    /// Where the step's op stands in the user's program.
    pub location: Option<String>,
    /// The name that the source gives that layer.
    pub layer: Option<String>,
    /// Its multiplications and additions, if it is a choice for a convolution or a matrix product.
    pub operations: Option<f64>,
    /// The bytes of its operands that it needs, and of its result.
    pub bytes: usize,
    /// On a GPU, its floor.
    #[serde(skip)]
    floor: Option<Floor>,
    /// The number of the program's actions that carry it out.
    #[serde(skip)]
    actions: usize,
    /// What a choice computes, in full. A kernel's symbol says as much of a plain step.
    #[serde(skip)]
    fusion: Option<Fusion>,
}

impl StepWork {
    /// The work of a step that is not a choice.
    pub(crate) fn plain(step: &Step, origin: &Origin, buffers: &[Buffer], gpu: Option<&Gpu>) -> Self {
        let name = if let Step::Launch(launch) = step { launch.symbol.clone() } else { "copy".into() };
        let bytes = buffers.iter().map(|buffer| buffer.ty.bytes()).sum();
        let floor = gpu.map(|gpu| Roofline::of_moving(bytes, gpu).floor());
        let Origin { location, layer } = origin.clone();
        Self {
            name,
            problem: None,
            location,
            layer,
            operations: None,
            bytes,
            floor,
            actions: 1,
            fusion: None,
        }
    }

    pub(crate) fn choice(
        name: &str,
        origin: &Origin,
        problem: &Region,
        floor: Option<Floor>,
        actions: usize,
    ) -> Self {
        let fusion = &problem.fusion;
        Self {
            name: name.into(),
            problem: Some(summary(problem)),
            location: origin.location.clone(),
            layer: origin.layer.clone(),
            operations: products(fusion).map(|(operations, _)| operations).sum1(),
            bytes: fusion.least_bytes(),
            floor,
            actions,
            fusion: Some(fusion.clone()),
        }
    }

    /// What two steps have in common if they run the same code on the same problem.
    pub(crate) fn identity(&self) -> (&str, usize, Option<&Fusion>) {
        (&self.name, self.bytes, self.fusion.as_ref())
    }
}

/// How long a step takes.
#[derive(Clone, Debug, Serialize)]
pub struct StepTime {
    /// What it does.
    #[serde(flatten)]
    pub step: StepWork,
    /// The median of its times, in microseconds.
    pub median_us: f64,
    /// On a GPU, its [`Floor`].
    pub floor_us: Option<f64>,
}

impl Program {
    /// Times each step within whole runs, so that it finds the caches as the steps before it leave them.
    pub fn profile(&self, inputs: &[Tensor]) -> Result<Vec<StepTime>> {
        let mut runner = self.warm_runner(inputs)?;
        let groups = self.steps.iter().map(|step| step.actions).collect_vec();
        let rounds = runner.time_groups(&groups, ROUNDS)?;
        let times = self.steps.iter().enumerate().map(|(index, step)| StepTime {
            step: step.clone(),
            median_us: median(&mut rounds.iter().map(|round| microseconds(round[index])).collect_vec()),
            floor_us: step.floor.map(|floor| floor.microseconds),
        });
        Ok(times.collect())
    }

    /// The GPU whose rates the floors of [`Self::profile`] assume.
    pub fn floor_gpu(&self) -> Option<&'static str> {
        self.processor.rates().map(|gpu| gpu.name)
    }
}
